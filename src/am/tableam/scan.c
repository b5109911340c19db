/*
 * A sequential scan returns the rows of a reader's batches one at a time. The reader needs an MVCC
 * snapshot, so other snapshot types are served by the latest one; for SnapshotAny it also returns
 * recently dead rows. See reader.c for how a parallel scan is divided.
 */
#include "am/tableam/scan.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "storage/predicate.h"

#include "am/base/analyze_prefetch.h"
#include "am/mvcc/visibility.h"
#include "base/bitmap.h"
#include "base/compat.h"
#include "smgr/segment_file.h"

typedef struct ParallelScan {
    /* PostgreSQL's parallel index builds expect the fields of a block scan. */
    ParallelBlockTableScanDescData base;
    YzSharedScan shared;
    pg_atomic_uint64 next_tid_range;
} ParallelScan;

static void reset_position(YzScan *scan)
{
    scan->batch = nullptr;
    scan->row = scan->row_limit = YZ_NO_ROW;
    scan->page = InvalidBlockNumber;
    scan->offset_count = scan->next_offset = 0;
    if (scan->base.rs_flags & SO_TYPE_SEQSCAN)
        pgstat_count_heap_scan(scan->base.rs_rd);
}

TableScanDesc yz_scan_begin(Relation rel, Snapshot snapshot, int key_count, ScanKey keys,
                            ParallelTableScanDesc parallel, uint32 flags)
{
    YzScan *scan = palloc0(sizeof(YzScan));

    RelationIncrementReferenceCount(rel);
    scan->base = (TableScanDescData){.rs_rd = rel,
                                     .rs_snapshot = snapshot,
                                     .rs_nkeys = key_count,
                                     .rs_flags = flags,
                                     .rs_parallel = parallel};
    scan->base.rs_key = palloc0(key_count * sizeof(ScanKeyData));
    if (keys)
        memcpy(scan->base.rs_key, keys, key_count * sizeof(ScanKeyData));
    scan->context = CurrentMemoryContext;
    yz_visibility_cache_init(&scan->visibility_cache, rel);
    reset_position(scan);
    if (flags & SO_TYPE_SAMPLESCAN)
        PredicateLockRelation(rel, snapshot);
    if (flags & SO_TYPE_ANALYZE)
        yz_restore_prefetching();
    return &scan->base;
}

static void end_reader(YzScan *scan)
{
    if (scan->reader)
        yz_reader_end(scan->reader);
    UnregisterSnapshot(scan->latest_snapshot);
    scan->reader = nullptr;
    scan->latest_snapshot = nullptr;
}

void yz_scan_end(TableScanDesc base)
{
    YzScan *scan = (YzScan *)base;

    end_reader(scan);
    yz_visibility_cache_release(&scan->visibility_cache);
    RelationDecrementReferenceCount(base->rs_rd);
    if (base->rs_flags & SO_TEMP_SNAPSHOT)
        UnregisterSnapshot(base->rs_snapshot);
    pfree(base->rs_key);
    pfree(scan);
}

void yz_scan_rescan(TableScanDesc base, ScanKey keys, bool, bool, bool, bool)
{
    YzScan *scan = (YzScan *)base;

    if (keys)
        memcpy(base->rs_key, keys, base->rs_nkeys * sizeof(ScanKeyData));
    if (scan->latest_snapshot)
        end_reader(scan);
    else if (scan->reader)
        yz_reader_restart(scan->reader);
    reset_position(scan);
}

static void begin_reader(YzScan *scan, const TupleTableSlot *slot)
{
    MemoryContext old_context = MemoryContextSwitchTo(scan->context);
    Snapshot snapshot = scan->base.rs_snapshot;

    if (snapshot == nullptr || snapshot->snapshot_type != SNAPSHOT_MVCC) {
        scan->options.keep_recently_dead = snapshot && snapshot->snapshot_type == SNAPSHOT_ANY;
        if (snapshot && snapshot->snapshot_type == SNAPSHOT_DIRTY)
            snapshot->xmin = snapshot->xmax = InvalidTransactionId;
        snapshot = scan->latest_snapshot = yz_get_latest_snapshot();
    }
    scan->options.columns = (Bitmapset *)yz_slot_get_required_columns(slot);
    scan->reader = yz_reader_begin(scan->base.rs_rd, snapshot, &scan->options);
    yz_reader_set_descriptor(scan->reader, slot->tts_tupleDescriptor);
    if (scan->base.rs_parallel)
        yz_reader_share(scan->reader, &((ParallelScan *)scan->base.rs_parallel)->shared);
    MemoryContextSwitchTo(old_context);
}

