/*
 * Jobs: the work that the launcher assigns to short-lived workers. The module that owns a kind of
 * job registers it, and keeps the state that decides when one is due.
 */
#ifndef YZ_BGWORKER_JOBS_H
#define YZ_BGWORKER_JOBS_H

#include "postgres.h"

#include "datatype/timestamp.h"
#include "postmaster/bgworker.h"

#include "base/health.h"

/*
 * Each slot runs one worker at a time. Local tables thus never wait for the store, flushes never
 * wait for a collection, and heartbeats wait for nothing.
 */
typedef enum YzWorkerSlot {
    YZ_WORKER_LOCAL_TABLES,
    YZ_WORKER_OFFLOADED_TABLES,
    YZ_WORKER_LONG_JOBS,
    YZ_WORKER_HEARTBEAT,
    YZ_WORKER_SLOT_COUNT
} YzWorkerSlot;

/* Lives in shared memory while its worker runs. */
typedef struct YzJob {
    const struct YzJobKind *kind; /* static, so the same address in every process */
    Oid database;                 /* InvalidOid to connect only to the shared catalogs */
    uint64 argument;              /* defined by `kind` */

    /* Set by the worker. */
    volatile Oid locked_table; /* the launcher cancels the job when a backend waits for this */
    bool is_complete;          /* nothing failed, and no work is left */
    uint32 result_flags;       /* defined by `kind` */
} YzJob;

/* All callbacks but `run` are called in the launcher, outside a transaction. */
typedef struct YzJobKind {
    const char *worker_type; /* for pg_stat_activity.backend_type */
    YzWorkerSlot slot;

    /* Called while `slot` is free. If a job is due, sets its inputs in `job` and returns true. */
    bool (*find_due_job)(YzJob *job);

    /* Called in the worker. Returns the value for `job->is_complete`. */
    bool (*run)(YzJob *job);

    /* Called after the worker of `job` has exited, even if that was before `run` returned. */
    void (*record_end)(const YzJob *job);

    /* Optional. Called after a worker has been registered for `job`. */
    void (*record_start)(const YzJob *job);

    /* Optional. Returns when the launcher must next call `find_due_job`, or DT_NOEND. */
    TimestampTz (*get_wake_time)(void);

    /* Optional. Called after the configuration has been reloaded. */
    void (*handle_reload)(void);
} YzJobKind;

/* Requests shared memory for the jobs. */
void yz_jobs_init(void);

/*
 * Registers `kind`, which must be static. Call from _PG_init. When worker processes are scarce,
 * kinds that are registered first have priority.
 */
void yz_job_register_kind(const YzJobKind *kind);

/* Returns the registered kinds, as a list of YzJobKind. */
List *yz_job_list_kinds(void);

/*
 * Starts a worker for `job`, whose slot must be free. Returns nullptr if no worker process is
 * available.
 */
[[nodiscard]] BackgroundWorkerHandle *yz_job_start(const YzJob *job);

/* Returns the last job of `slot`. Its outputs are final once its worker has exited. */
const YzJob *yz_job_get(YzWorkerSlot slot);

/*
 * Calls `work` with `argument` in a transaction, and returns whether that committed. An error is
 * logged as a failure to `action` and, unless it is a lock conflict, reported as `condition`.
 */
bool yz_job_run_step(const char *action, YzHealthKey condition, void (*work)(void *argument),
                     void *argument);

/* The entry point of the worker for the job in `slot`. */
PGDLLEXPORT void yz_job_main(Datum slot);

#endif
