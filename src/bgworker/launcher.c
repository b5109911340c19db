/*
 * The launcher starts the jobs that are due. In each iteration it:
 *
 * 1. Reaps the workers that have exited, and reports each job's end to its kind.
 * 2. Stops the workers that block a backend: one whose database is being dropped or copied, or
 *    whose YzJob.locked_table has a waiter.
 * 3. Asks each kind whose slot is free for a job, and starts a worker for it.
 * 4. Sleeps until a worker exits or a kind's wake time is reached.
 *
 * It connects to no database and never waits for the store, so these steps are never delayed.
 */
#include "bgworker/launcher.h"

#include <limits.h>
#include <signal.h>

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "base/shmem.h"
#include "bgworker/jobs.h"
#include "bgworker/worker.h"
#include "ownership/ownership.h"

static constexpr int RESTART_DELAY_SECONDS = 5;
static constexpr int POLL_INTERVAL_MS = 200;
static constexpr int MAX_SLEEP_MS = 60000;

/*
 * A shortage of worker processes is reported only after this long; parallel queries cause short
 * ones.
 */
static constexpr int WORKER_SHORTAGE_MS = 3000;

static BackgroundWorkerHandle *workers[YZ_WORKER_SLOT_COUNT];

/* When due jobs began to find no free worker process; 0 if there is no shortage. */
static TimestampTz shortage_start_time;

/* Counts the launcher's starts. */
static pg_atomic_uint64 *start_count;

bool yz_launcher_is_maintenance_enabled(void)
{
    return !RecoveryInProgress() && yz_maintenance_interval_ms > 0;
}

static bool has_running_worker(void)
{
    for (YzWorkerSlot slot = 0; slot < YZ_WORKER_SLOT_COUNT; slot++)
        if (workers[slot])
            return true;
    return false;
}

static void reap_workers(void)
{
    for (YzWorkerSlot slot = 0; slot < YZ_WORKER_SLOT_COUNT; slot++) {
        pid_t pid;

        if (workers[slot] && GetBackgroundWorkerPid(workers[slot], &pid) == BGWH_STOPPED) {
            pfree(workers[slot]);
            workers[slot] = nullptr;
            yz_job_get(slot)->kind->record_end(yz_job_get(slot));
        }
    }
}

