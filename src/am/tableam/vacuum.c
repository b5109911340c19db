/*
 * Lazy VACUUM cannot write to the catalogs, because other backends' snapshots ignore it. It leaves
 * the rows themselves to background compaction, and does the following:
 * 1. Classify the row numbers under the latest snapshot, as stored or dead to all snapshots.
 * 2. Delete the index entries of dead rows and of rows that do not exist. A row in neither set may
 *    belong to a running writer, and is looked up unless no writer was running at the start.
 * 3. Truncate an unused tail of the file, update the statistics, and wake the background worker.
 */
#include "am/tableam/vacuum.h"

#include "access/multixact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/lock.h"
#include "utils/timestamp.h"

#include "am/base/local_driver.h"
#include "am/base/row_number.h"
#include "am/base/row_set.h"
#include "am/base/write_counter.h"
#include "am/mvcc/row_lookup.h"
#include "am/mvcc/table_snapshot.h"
#include "am/mvcc/visibility.h"
#include "am/stripe/stripe_metadata.h"
#include "base/bitmap.h"
#include "base/internals/standby_conflict.h"
#include "base/temp_context.h"
#include "catalog/index_check.h"

typedef struct VacuumState {
    Relation rel;
    TransactionId horizon;
    YzRowSet *stored_rows;
    YzRowSet *dead_rows;      /* takes precedence over stored_rows */
    int64 complete_row_limit; /* no running writer has a row number below this */
    int64 live_row_count;
    int64 recently_dead_row_count;
    bool has_logged_conflict;
} VacuumState;

static TransactionId get_preceding_xid(TransactionId horizon)
{
    Assert(TransactionIdIsNormal(horizon));
    TransactionIdRetreat(horizon);
    return horizon;
}

static bool has_writers(Relation rel)
{
    LOCKTAG tag;
    int writer_count;

    SET_LOCKTAG_RELATION(tag, MyDatabaseId, RelationGetRelid(rel));
    GetLockConflicts(&tag, ShareLock, &writer_count);
    return writer_count > 0;
}

static void classify_stripe_rows(VacuumState *state, const YzStripeTuple *stripe_tuple)
{
    const YzStripe *stripe = &stripe_tuple->stripe;

    state->live_row_count += stripe->row_count - stripe->deleted_row_count;
    if (yz_stripe_is_dense(stripe) && stripe->deleted_row_count == 0) {
        yz_row_set_add_range(state->stored_rows, stripe->first_row, stripe->last_row);
        return;
    }

    MemoryContext old_context = yz_push_temp_context();
    YzStripeRowIterator iterator = {yz_stripe_open(stripe_tuple, CurrentMemoryContext)};

    while (yz_stripe_row_iterator_next(&iterator))
        yz_row_set_add(iterator.is_deleted ? state->dead_rows : state->stored_rows, iterator.row);
    yz_pop_temp_context(old_context);
}

static void classify_rows(VacuumState *state)
{
    int64 row_limit = yz_storage_get_row_limit(state->rel);

    state->complete_row_limit = has_writers(state->rel) ? 0 : row_limit;

    Snapshot latest_snapshot = yz_get_latest_snapshot();
    YzTableSnapshot table_snapshot = yz_make_table_snapshot(state->rel, latest_snapshot);
    YzDeltaScan delta_scan;
    YzRowMarkScan mark_scan;
    ListCell *cell;

    foreach (cell, yz_table_snapshot_list_stripes(&table_snapshot))
        classify_stripe_rows(state, lfirst(cell));

    yz_delta_scan_begin(&delta_scan, table_snapshot.storage, 0, YZ_MAX_ROWS);
    for (; yz_table_snapshot_next_delta(&table_snapshot, &delta_scan); state->live_row_count++)
        yz_row_set_add(state->stored_rows, delta_scan.row);
    yz_delta_scan_end(&delta_scan);

    yz_mark_scan_begin(&mark_scan, table_snapshot.storage, 0, YZ_MAX_ROWS);
    while (yz_table_snapshot_next_tombstone(&table_snapshot, &mark_scan)) {
        int64 row_count = yz_bitmap_count(mark_scan.mark.row_bitmap, 0, YZ_ROW_RANGE_ROWS);

        state->live_row_count -= row_count;
        if (yz_xact_precedes(&mark_scan.xact, state->horizon))
            yz_row_set_add_mark(state->dead_rows, &mark_scan.mark);
        else
            state->recently_dead_row_count += row_count;
    }
    yz_mark_scan_end(&mark_scan);
    UnregisterSnapshot(latest_snapshot);
}

