/* Routines shared by the short-lived background workers. */
#ifndef YZ_BGWORKER_WORKER_H
#define YZ_BGWORKER_WORKER_H

#include "postgres.h"

#include "nodes/pg_list.h"
#include "postmaster/bgworker.h"
#include "utils/timestamp.h"

typedef struct YzDatabase {
    Oid oid;
    TransactionId row_xmin; /* distinguishes it from an earlier database with the same OID */
    bool allows_connections;
    bool is_template;
    NameData name;
} YzDatabase;

/*
 * Returns the databases that exist now, as a list of YzDatabase. Requires a transaction, but no
 * connection to a database.
 */
List *yz_list_databases(void);

/*
 * Returns the definition of a worker of `worker_type` that calls this library's `function_name`
 * with `argument`, and is not restarted.
 */
BackgroundWorker yz_worker_make_definition(const char *worker_type, const char *function_name,
                                           Datum argument);

/*
 * Starts a worker of `worker_type` that calls `function_name` with `argument`. This process's latch
 * is set when it starts and exits. Returns nullptr if no worker process is available. The handle is
 * in TopMemoryContext, so that cleanup after an error can use it; the caller frees it.
 */
[[nodiscard]] BackgroundWorkerHandle *yz_worker_start(const char *worker_type,
                                                      const char *function_name, Datum argument);

/*
 * Sets up a new worker's signal handlers and settings, including a lock timeout, and connects to
 * `database` as a superuser, even if it allows no connections. With InvalidOid, only the shared
 * catalogs are accessible.
 */
void yz_worker_connect(Oid database);

/*
 * Calls `work` with `argument` in a new transaction, with an active snapshot if connected to a
 * database. Returns nullptr if that commits, and otherwise the error, in the current memory
 * context.
 */
[[nodiscard]] ErrorData *yz_try_in_transaction(void (*work)(void *argument), void *argument);

/* Logs `error` as a failure to `action`. A lock conflict is logged only at DEBUG1. */
void yz_worker_log_failure(const char *action, const ErrorData *error);

/* Calls `work` with `argument` in a new transaction, and logs an error as a failure to `action`. */
void yz_worker_run_and_log_failure(const char *action, void (*work)(void *argument),
                                   void *argument);

/* Returns whether at least `duration_ms` have elapsed since `start_time`. */
static inline bool yz_has_time_elapsed(TimestampTz start_time, int64 duration_ms)
{
    return GetCurrentTimestamp() >= TimestampTzPlusMilliseconds(start_time, duration_ms);
}

#endif
