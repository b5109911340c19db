/*
 * Compaction runs these steps on a table, under ShareUpdateExclusiveLock. Users never modify a
 * stripe or a delta row, so the steps do not conflict with their writes.
 *
 * 1. Release the chunks that no snapshot needs any longer (chunk_move.c).
 * 2. Apply the tombstones that every snapshot sees (apply_deletes.c).
 * 3. Flush the delta store to stripes (delta_flush.c).
 * 4. Merge stripes that are small or have many deleted rows (merge.c).
 * 5. In the background, unless the policy is local, upload the local chunks (chunk_move.c).
 *
 * A background cycle runs a step only when it is due, according to the YzCompactionState that the
 * previous cycle left in the table's first page. The steps that use the store run in a
 * subtransaction, so that their failure does not undo the others.
 */
#include "maintenance/compaction.h"

#include "access/detoast.h"
#include "access/table.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "am/base/local_driver.h"
#include "am/base/metapage.h"
#include "am/base/relation_kind.h"
#include "am/base/settings.h"
#include "am/catalog/options.h"
#include "am/tableam/storage.h"
#include "maintenance/apply_deletes.h"
#include "maintenance/chunk_move.h"
#include "maintenance/compaction_common.h"
#include "maintenance/delta_flush.h"
#include "maintenance/locks.h"
#include "maintenance/merge.h"
#include "maintenance/subtransaction.h"
#include "smgr/segment_file.h"

/* A delta store that reaches either size is flushed without delay. */
static constexpr int64 FLUSH_THRESHOLD_ROWS = 200000;
static constexpr int64 FLUSH_THRESHOLD_BYTES = 32 << 20;

/* While rows are being added, fewer deleted rows do not justify rewriting the delete bitmaps. */
static constexpr int64 MIN_DELETED_ROWS_WHILE_BUSY = 4096;

static void compact_leaves(void *leaves)
{
    ListCell *cell;

    foreach (cell, leaves) {
        Relation rel = table_open(lfirst_oid(cell), NoLock);

        if (yz_storage_get_id(rel) != YZ_NO_STORAGE) {
            yz_release_unused_chunks(rel);
            yz_apply_deletes(rel, 1);
            yz_flush_delta(rel, nullptr, YZ_MAINTENANCE_IO);
            yz_merge_stripes(rel, YZ_MERGE_FULL);
        }
        table_close(rel, NoLock);
    }
    yz_smgr_sync();
}

void yz_table_compact(Oid relid)
{
    List *parents;
    List *leaves = yz_lock_leaves(relid, &parents);

    yz_compaction_run_steps(compact_leaves, leaves);
}

typedef struct DeltaSize {
    int64 row_count;
    int64 bytes;
} DeltaSize;

/* Stops counting at FLUSH_THRESHOLD_ROWS. */
static DeltaSize measure_delta_store(Relation rel)
{
    YzTableSnapshot table_snapshot = yz_compaction_begin_step(rel);
    DeltaSize delta_size = {};
    YzDeltaScan scan;

    yz_delta_scan_begin(&scan, table_snapshot.storage, 0, YZ_MAX_ROWS);
    for (; delta_size.row_count < FLUSH_THRESHOLD_ROWS &&
           yz_table_snapshot_next_delta(&table_snapshot, &scan);
         delta_size.row_count++)
        delta_size.bytes += (int64)toast_raw_datum_size(yz_delta_scan_get_packed_image(&scan));
    yz_delta_scan_end(&scan);
    yz_compaction_end_step(&table_snapshot);
    return delta_size;
}

/*
 * Flushes the delta store if it is large or old enough, and updates `state`. Returns whether rows
 * remain in it.
 */
static bool flush_if_due(Relation rel, YzCompactionState *state, bool is_idle)
{
    DeltaSize delta_size = measure_delta_store(rel);
    TimestampTz now = GetCurrentTimestamp();

    if (state->delta_since == 0)
        state->delta_since = now;

    bool is_due =
        delta_size.row_count >= FLUSH_THRESHOLD_ROWS || delta_size.bytes >= FLUSH_THRESHOLD_BYTES ||
        (is_idle && delta_size.row_count >= yz_delta_threshold) ||
        TimestampDifferenceExceeds(state->delta_since, now, yz_delta_flush_seconds * 1000);

    if (is_due && delta_size.row_count > 0)
        yz_flush_delta(rel, nullptr, YZ_MAINTENANCE_IO);
    if (is_due || delta_size.row_count == 0)
        state->delta_since = 0;
    return state->delta_since != 0;
}