/* Index vacuuming relies on the table to cancel standby queries that still need the rows. */
static void log_standby_conflict(VacuumState *state)
{
    state->has_logged_conflict = true;
    yz_log_standby_conflict(state->rel, FullTransactionIdFromU64((uint64)yz_widen_xid(
                                            get_preceding_xid(state->horizon))));
}

static bool is_index_entry_dead(ItemPointer tid, void *argument)
{
    VacuumState *state = argument;
    int64 row = yz_tid_to_row(tid);

    if (!yz_row_set_contains(state->dead_rows, row)) {
        if (yz_row_set_contains(state->stored_rows, row))
            return false;
        if (row >= state->complete_row_limit &&
            !yz_row_is_dead_to_all(state->rel, row, state->horizon))
            return false;
    }
    if (!state->has_logged_conflict)
        log_standby_conflict(state);
    return true;
}

static void vacuum_index(VacuumState *state, Relation index, BufferAccessStrategy strategy)
{
    IndexVacuumInfo info = {.index = index,
                            .message_level = DEBUG2,
                            .num_heap_tuples = (double)state->live_row_count,
                            .strategy = strategy};
    IndexBulkDeleteResult *result = nullptr;

    yz_set_index_table(&info, state->rel);
    if (state->live_row_count < yz_storage_get_row_limit(state->rel))
        result = index_bulk_delete(&info, nullptr, is_index_entry_dead, state);
    result = index_vacuum_cleanup(&info, result);
    if (result && !result->estimated_count)
        vac_update_relstats(index, result->num_pages, result->num_index_tuples, YZ_NO_VISIBLE_PAGES,
                            false, InvalidTransactionId, InvalidMultiXactId, nullptr, nullptr,
                            false);
}

void yz_relation_vacuum(Relation rel, YZ_VACUUM_PARAMETER, BufferAccessStrategy strategy)
{
    [[maybe_unused]] TimestampTz start_time = GetCurrentTimestamp();
    VacuumState state = {rel, yz_marks_get_xid_horizon(), yz_row_set_create(), yz_row_set_create()};
    Relation *indexes;
    int index_count;

    /* A row that is missing from a catalog index would be classified as dead. */
    bool should_clean_indexes =
        params->index_cleanup != VACOPTVALUE_DISABLED && yz_check_row_indexes(WARNING);

    classify_rows(&state);
    vac_open_indexes(rel, RowExclusiveLock, &index_count, &indexes);
    for (int i = 0; i < index_count && should_clean_indexes; i++)
        vacuum_index(&state, indexes[i], strategy);
    vac_close_indexes(index_count, indexes, NoLock);
    if (params->truncate != VACOPTVALUE_DISABLED)
        yz_local_trim_file(rel);

    /*
     * The table stores no transaction ids, but a rewrite sets relfrozenxid and relminmxid anyway.
     */
    bool has_cutoffs = TransactionIdIsValid(rel->rd_rel->relfrozenxid);
    vac_update_relstats(
        rel, yz_get_logical_page_count(rel), (double)state.live_row_count, YZ_NO_VISIBLE_PAGES,
        index_count > 0, has_cutoffs ? state.horizon : InvalidTransactionId,
        has_cutoffs ? GetOldestMultiXactId() : InvalidMultiXactId, nullptr, nullptr, false);
    yz_report_vacuum(rel, state.live_row_count, state.recently_dead_row_count, start_time);
    yz_write_counter_mark_written();
    if (params->options & VACOPT_VERBOSE)
        ereport(INFO, errmsg("vacuumed \"%s\": %lld rows are live, %lld are dead but not yet "
                             "removable",
                             RelationGetRelationName(rel), (long long)state.live_row_count,
                             (long long)state.recently_dead_row_count));
}

TransactionId yz_index_delete_rows(Relation rel, TM_IndexDeleteOp *operation)
{
    TransactionId horizon = yz_marks_get_xid_horizon();
    int deletable_end = 0;

    for (int i = 0; i < operation->ndeltids; i++) {
        TM_IndexStatus *status = &operation->status[operation->deltids[i].id];

        if (!status->knowndeletable && status->promising)
            status->knowndeletable =
                yz_row_is_dead_to_all(rel, yz_tid_to_row(&operation->deltids[i].tid), horizon);
        if (status->knowndeletable)
            deletable_end = i + 1;
    }
    operation->ndeltids = deletable_end;
    return deletable_end > 0 ? get_preceding_xid(horizon) : InvalidTransactionId;
}
