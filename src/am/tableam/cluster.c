/*
 * A rewrite copies every row that some snapshot may see to a new storage, with new row numbers. It
 * reads in table order, through a sort for a B-tree index, or by an index scan for other indexes.
 *
 * Older snapshots must see the same rows afterwards, although this transaction inserts all the new
 * catalog tuples. Each stripe, delta row and tombstone therefore records the transaction that
 * originally inserted or deleted its rows. A stripe has one original xid, so there is a writer for
 * each. Rows that every snapshot sees share the frozen xid.
 */
#include "am/tableam/cluster.h"

#include "access/multixact.h"
#include "catalog/pg_am.h"
#include "commands/progress.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/tuplesort.h"

#include "am/base/write_counter.h"
#include "am/catalog/row_mark_cache.h"
#include "am/tableam/scan.h"
#include "am/write/stripe_writer.h"
#include "base/temp_context.h"

/* The rows of any further inserters go to the delta store. */
static constexpr int MAX_WRITER_COUNT = 8;
static constexpr int ROWS_PER_RESERVATION = 65536;

typedef struct Rewrite {
    Relation old_rel;
    Relation new_rel;
    TransactionId horizon;
    MemoryContext context;
    MemoryContext row_context;
    Tuplesortstate *sort; /* nullptr if the rows are read in their final order */

    int64 storage;
    int64 next_row;
    int64 row_limit;
    int64 recently_dead_row_count;
    int writer_count;
    int64 original_xids[MAX_WRITER_COUNT];
    YzStripeWriter *writers[MAX_WRITER_COUNT];
} Rewrite;

/* This transaction's own changes need no original xid: the catalog tuple has the right one. */
static int64 get_original_xid(TransactionId xid)
{
    return TransactionIdIsCurrentTransactionId(xid) ? YZ_NO_ORIGINAL_XID : yz_widen_xid(xid);
}

/* Returns the writer for `original_xid`, or nullptr if there are too many writers. */
static YzStripeWriter *get_writer(Rewrite *rewrite, int64 original_xid)
{
    for (int i = 0; i < rewrite->writer_count; i++) {
        if (rewrite->original_xids[i] == original_xid)
            return rewrite->writers[i];
    }
    if (rewrite->writer_count == MAX_WRITER_COUNT)
        return nullptr;

    MemoryContext old_context = MemoryContextSwitchTo(rewrite->context);
    YzStripeWriter *writer = yz_stripe_writer_create(
        rewrite->new_rel, &(YzWriterOptions){.cid = FirstCommandId, .original_xid = original_xid});

    MemoryContextSwitchTo(old_context);
    rewrite->original_xids[rewrite->writer_count] = original_xid;
    return rewrite->writers[rewrite->writer_count++] = writer;
}

static void write_row(Rewrite *rewrite, TupleTableSlot *slot, TransactionId xmin,
                      TransactionId xmax)
{
    Assert(rewrite->next_row <= rewrite->row_limit);
    Assert(TransactionIdIsValid(xmin));
    if (rewrite->next_row == rewrite->row_limit) {
        rewrite->storage = yz_storage_get_or_create_id(rewrite->new_rel);
        rewrite->row_limit =
            yz_storage_reserve_rows(rewrite->new_rel, ROWS_PER_RESERVATION) + ROWS_PER_RESERVATION;
        /* Most rows are frozen, so make sure that they get a writer. */
        get_writer(rewrite, YZ_FROZEN_ORIGINAL_XID);
    }
    slot_getallattrs(slot);

    YzRowImage *image =
        yz_row_image_form(RelationGetDescr(rewrite->old_rel), slot->tts_values, slot->tts_isnull);
    int64 original_xid = get_original_xid(xmin);
    YzStripeWriter *writer = get_writer(rewrite, original_xid);
    int64 row = rewrite->next_row++;

    if (writer)
        yz_stripe_writer_add(writer, rewrite->new_rel, row, image);
    else
        yz_delta_insert(rewrite->storage, row, original_xid, image, FirstCommandId, 0);
    if (TransactionIdIsValid(xmax)) {
        YzRowMarkRecord tombstone = yz_make_row_mark(YZ_MARK_DELETED, row);

        tombstone.original_xid = get_original_xid(xmax);
        yz_mark_insert(rewrite->storage, &tombstone, FirstCommandId, false);
        rewrite->recently_dead_row_count++;
    }
    pgstat_progress_update_param(PROGRESS_REPACK_HEAP_TUPLES_INSERTED, rewrite->next_row);
}

/* Returns the original inserter of the row in `slot`, or FrozenTransactionId if all see it. */
static TransactionId get_preserved_xmin(const Rewrite *rewrite, TupleTableSlot *slot)
{
    YzXactInfo inserter = yz_slot_get_last_inserter(slot);

    if (!yz_xact_precedes(&inserter, rewrite->horizon))
        inserter = yz_slot_get_original_inserter(slot);
    return yz_xact_precedes(&inserter, rewrite->horizon) ? FrozenTransactionId : inserter.xid;
}

