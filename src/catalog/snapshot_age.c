#include "catalog/snapshot_age.h"

#include "access/xact.h"
#include "storage/proc.h"

#include "base/bitmap.h"
#include "base/compat.h"
#include "base/shmem.h"
#include "catalog/xact_status.h"

/* Storages are hashed to buckets, each with a counter for each kind of change. */
static constexpr int BUCKET_COUNT = 2048;
static constexpr int COUNTER_COUNT = BUCKET_COUNT * YZ_CHANGE_KIND_COUNT;

/* One more counter covers the transactions that were prepared before the server started. */
static constexpr int STARTUP_COUNTER = COUNTER_COUNT;

/* Each counter is a full xid above those of all transactions that made its kind of change. */
static pg_atomic_uint64 *change_limits;

/* A bitmap of the counters that this transaction advances at its end. */
static uint64 pending_counters[COUNTER_COUNT / 64];
static bool has_pending_counters;

static_assert(COUNTER_COUNT % 64 == 0);

static int get_counter_index(int64 storage, YzStorageChange change)
{
    Assert(change < YZ_CHANGE_KIND_COUNT);
    return (int)((uint64)storage % BUCKET_COUNT * YZ_CHANGE_KIND_COUNT + change);
}

/* Atomically raises `counter` to at least `limit`. */
static void advance_counter(pg_atomic_uint64 *counter, uint64 limit)
{
    uint64 old_limit = pg_atomic_read_u64(counter);

    while (old_limit < limit && !pg_atomic_compare_exchange_u64(counter, &old_limit, limit))
        continue;
}

/* Counters advance at the end of a transaction, so that its own writes do not fail its snapshot. */
void yz_snapshot_age_on_xact_event(XactEvent event)
{
    if (!has_pending_counters)
        return;
    if (event != XACT_EVENT_ABORT && event != XACT_EVENT_PARALLEL_ABORT) {
        uint64 limit = U64FromFullTransactionId(GetTopFullTransactionIdIfAny()) + 1;

        YZ_FOR_EACH_BIT (counter_index, pending_counters, 0, COUNTER_COUNT)
            advance_counter(&change_limits[counter_index], limit);
    }
    memset(pending_counters, 0, sizeof(pending_counters));
    has_pending_counters = false;
}

void yz_snapshot_age_init(void)
{
    if (!yz_is_early_pruning_enabled())
        return;
    yz_shmem_request_counters("yezzey storage changes", COUNTER_COUNT + 1, &change_limits);
}

void yz_record_storage_change(int64 storage, YzStorageChange change)
{
    if (!yz_is_early_pruning_enabled())
        return;
    yz_bitmap_set(pending_counters, get_counter_index(storage, change));
    has_pending_counters = true;
}

static uint64 get_change_limit(int64 storage, YzStorageChange change)
{
    pg_atomic_uint64 *startup_counter = &change_limits[STARTUP_COUNTER];

    if (pg_atomic_read_u64(startup_counter) == 0)
        advance_counter(startup_counter, U64FromFullTransactionId(ReadNextFullTransactionId()));

    uint64 startup_limit = pg_atomic_read_u64(startup_counter);
    uint64 limit = pg_atomic_read_u64(&change_limits[get_counter_index(storage, change)]);

    return Max(limit, startup_limit);
}

[[noreturn]] static void report_snapshot_too_old(void)
{
    ereport(ERROR, errcode(YZ_ERRCODE_SNAPSHOT_TOO_OLD), errmsg("snapshot too old"));
}

void yz_check_snapshot_age(int64 storage, Snapshot snapshot)
{
    if (!yz_is_early_pruning_enabled())
        return;

    bool is_mvcc = snapshot && IsMVCCSnapshot(snapshot);
    TransactionId xmin = is_mvcc ? snapshot->xmin : MyProc->xmin;
    uint64 write_limit = is_mvcc ? get_change_limit(storage, YZ_CHANGE_WRITE) : 0;
    uint64 compaction_limit = get_change_limit(storage, YZ_CHANGE_COMPACTION);

    if (TransactionIdIsNormal(xmin) &&
        yz_has_early_pruning_passed(xmin, is_mvcc ? snapshot : nullptr) &&
        (uint64)yz_widen_xid(xmin) < Max(write_limit, compaction_limit))
        report_snapshot_too_old();
}

void yz_check_snapshot_not_pruned(Snapshot snapshot)
{
    Assert(IsMVCCSnapshot(snapshot));
    if (yz_is_early_pruning_enabled() && yz_has_early_pruning_passed(snapshot->xmin, snapshot))
        report_snapshot_too_old();
}
