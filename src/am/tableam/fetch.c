#include "am/tableam/fetch.h"

#include "access/tsmapi.h"
#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/syscache.h"

#include "am/mvcc/visibility.h"
#include "am/tableam/scan.h"

typedef struct IndexFetch {
    IndexFetchTableData base;
    YzVisibilityCache visibility_cache;
} IndexFetch;

static int running_upsert_count;

static void end_upsert(void *)
{
    Assert(running_upsert_count > 0);
    running_upsert_count--;
}

void yz_mark_upsert_running(void)
{
    MemoryContextCallback *callback = palloc0(sizeof(MemoryContextCallback));

    callback->func = end_upsert;
    MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
    running_upsert_count++;
}

/*
 * Returns true if the caller is the conflict check of ON CONFLICT and will not use the row's
 * values. That check forms the index entry of the conflicting row, which could read an object, but
 * uses the entry only for an exclusion constraint or to evaluate index expressions.
 */
static bool can_skip_values(Relation rel, Snapshot snapshot)
{
    if (snapshot->snapshot_type != SNAPSHOT_DIRTY || running_upsert_count == 0)
        return false;

    List *indexes = RelationGetIndexList(rel);
    bool can_skip = true;
    ListCell *cell;

    foreach (cell, indexes) {
        HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));

        if (tuple == nullptr)
            continue;

        Form_pg_index index = (Form_pg_index)GETSTRUCT(tuple);
        can_skip &= !index->indisexclusion &&
                    (!index->indisunique || heap_attisnull(tuple, Anum_pg_index_indexprs, nullptr));
        ReleaseSysCache(tuple);
    }
    list_free(indexes);
    return can_skip;
}

IndexFetchTableData *yz_index_fetch_begin(YZ_INDEX_FETCH_PARAMETERS)
{
    IndexFetch *fetch = palloc(sizeof(IndexFetch));

    fetch->base.rel = rel;
    yz_visibility_cache_init(&fetch->visibility_cache, rel);
    return &fetch->base;
}

void yz_index_fetch_reset(IndexFetchTableData *)
{
}

void yz_index_fetch_end(IndexFetchTableData *base)
{
    yz_visibility_cache_release(&((IndexFetch *)base)->visibility_cache);
    pfree(base);
}

bool yz_index_fetch(IndexFetchTableData *base, ItemPointer tid, Snapshot snapshot,
                    TupleTableSlot *slot, bool *call_again, bool *all_dead)
{
    YzRowLocation location;

    *call_again = false;
    if (!yz_row_is_visible_cached(&((IndexFetch *)base)->visibility_cache, yz_tid_to_row(tid),
                                  snapshot, &location, all_dead))
        return false;
    yz_slot_store_location(slot, base->rel, &location);
    if (can_skip_values(base->rel, snapshot)) {
        slot->tts_nvalid = (AttrNumber)slot->tts_tupleDescriptor->natts;
        memset(slot->tts_isnull, true, slot->tts_nvalid);
    }
    return true;
}

bool yz_fetch_row_version(Relation rel, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot)
{
    YzRowLocation location;

    if (!yz_row_is_visible(rel, yz_tid_to_row(tid), snapshot, &location, nullptr))
        return false;
    yz_slot_store_location(slot, rel, &location);
    return true;
}

bool yz_is_tid_valid(TableScanDesc base, ItemPointer tid)
{
    int64 row = yz_tid_to_row(tid);

    return row != YZ_NO_ROW && row < yz_scan_get_row_limit((YzScan *)base);
}

void yz_find_latest_tid(TableScanDesc base, ItemPointer tid)
{
    for (int64 row = yz_tid_to_row(tid); row != YZ_NO_ROW;) {
        YzRowLocation location;

        if (yz_row_is_visible(base->rs_rd, row, base->rs_snapshot, &location, nullptr))
            *tid = yz_row_to_tid(row);

        YzRowMark tombstone = yz_row_get_tombstone(base->rs_rd, row);
        row = yz_xact_is_committed_or_current(&tombstone.xact) ? tombstone.next_version : YZ_NO_ROW;
    }
}

bool yz_slot_satisfies_snapshot(Relation rel, TupleTableSlot *slot, Snapshot snapshot)
{
    YzRowLocation location;

    return yz_row_is_visible(rel, yz_tid_to_row(&slot->tts_tid), snapshot, &location, nullptr);
}

