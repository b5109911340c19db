/*
 * Most builds use a sequential scan, which includes recently dead rows unless the build is
 * concurrent. BRIN needs rows in TID order, which the overlapping stripes of concurrent writers do
 * not give, and summarizes while writers are running. For it, and for any partial range, the
 * candidate row numbers are collected from the catalogs and then looked up in order.
 */
#include "am/tableam/index_build.h"

#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "commands/progress.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "pgstat.h"
#include "utils/tuplesort.h"

#include "am/base/row_set.h"
#include "am/catalog/delta.h"
#include "am/catalog/lookup_locks.h"
#include "am/mvcc/visibility.h"
#include "am/read/slot.h"
#include "am/stripe/stripe_metadata.h"
#include "am/tableam/scan.h"
#include "base/temp_context.h"

/* Computes the index entry of the row in `slot`, into `values` and `nulls`. */
typedef struct EntryBuilder {
    IndexInfo *info;
    EState *estate;
    ExprContext *expr_context;
    ExprState *predicate;
    TupleTableSlot *slot;
    bool should_report_progress;
    int64 scanned_row_count;
    Datum values[INDEX_MAX_KEYS];
    bool nulls[INDEX_MAX_KEYS];
} EntryBuilder;

static Bitmapset *get_indexed_columns(const IndexInfo *info)
{
    List *expressions = list_make2(info->ii_Expressions, info->ii_Predicate);

    for (int i = 0; i < info->ii_NumIndexAttrs; i++) {
        if (info->ii_IndexAttrNumbers[i] != InvalidAttrNumber)
            expressions =
                lappend(expressions, makeVar(YZ_INDEXED_TABLE, info->ii_IndexAttrNumbers[i],
                                             InvalidOid, -1, 0, 0));
    }
    return yz_get_used_columns((Node *)expressions, YZ_INDEXED_TABLE);
}

static EntryBuilder begin_builder(Relation rel, IndexInfo *info, bool should_report_progress)
{
    EntryBuilder builder = {.info = info,
                            .estate = CreateExecutorState(),
                            .slot = table_slot_create(rel, nullptr),
                            .should_report_progress = should_report_progress};

    builder.expr_context = GetPerTupleExprContext(builder.estate);
    builder.expr_context->ecxt_scantuple = builder.slot;
    builder.predicate = ExecPrepareQual(info->ii_Predicate, builder.estate);
    yz_slot_set_required_columns(builder.slot, get_indexed_columns(info));
    if (should_report_progress)
        pgstat_progress_update_param(PROGRESS_SCAN_BLOCKS_TOTAL, yz_get_logical_page_count(rel));
    return builder;
}

static void end_builder(EntryBuilder *builder)
{
    ExecDropSingleTupleTableSlot(builder->slot);
    FreeExecutorState(builder->estate);

    /* These lived in the executor state. */
    builder->info->ii_ExpressionsState = NIL;
    builder->info->ii_PredicateState = nullptr;
}

/* Returns false if the index predicate excludes the row. */
static bool form_entry(EntryBuilder *builder)
{
    CHECK_FOR_INTERRUPTS();
    if (builder->should_report_progress && ++builder->scanned_row_count % YZ_ROWS_PER_PAGE == 0)
        pgstat_progress_update_param(PROGRESS_SCAN_BLOCKS_DONE,
                                     builder->scanned_row_count / YZ_ROWS_PER_PAGE);
    ResetExprContext(builder->expr_context);
    if (!ExecQual(builder->predicate, builder->expr_context))
        return false;
    FormIndexDatum(builder->info, builder->slot, builder->estate, builder->values, builder->nulls);
    return true;
}

typedef struct IndexBuild {
    EntryBuilder builder;
    Relation index;
    IndexBuildCallback callback;
    void *callback_state;
    double live_row_count;
} IndexBuild;

static void add_row(IndexBuild *build, bool is_live)
{
    EntryBuilder *builder = &build->builder;

    build->live_row_count += is_live;
    if (form_entry(builder))
        build->callback(build->index, &builder->slot->tts_tid, builder->values, builder->nulls,
                        is_live, build->callback_state);
}

static void add_scanned_rows(IndexBuild *build, TableScanDesc scan)
{
    while (yz_scan_next(scan, ForwardScanDirection, build->builder.slot))
        add_row(build, yz_scan_row_is_live((YzScan *)scan));
    ExecClearTuple(build->builder.slot);
    yz_scan_end(scan);
}

static void add_stripe_rows(YzRowSet *rows, const YzStripeTuple *stripe, int64 first_row,
                            int64 last_row)
{
    first_row = Max(first_row, stripe->stripe.first_row);
    last_row = Min(last_row, stripe->stripe.last_row);

    /* This version's bitmaps may be vacuumed away at any time, so assume that it has all rows. */
    if (stripe->xacts.inserter.status == YZ_XACT_RUNNING ||
        stripe->xacts.deleter.status == YZ_XACT_COMMITTED) {
        yz_row_set_add_range(rows, first_row, last_row);
        return;
    }
    for (int64 row = first_row; row <= last_row; row++) {
        if (yz_block_cache_find_position(stripe, row) != YZ_NO_POSITION)
            yz_row_set_add(rows, row);
    }
}

/*
 * Returns a superset of the existing rows in [`first_row`, `last_row`]. Rows only move from write
 * buffers to the delta store to stripes, so scanning in that order misses none.
 */
