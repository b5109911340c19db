#include "catalog/commit_lsn.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "storage/spin.h"
#include "utils/timestamp.h"

#include "base/attributes.h"
#include "base/compat.h"
#include "base/shmem.h"

static constexpr int CACHE_ENTRY_COUNT = 1024;

typedef struct CommitEntry {
    FullTransactionId xid;
    YzLsnTimestamp position;
} CommitEntry;

/* Direct-mapped by xid. */
typedef struct CommitCache {
    slock_t mutex;
    CommitEntry entries[CACHE_ENTRY_COUNT];
} CommitCache;

static CommitCache *cache;
static FullTransactionId tracked_xid;

YzLsnTimestamp yz_get_current_lsn_timestamp(void)
{
    XLogRecPtr end_lsn =
        RecoveryInProgress() ? GetXLogReplayRecPtr(nullptr) : GetXLogInsertEndRecPtr();

    return (YzLsnTimestamp){end_lsn - 1, GetCurrentTimestamp()};
}

static CommitEntry *get_cache_entry(FullTransactionId xid)
{
    return &cache->entries[U64FromFullTransactionId(xid) % CACHE_ENTRY_COUNT];
}

void yz_commit_lsn_track(void)
{
    tracked_xid = GetTopFullTransactionId();
}

YzLsnTimestamp yz_commit_lsn_get(FullTransactionId xid)
{
    Assert(FullTransactionIdIsValid(xid));
    SpinLockAcquire(&cache->mutex);
    CommitEntry entry = *get_cache_entry(xid);
    SpinLockRelease(&cache->mutex);

    return FullTransactionIdEquals(entry.xid, xid) ? entry.position
                                                   : yz_get_current_lsn_timestamp();
}

YZ_HOT_PATH void yz_commit_lsn_on_xact_event(XactEvent event)
{
    if (event != XACT_EVENT_COMMIT || !FullTransactionIdIsValid(tracked_xid))
        return;

    /* The tracked transaction may have aborted or prepared instead. */
    if (FullTransactionIdEquals(tracked_xid, GetTopFullTransactionIdIfAny())) {
        CommitEntry entry = {tracked_xid, {XactLastCommitEnd - 1, GetCurrentTimestamp()}};

        SpinLockAcquire(&cache->mutex);
        *get_cache_entry(tracked_xid) = entry;
        SpinLockRelease(&cache->mutex);
    }
    tracked_xid = InvalidFullTransactionId;
}

static Size get_shared_size(void)
{
    return sizeof(CommitCache);
}

static void initialize_shared(void)
{
    SpinLockInit(&cache->mutex);
}

void yz_commit_lsn_init(void)
{
    yz_shmem_request("yezzey recent commits", get_shared_size, (void **)&cache, initialize_shared);
}