static bool matches_scan_keys(const YzScan *scan, TupleTableSlot *slot)
{
    for (ScanKey key = scan->base.rs_key; key < scan->base.rs_key + scan->base.rs_nkeys; key++) {
        bool isnull;
        Datum value = slot_getattr(slot, key->sk_attno, &isnull);

        if (isnull || (key->sk_flags & SK_ISNULL) ||
            !DatumGetBool(
                FunctionCall2Coll(&key->sk_func, key->sk_collation, value, key->sk_argument)))
            return false;
    }
    return true;
}

static inline bool is_row_in_bitmap(const YzScan *scan, const uint64 *bitmap)
{
    return bitmap != nullptr && yz_bitmap_test(bitmap, scan->batch->first_bit + scan->batch_row);
}

bool yz_scan_next(TableScanDesc base, ScanDirection direction, TupleTableSlot *slot)
{
    YzScan *scan = (YzScan *)base;
    int step = ScanDirectionIsBackward(direction) ? -1 : 1;

    if (unlikely(scan->reader == nullptr))
        begin_reader(scan, slot);
    for (;;) {
        scan->batch_row += step;
        if (scan->batch == nullptr || (uint32)scan->batch_row >= scan->batch->row_count) {
            ExecClearTuple(slot);
            scan->batch = yz_reader_next_batch(scan->reader, direction);
            if (scan->batch == nullptr)
                return false;
            scan->batch_row = step > 0 ? 0 : (int)scan->batch->row_count - 1;
        }
        if (is_row_in_bitmap(scan, scan->batch->dead))
            continue;
        yz_slot_store_batch_row(slot, base->rs_rd, scan->reader, scan->batch_row);
        if (matches_scan_keys(scan, slot))
            break;
    }
    if (base->rs_flags & SO_TYPE_SEQSCAN)
        pgstat_count_heap_getnext(base->rs_rd);
    return true;
}

bool yz_scan_row_is_live(const YzScan *scan)
{
    Assert(scan->batch != nullptr);
    return !is_row_in_bitmap(scan, scan->batch->recently_dead);
}

int64 yz_scan_get_row_limit(YzScan *scan)
{
    if (scan->row_limit == YZ_NO_ROW)
        scan->row_limit = yz_storage_get_row_limit(scan->base.rs_rd);
    return scan->row_limit;
}

bool yz_scan_fetch_row(YzScan *scan, int64 row, TupleTableSlot *slot)
{
    YzRowLocation location;

    CHECK_FOR_INTERRUPTS();
    if (!yz_row_is_visible_cached(&scan->visibility_cache, row, scan->base.rs_snapshot, &location,
                                  nullptr))
        return false;
    yz_slot_store_location(slot, scan->base.rs_rd, &location);
    return true;
}

Size yz_parallel_scan_estimate(Relation)
{
    return sizeof(ParallelScan);
}

Size yz_parallel_scan_initialize(Relation rel, ParallelTableScanDesc parallel)
{
    /* Workers cannot wait for the leader's uploads, so complete them first. */
    yz_smgr_sync();
    table_block_parallelscan_initialize(rel, parallel);
    yz_parallel_scan_reinitialize(rel, parallel);
    return sizeof(ParallelScan);
}

void yz_parallel_scan_reinitialize(Relation, ParallelTableScanDesc parallel)
{
    yz_shared_scan_reset(&((ParallelScan *)parallel)->shared);
    pg_atomic_init_u64(&((ParallelScan *)parallel)->next_tid_range, 0);
}

int64 yz_scan_take_tid_range(YzScan *scan)
{
    ParallelScan *parallel = (ParallelScan *)scan->base.rs_parallel;

    Assert(parallel != nullptr);
    return (int64)pg_atomic_fetch_add_u64(&parallel->next_tid_range, 1);
}