static YzRowSet *collect_candidate_rows(Relation rel, int64 first_row, int64 last_row)
{
    int64 storage = yz_storage_get_id(rel);
    YzRowSet *rows = yz_row_set_create();
    YzRowMarkScan mark_scan;
    YzDeltaScan delta_scan;
    YzStripeScan stripe_scan;

    yz_mark_scan_begin(&mark_scan, storage, first_row, last_row);
    while (yz_mark_scan_next(&mark_scan)) {
        if (mark_scan.mark.kind == YZ_MARK_RESERVATION)
            yz_row_set_add_mark(rows, &mark_scan.mark);
    }
    yz_mark_scan_end(&mark_scan);

    yz_delta_scan_begin(&delta_scan, storage, first_row, last_row);
    while (yz_delta_scan_next(&delta_scan))
        yz_row_set_add(rows, delta_scan.row);
    yz_delta_scan_end(&delta_scan);

    yz_stripe_scan_begin_range(&stripe_scan, storage, first_row, last_row);
    while (yz_stripe_scan_next(&stripe_scan)) {
        if (stripe_scan.tuple.xacts.inserter.status != YZ_XACT_NONE)
            add_stripe_rows(rows, &stripe_scan.tuple, first_row, last_row);
    }
    yz_stripe_scan_end(&stripe_scan);
    return rows;
}

/* Adds the rows in [`first_row`, `end_row`) that are not dead, waiting for running inserters. */
static void add_rows_in_order(IndexBuild *build, Relation rel, int64 first_row, int64 end_row)
{
    SnapshotData non_vacuumable = {.snapshot_type = SNAPSHOT_NON_VACUUMABLE};
    Snapshot latest_snapshot = yz_get_latest_snapshot();
    MemoryContext old_context = yz_push_temp_context();
    const YzRowSet *rows = collect_candidate_rows(rel, first_row, end_row - 1);
    MemoryContext temp_context = MemoryContextSwitchTo(old_context);
    YzVisibilityCache visibility_cache;

    yz_visibility_cache_init(&visibility_cache, rel);
    for (int64 row = yz_row_set_next(rows, first_row); row < end_row;
         row = yz_row_set_next(rows, row + 1)) {
        YzRowLocation location;
        bool is_live =
            yz_row_is_visible_cached(&visibility_cache, row, latest_snapshot, &location, nullptr);

        CHECK_FOR_INTERRUPTS();
        if (!is_live && !(yz_row_is_visible(rel, row, &non_vacuumable, &location, nullptr) &&
                          yz_row_location_wait_readable(rel, &location)))
            continue;
        yz_slot_store_location(build->builder.slot, rel, &location);
        add_row(build, is_live);
    }
    yz_visibility_cache_release(&visibility_cache);
    MemoryContextDelete(temp_context);
    UnregisterSnapshot(latest_snapshot);
}

double yz_index_build_scan(Relation rel, Relation index, IndexInfo *info, bool, bool,
                           bool should_report_progress, BlockNumber first_page,
                           BlockNumber page_count, IndexBuildCallback callback,
                           void *callback_state, TableScanDesc base)
{
    IndexBuild build = {begin_builder(rel, info, should_report_progress), index, callback,
                        callback_state};

    if (base) {
        add_scanned_rows(&build, base);
    } else if (index->rd_rel->relam == BRIN_AM_OID || page_count != InvalidBlockNumber) {
        int64 first_row = yz_get_page_first_row(first_page);

        add_rows_in_order(
            &build, rel, first_row,
            Min(first_row + yz_get_page_first_row(page_count), yz_storage_get_row_limit(rel)));
    } else {
        Snapshot snapshot =
            info->ii_Concurrent ? RegisterSnapshot(GetTransactionSnapshot()) : nullptr;

        add_scanned_rows(&build, yz_table_beginscan(rel, snapshot ? snapshot : SnapshotAny));
        UnregisterSnapshot(snapshot);
    }
    end_builder(&build.builder);
    return build.live_row_count;
}

static YzRowSet *read_indexed_rows(Tuplesortstate *sorted_tids)
{
    YzRowSet *rows = yz_row_set_create();
    Datum encoded;
    bool isnull;

    while (tuplesort_getdatum(sorted_tids, true, false, &encoded, &isnull, nullptr)) {
        ItemPointerData tid;

        itemptr_decode(&tid, DatumGetInt64(encoded));
        yz_row_set_add(rows, yz_tid_to_row(&tid));
    }
    return rows;
}

void yz_index_validate_scan(Relation rel, Relation index, IndexInfo *info, Snapshot snapshot,
                            ValidateIndexState *state)
{
    YzRowSet *indexed_rows = read_indexed_rows(state->tuplesort);
    EntryBuilder builder = begin_builder(rel, info, true);
    TableScanDesc scan = yz_table_beginscan(rel, snapshot);

    yz_lock_lookup_catalogs();
    while (yz_scan_next(scan, ForwardScanDirection, builder.slot)) {
        state->htups++;
        if (yz_row_set_contains(indexed_rows, yz_tid_to_row(&builder.slot->tts_tid)) ||
            !form_entry(&builder))
            continue;
        index_insert(index, builder.values, builder.nulls, &builder.slot->tts_tid, rel,
                     info->ii_Unique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO, false, info);
        state->tups_inserted++;
    }
    yz_scan_end(scan);
    end_builder(&builder);
}