static void copy_row(Rewrite *rewrite, TupleTableSlot *slot, bool is_known_live)
{
    YzXactInfo deleter = {YZ_XACT_NONE, InvalidTransactionId};

    CHECK_FOR_INTERRUPTS();
    if (!is_known_live)
        deleter = yz_row_get_tombstone(rewrite->old_rel, yz_tid_to_row(&slot->tts_tid)).xact;
    if (yz_xact_precedes(&deleter, rewrite->horizon))
        return;

    MemoryContext old_context = MemoryContextSwitchTo(rewrite->row_context);
    TransactionId xmin = get_preserved_xmin(rewrite, slot);
    TransactionId xmax =
        yz_xact_is_committed_or_current(&deleter) ? deleter.xid : InvalidTransactionId;

    if (rewrite->sort) {
        HeapTuple tuple = ExecCopySlotHeapTuple(slot);

        HeapTupleHeaderSetXmin(tuple->t_data, xmin);
        HeapTupleHeaderSetXmax(tuple->t_data, xmax);
        tuplesort_putheaptuple(rewrite->sort, tuple);
    } else {
        write_row(rewrite, slot, xmin, xmax);
    }
    MemoryContextSwitchTo(old_context);
    MemoryContextReset(rewrite->row_context);
}

static void copy_all_rows(Rewrite *rewrite, TupleTableSlot *slot)
{
    TableScanDesc scan = yz_table_beginscan(rewrite->old_rel, SnapshotAny);

    while (yz_scan_next(scan, ForwardScanDirection, slot))
        copy_row(rewrite, slot, yz_scan_row_is_live((YzScan *)scan));
    yz_scan_end(scan);
}

static void copy_rows_by_index(Rewrite *rewrite, TupleTableSlot *slot, Relation index)
{
    IndexScanDesc scan = yz_index_beginscan(rewrite->old_rel, index, SnapshotAny, 0);

    index_rescan(scan, nullptr, 0, nullptr, 0);
    while (index_getnext_slot(scan, ForwardScanDirection, slot))
        copy_row(rewrite, slot, false);
    index_endscan(scan);
}

static void write_sorted_rows(Rewrite *rewrite)
{
    TupleTableSlot *slot =
        MakeSingleTupleTableSlot(RelationGetDescr(rewrite->old_rel), &TTSOpsHeapTuple);
    HeapTuple tuple;

    tuplesort_performsort(rewrite->sort);
    while ((tuple = tuplesort_getheaptuple(rewrite->sort, true)) != nullptr) {
        MemoryContext old_context = MemoryContextSwitchTo(rewrite->row_context);

        CHECK_FOR_INTERRUPTS();
        write_row(rewrite, ExecStoreHeapTuple(tuple, slot, false),
                  HeapTupleHeaderGetRawXmin(tuple->t_data),
                  HeapTupleHeaderGetRawXmax(tuple->t_data));
        MemoryContextSwitchTo(old_context);
        MemoryContextReset(rewrite->row_context);
    }
    ExecDropSingleTupleTableSlot(slot);
    tuplesort_end(rewrite->sort);
}

void yz_copy_for_cluster(Relation old_rel, Relation new_rel, Relation index, bool,
                         YZ_CLUSTER_HORIZON_PARAMETERS, TransactionId *xid_cutoff,
                         MultiXactId *multi_cutoff, double *row_count, double *removed_row_count,
                         double *recently_dead_row_count)
{
    MemoryContext old_context = yz_push_temp_context();
    TupleTableSlot *slot = table_slot_create(old_rel, nullptr);
    TransactionId horizon = yz_marks_get_xid_horizon();

    /* Under old_snapshot_threshold, oldest_xmin disregards old snapshots. */
    if (TransactionIdPrecedes(oldest_xmin, horizon))
        horizon = oldest_xmin;

    Rewrite rewrite = {old_rel, new_rel, horizon, CurrentMemoryContext};

    rewrite.row_context =
        AllocSetContextCreate(CurrentMemoryContext, "yezzey row", ALLOCSET_DEFAULT_SIZES);

    /* Reading in an index's order would decode a block for each row. */
    if (index && index->rd_rel->relam == BTREE_AM_OID)
        rewrite.sort = tuplesort_begin_cluster(RelationGetDescr(old_rel), index,
                                               maintenance_work_mem, nullptr, TUPLESORT_NONE);
    if (index && !rewrite.sort)
        copy_rows_by_index(&rewrite, slot, index);
    else
        copy_all_rows(&rewrite, slot);
    ExecDropSingleTupleTableSlot(slot);
    if (rewrite.sort)
        write_sorted_rows(&rewrite);

    for (int i = 0; i < rewrite.writer_count; i++)
        yz_stripe_writer_finish(rewrite.writers[i], new_rel);
    if (rewrite.next_row < rewrite.row_limit)
        yz_storage_return_rows(new_rel, rewrite.next_row, rewrite.row_limit);
    yz_pop_temp_context(old_context);
    yz_write_counter_mark_written();

    *xid_cutoff = InvalidTransactionId;
    *multi_cutoff = InvalidMultiXactId;
    *row_count = (double)rewrite.next_row;
    *removed_row_count = (double)(yz_storage_get_row_limit(old_rel) - rewrite.next_row);
    *recently_dead_row_count = (double)rewrite.recently_dead_row_count;
}