/* Dropping, copying, renaming or moving a database locks it, and waits for its sessions to exit. */
static void stop_workers_in_locked_databases(void *)
{
    for (YzWorkerSlot slot = 0; slot < YZ_WORKER_SLOT_COUNT; slot++) {
        LOCKTAG database_lock;

        if (!workers[slot] || !OidIsValid(yz_job_get(slot)->database))
            continue;
        SET_LOCKTAG_OBJECT(database_lock, InvalidOid, DatabaseRelationId,
                           yz_job_get(slot)->database, 0);
        if (LockAcquire(&database_lock, RowExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL)
            TerminateBackgroundWorker(workers[slot]);
    }
}

/* A table rewrite sorts and calls users' functions, where it cannot check for waiters itself. */
static void cancel_blocking_worker(YzWorkerSlot slot)
{
    const YzJob *job = yz_job_get(slot);
    Oid relid = job->locked_table;
    LOCKTAG table_lock;
    pid_t pid;

    if (!workers[slot] || !OidIsValid(relid))
        return;
    SET_LOCKTAG_RELATION(table_lock, job->database, relid);

    LockData *locks = GetLockStatusData();
    for (int i = 0; i < locks->nelements; i++)
        if (locks->locks[i].waitLockMode != NoLock &&
            memcmp(&locks->locks[i].locktag, &table_lock, sizeof(table_lock)) == 0 &&
            GetBackgroundWorkerPid(workers[slot], &pid) == BGWH_STARTED) {
            kill(pid, SIGINT);
            return;
        }
}

/* Returns false if some due job found no worker process. */
static bool start_due_jobs(void)
{
    bool has_started_all = true;
    ListCell *cell;

    Assert(!IsTransactionState());
    foreach (cell, yz_job_list_kinds()) {
        const YzJobKind *kind = lfirst(cell);
        YzJob job = {kind};

        if (workers[kind->slot] || !kind->find_due_job(&job))
            continue;
        workers[kind->slot] = yz_job_start(&job);
        if (!workers[kind->slot])
            has_started_all = false;
        else if (kind->record_start)
            kind->record_start(&job);
    }
    return has_started_all;
}

static void track_worker_shortage(bool has_shortage)
{
    YzHealthKey condition = {YZ_HEALTH_NO_WORKER_SLOT};

    if (!has_shortage) {
        shortage_start_time = 0;
        yz_health_clear(condition);
    } else if (shortage_start_time == 0) {
        shortage_start_time = GetCurrentTimestamp();
    } else if (yz_has_time_elapsed(shortage_start_time, WORKER_SHORTAGE_MS)) {
        yz_health_report(condition,
                         psprintf("flushes, uploads and collection cannot run, because all %d "
                                  "background worker slots (max_worker_processes) are in use",
                                  max_worker_processes));
    }
}

/* No latch is set for a promotion, a lock waiter or a free worker process, so those are polled. */
static long get_sleep_ms(void)
{
    TimestampTz now = GetCurrentTimestamp();
    TimestampTz wake_time = TimestampTzPlusMilliseconds(now, MAX_SLEEP_MS);
    ListCell *cell;

    if (RecoveryInProgress() || shortage_start_time != 0 || has_running_worker())
        return POLL_INTERVAL_MS;
    foreach (cell, yz_job_list_kinds()) {
        const YzJobKind *kind = lfirst(cell);
        TimestampTz kind_wake_time = kind->get_wake_time ? kind->get_wake_time() : DT_NOEND;

        wake_time = Min(wake_time, kind_wake_time);
    }
    return TimestampDifferenceMilliseconds(now, wake_time);
}

static void reload_configuration(void)
{
    ListCell *cell;

    ConfigReloadPending = false;
    ProcessConfigFile(PGC_SIGHUP);
    foreach (cell, yz_job_list_kinds()) {
        const YzJobKind *kind = lfirst(cell);

        if (kind->handle_reload)
            kind->handle_reload();
    }
}

/*
 * An exit callback. The next launcher reuses the slots, and has no handles to stop these workers.
 */
static void stop_workers(int, Datum)
{
    for (YzWorkerSlot slot = 0; slot < YZ_WORKER_SLOT_COUNT; slot++)
        if (workers[slot])
            TerminateBackgroundWorker(workers[slot]);
}

void yz_launcher_main(Datum)
{
    MemoryContext iteration_context =
        AllocSetContextCreate(TopMemoryContext, "yezzey launcher", ALLOCSET_DEFAULT_SIZES);

    yz_worker_connect(InvalidOid);
    pg_atomic_fetch_add_u64(start_count, 1);
    before_shmem_exit(stop_workers, 0);

    for (;;) {
        CHECK_FOR_INTERRUPTS();
        MemoryContextSwitchTo(iteration_context);
        if (ConfigReloadPending)
            reload_configuration();

        reap_workers();
        if (has_running_worker() && !RecoveryInProgress())
            yz_worker_run_and_log_failure("check for waiting sessions",
                                          stop_workers_in_locked_databases, nullptr);
        for (YzWorkerSlot slot = 0; slot < YZ_WORKER_SLOT_COUNT; slot++)
            cancel_blocking_worker(slot);
        track_worker_shortage(!start_due_jobs());

        long sleep_ms = get_sleep_ms();
        MemoryContextReset(iteration_context);
        (void)WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, sleep_ms,
                        PG_WAIT_EXTENSION);
        ResetLatch(MyLatch);
    }
}

bool yz_launcher_is_missing(void)
{
    return pg_atomic_read_u64(start_count) == 0 &&
           yz_has_time_elapsed(PgStartTime, WORKER_SHORTAGE_MS);
}

void yz_launcher_init(void)
{
    DefineCustomIntVariable("yezzey.maintenance_interval",
                            "Time between cycles of background flushing, merging and tiering.",
                            "0 turns these and background collection off.",
                            &yz_maintenance_interval_ms, yz_maintenance_interval_ms, 0, INT_MAX,
                            PGC_SIGHUP, GUC_UNIT_MS, nullptr, nullptr, nullptr);
    yz_jobs_init();
    yz_shmem_request_counters("yezzey launcher", 1, &start_count);

    if (IsBinaryUpgrade)
        return;

    BackgroundWorker launcher = yz_worker_make_definition("yezzey launcher", "yz_launcher_main", 0);
    launcher.bgw_restart_time = RESTART_DELAY_SECONDS;
    RegisterBackgroundWorker(&launcher);
}