/* Returns how many row numbers have a TID less than `tid`, or equal to it if `is_inclusive`. */
static int64 count_rows_before(const ItemPointerData *tid, bool is_inclusive)
{
    int offset_count = ItemPointerGetOffsetNumberNoCheck(tid) - (is_inclusive ? 0 : 1);

    return yz_get_page_first_row(ItemPointerGetBlockNumberNoCheck(tid)) +
           Min(Max(offset_count, 0), YZ_ROWS_PER_PAGE);
}

void yz_scan_set_tid_range(TableScanDesc base, ItemPointer min_tid, ItemPointer max_tid)
{
    YzScan *scan = (YzScan *)base;

    scan->first_row = count_rows_before(min_tid, false);
    scan->last_row = Min(count_rows_before(max_tid, true), yz_scan_get_row_limit(scan)) - 1;
    scan->row = YZ_NO_ROW;
    PredicateLockRelation(base->rs_rd, base->rs_snapshot);
}

/*
 * The participants of a parallel scan take aligned ranges of YZ_BLOCK_MAX_ROWS row numbers, so
 * that they rarely decode the same block. They agree on `first_row`. They may differ in `last_row`,
 * but only by rows that are too new for the snapshot.
 */
static bool fetch_next_parallel_row(YzScan *scan, TupleTableSlot *slot)
{
    for (;;) {
        if (scan->row != YZ_NO_ROW && (scan->row + 1) % YZ_BLOCK_MAX_ROWS != 0) {
            scan->row++;
        } else {
            int64 range_index = scan->first_row / YZ_BLOCK_MAX_ROWS + yz_scan_take_tid_range(scan);

            scan->row = Max(range_index * YZ_BLOCK_MAX_ROWS, scan->first_row);
        }
        if (scan->row > scan->last_row)
            break;
        if (yz_scan_fetch_row(scan, scan->row, slot))
            return true;
    }
    scan->row = YZ_NO_ROW;
    ExecClearTuple(slot);
    return false;
}

bool yz_scan_next_in_tid_range(TableScanDesc base, ScanDirection direction, TupleTableSlot *slot)
{
    YzScan *scan = (YzScan *)base;
    int step = ScanDirectionIsBackward(direction) ? -1 : 1;

    if (base->rs_parallel != nullptr) {
        Assert(step > 0);
        return fetch_next_parallel_row(scan, slot);
    }
    if (scan->row == YZ_NO_ROW)
        scan->row = step > 0 ? scan->first_row : scan->last_row;
    else
        scan->row += step;
    for (; scan->row >= scan->first_row && scan->row <= scan->last_row; scan->row += step) {
        if (yz_scan_fetch_row(scan, scan->row, slot))
            return true;
    }
    scan->row = YZ_NO_ROW;
    ExecClearTuple(slot);
    return false;
}

bool yz_sample_next_page(TableScanDesc base, SampleScanState *state)
{
    YzScan *scan = (YzScan *)base;
    BlockNumber page_count = yz_rows_to_pages(yz_scan_get_row_limit(scan));

    if (page_count > 0 && state->tsmroutine->NextSampleBlock)
        scan->page = state->tsmroutine->NextSampleBlock(state, page_count);
    else
        scan->page = scan->page == InvalidBlockNumber ? 0 : scan->page + 1;
    if (scan->page >= page_count)
        scan->page = InvalidBlockNumber;
    return scan->page != InvalidBlockNumber;
}

bool yz_sample_next_row(TableScanDesc base, SampleScanState *state, TupleTableSlot *slot)
{
    Assert(((YzScan *)base)->page != InvalidBlockNumber);

    YzScan *scan = (YzScan *)base;
    int64 first_row = yz_get_page_first_row(scan->page);
    OffsetNumber max_offset = Min(yz_scan_get_row_limit(scan) - first_row, YZ_ROWS_PER_PAGE);

    for (;;) {
        OffsetNumber offset = state->tsmroutine->NextSampleTuple(state, scan->page, max_offset);

        if (!OffsetNumberIsValid(offset)) {
            ExecClearTuple(slot);
            return false;
        }
        if (yz_scan_fetch_row(scan, first_row + offset - 1, slot)) {
            pgstat_count_heap_getnext(base->rs_rd);
            return true;
        }
    }
}
