#include "bgworker/progress.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "storage/shmem.h"
#include "storage/spin.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/attributes.h"
#include "base/shmem.h"

typedef struct ProgressSlot {
    slock_t lock;
    YzProgress progress;
} ProgressSlot;

static ProgressSlot *slots; /* one for each backend */
static YzProgress local_progress;
static SubTransactionId start_subtransaction;

static Size get_shared_size(void)
{
    return mul_size(MaxBackends, sizeof(ProgressSlot));
}

static void initialize_slots(void)
{
    for (int i = 0; i < MaxBackends; i++)
        SpinLockInit(&slots[i].lock);
}

static void publish_progress(void)
{
    ProgressSlot *slot = &slots[MyProc - ProcGlobal->allProcs];

    Assert(slot >= slots && slot < slots + MaxBackends);
    SpinLockAcquire(&slot->lock);
    slot->progress = local_progress;
    SpinLockRelease(&slot->lock);
}

static void end_progress_at_exit(int, Datum)
{
    yz_progress_end();
}

void yz_progress_begin(const char *activity, Oid relid, int64 bytes_total)
{
    static bool has_exit_callback;

    Assert(strlen(activity) < NAMEDATALEN && bytes_total >= 0);
    if (!has_exit_callback) {
        before_shmem_exit(end_progress_at_exit, 0);
        has_exit_callback = true;
    }
    local_progress = (YzProgress){.pid = MyProcPid,
                                  .database = MyDatabaseId,
                                  .user = GetUserId(),
                                  .relid = relid,
                                  .start_time = GetCurrentTimestamp(),
                                  .bytes_total = bytes_total};
    namestrcpy(&local_progress.activity, activity);
    start_subtransaction = GetCurrentSubTransactionId();
    publish_progress();
}

void yz_progress_advance(int64 bytes)
{
    Assert(bytes >= 0);
    if (local_progress.pid == 0)
        return;
    local_progress.bytes_done += bytes;
    local_progress.bytes_total = Max(local_progress.bytes_total, local_progress.bytes_done);
    publish_progress();
}

void yz_progress_end(void)
{
    if (local_progress.pid == 0)
        return;
    local_progress.pid = 0;
    publish_progress();
}

YZ_HOT_PATH void yz_progress_on_xact_event(XactEvent event)
{
    if (event == XACT_EVENT_ABORT)
        yz_progress_end();
}

void yz_progress_on_subxact_event(SubXactEvent event, SubTransactionId subtransaction)
{
    if (event == SUBXACT_EVENT_ABORT_SUB && start_subtransaction >= subtransaction)
        yz_progress_end();
}

YzProgress yz_progress_get(int backend_index)
{
    Assert(backend_index >= 0 && backend_index < MaxBackends);
    SpinLockAcquire(&slots[backend_index].lock);
    YzProgress progress = slots[backend_index].progress;
    SpinLockRelease(&slots[backend_index].lock);
    return progress;
}

void yz_progress_init(void)
{
    yz_shmem_request("yezzey progress", get_shared_size, (void **)&slots, initialize_slots);
}
