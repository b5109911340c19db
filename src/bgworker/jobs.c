#include "bgworker/jobs.h"

#include "utils/memutils.h"

#include "base/shmem.h"
#include "bgworker/worker.h"

static List *job_kinds;
static YzJob *jobs; /* indexed by YzWorkerSlot */

static Size get_shared_size(void)
{
    return YZ_WORKER_SLOT_COUNT * sizeof(YzJob);
}

void yz_jobs_init(void)
{
    yz_shmem_request("yezzey jobs", get_shared_size, (void **)&jobs, nullptr);
}

void yz_job_register_kind(const YzJobKind *kind)
{
    Assert(kind->slot < YZ_WORKER_SLOT_COUNT);
    Assert(kind->find_due_job && kind->run && kind->record_end);

    MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

    job_kinds = lappend(job_kinds, (void *)kind);
    MemoryContextSwitchTo(caller);
}

List *yz_job_list_kinds(void)
{
    return job_kinds;
}

BackgroundWorkerHandle *yz_job_start(const YzJob *job)
{
    Assert(!job->is_complete && !OidIsValid(job->locked_table));
    jobs[job->kind->slot] = *job;
    return yz_worker_start(job->kind->worker_type, "yz_job_main", Int32GetDatum(job->kind->slot));
}

const YzJob *yz_job_get(YzWorkerSlot slot)
{
    Assert(slot < YZ_WORKER_SLOT_COUNT);
    return &jobs[slot];
}

bool yz_job_run_step(const char *action, YzHealthKey condition, void (*work)(void *argument),
                     void *argument)
{
    ErrorData *error = yz_try_in_transaction(work, argument);

    if (!error)
        return true;

    /* These errors recur in every cycle until an operator acts. */
    if (!yz_health_is_reported(condition) ||
        (error->sqlerrcode != ERRCODE_INDEX_CORRUPTED &&
         error->sqlerrcode != ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE))
        yz_worker_log_failure(action, error);
    if (error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
        yz_health_report(condition,
                         psprintf("could not %s: %s%s%s%s%s", action, error->message,
                                  error->detail ? ": " : "", error->detail ? error->detail : "",
                                  error->hint ? " " : "", error->hint ? error->hint : ""));
    FreeErrorData(error);
    return false;
}

void yz_job_main(Datum slot)
{
    YzJob *job = &jobs[DatumGetInt32(slot)];

    Assert(job->kind != nullptr);
    yz_worker_connect(job->database);
    job->is_complete = job->kind->run(job);
}