typedef struct MaintenanceCycle {
    Relation rel;
    YzPolicy policy;
    YzCompactionState state;
    bool is_idle; /* no row has been added since the last cycle */
    YzMaintenanceResult result;
} MaintenanceCycle;

static void run_store_steps(void *argument)
{
    MaintenanceCycle *cycle = argument;
    bool *has_more_work = &cycle->result.has_more_work;

    Assert(cycle->policy != YZ_POLICY_LOCAL);
    if (cycle->policy == YZ_POLICY_REMOTE_ALWAYS)
        *has_more_work |= flush_if_due(cycle->rel, &cycle->state, cycle->is_idle);
    *has_more_work |= yz_merge_stripes(cycle->rel, YZ_MERGE_INCREMENTAL);
    *has_more_work |= yz_move_chunks(cycle->rel, YZ_REMOTE_DRIVER, YZ_MAINTENANCE_IO) > 0;
    yz_smgr_sync();
}

/* Records an error in `cycle`, unless it is a lock conflict or a cancel. */
static void try_store_steps(MaintenanceCycle *cycle)
{
    YzCompactionState saved_state = cycle->state;
    ErrorData *error = yz_try_in_subtransaction(run_store_steps, cycle);

    if (!error)
        return;
    if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ||
        error->sqlerrcode == ERRCODE_QUERY_CANCELED)
        ReThrowError(error);
    cycle->state = saved_state;
    cycle->result = (YzMaintenanceResult){.has_more_work = true, .store_error = error};
}

static YzMaintenanceResult run_cycle(Relation rel, bool use_store)
{
    YzCompactionState previous_state = yz_storage_get_compaction_state(rel);
    YzTableOptions options;

    yz_options_read(rel, &options);

    MaintenanceCycle cycle = {
        rel, options.policy, {yz_storage_get_row_limit(rel), previous_state.delta_since}};
    bool *has_more_work = &cycle.result.has_more_work;

    cycle.is_idle = cycle.state.row_limit == previous_state.row_limit;
    *has_more_work = !cycle.is_idle;
    *has_more_work |= yz_release_unused_chunks(rel);
    *has_more_work |= yz_apply_deletes(rel, cycle.is_idle ? 1 : MIN_DELETED_ROWS_WHILE_BUSY);
    if (cycle.policy != YZ_POLICY_REMOTE_ALWAYS)
        *has_more_work |= flush_if_due(rel, &cycle.state, cycle.is_idle);

    if (cycle.policy == YZ_POLICY_LOCAL) {
        *has_more_work |= yz_merge_stripes(rel, YZ_MERGE_INCREMENTAL);
    } else if (use_store) {
        try_store_steps(&cycle);
        if (cycle.is_idle && !*has_more_work)
            yz_local_trim_file(rel);
    } else {
        *has_more_work = true;
        cycle.result.skipped_upload =
            yz_get_bytes_to_move(rel, YZ_REMOTE_DRIVER) > 0 ||
            (cycle.policy == YZ_POLICY_REMOTE_ALWAYS && measure_delta_store(rel).row_count > 0);
    }
    if (!cycle.is_idle || cycle.state.delta_since != previous_state.delta_since)
        yz_storage_set_compaction_state(rel, cycle.state);
    return cycle.result;
}

YzMaintenanceResult yz_table_maintain(Oid relid, bool use_store)
{
    YzMaintenanceResult result = {};

    Assert(ActiveSnapshotSet());
    if (!ConditionalLockRelationOid(relid, ShareUpdateExclusiveLock))
        return (YzMaintenanceResult){.has_more_work = true};

    Relation rel = try_table_open(relid, NoLock);

    if (rel == nullptr)
        return result;
    if (yz_is_ao_relation(rel)) {
        yz_enable_lock_conflict_cancel(relid, ShareUpdateExclusiveLock);
        yz_relation_drop_stale_storages(rel);
        if (yz_storage_get_id(rel) != YZ_NO_STORAGE)
            result = run_cycle(rel, use_store);
    }
    table_close(rel, NoLock);
    return result;
}
