#include "postgres.h"

#include "gc/gc_scheduler.h"

#include <limits.h>

#include "utils/guc.h"
#include "utils/snapmgr.h"

#include "bgworker/jobs.h"
#include "bgworker/launcher.h"
#include "bgworker/worker.h"
#include "gc/ddl_tracker.h"
#include "gc/gc.h"
#include "gc/summary.h"
#include "proxy_client/client.h"

static constexpr int MIN_CYCLES_PER_COLLECTION = 3;

static int gc_interval_seconds = SECS_PER_HOUR;

/* When the last collection ended, or else when the launcher started. */
static TimestampTz last_end_time;

/* A short yezzey.gc_retention shortens the interval, so that objects are deleted on time. */
static TimestampTz get_next_collection_time(void)
{
    int64 min_interval_ms = (int64)MIN_CYCLES_PER_COLLECTION * yz_maintenance_interval_ms;
    int64 interval_ms = Min(gc_interval_seconds * INT64CONST(1000),
                            Max(yz_gc_retention_seconds * INT64CONST(1000), min_interval_ms));

    if (gc_interval_seconds == 0 || !yz_launcher_is_maintenance_enabled() ||
        !yz_proxy_is_configured())
        return DT_NOEND;
    return TimestampTzPlusMilliseconds(last_end_time, interval_ms);
}

/*
 * Collection needs a database for its sort. Templates are avoided, since a session in one blocks
 * CREATE DATABASE.
 */
static void choose_database(void *argument)
{
    YzJob *job = argument;
    ListCell *cell;

    foreach (cell, yz_list_databases()) {
        const YzDatabase *database = lfirst(cell);

        if (!database->allows_connections)
            continue;
        job->database = database->oid;
        if (!database->is_template)
            return;
    }
}

static bool find_due_collection(YzJob *job)
{
    /* The first call after recovery sets a lower bound on expiry LSNs, so make it early. */
    yz_get_last_unrecorded_drop();
    if (last_end_time == 0)
        last_end_time = GetCurrentTimestamp();
    if (GetCurrentTimestamp() >= get_next_collection_time())
        yz_worker_run_and_log_failure("list databases", choose_database, job);
    return OidIsValid(job->database);
}

static void collect_if_owner(void *)
{
    /* A run can be long, and its snapshot would hold back vacuum's xmin horizon. */
    PopActiveSnapshot();
    if (yz_ownership_is_own_record(yz_server_record_read(YZ_OWNER_KEY))) {
        yz_gc_run(&(YzGcOptions){.confirm = true, .use_backoff = true});
    } else {
        yz_gc_summary_report(&(YzGcSummary){}, nullptr);
        yz_health_clear((YzHealthKey){YZ_HEALTH_COLLECTION_FAILING});
    }
}

static bool run_collection(YzJob *)
{
    return yz_job_run_step("collect garbage", (YzHealthKey){YZ_HEALTH_COLLECTION_FAILING},
                           collect_if_owner, nullptr);
}

static void record_collection_end(const YzJob *)
{
    last_end_time = GetCurrentTimestamp();
}

void yz_gc_scheduler_init(void)
{
    static const YzJobKind kind = {.worker_type = "yezzey collection",
                                   .slot = YZ_WORKER_LONG_JOBS,
                                   .find_due_job = find_due_collection,
                                   .run = run_collection,
                                   .record_end = record_collection_end};

    DefineCustomIntVariable("yezzey.gc_interval", "Maximum time between background collections.",
                            "0 turns background collection off.", &gc_interval_seconds,
                            gc_interval_seconds, 0, INT_MAX, PGC_SIGHUP, GUC_UNIT_S, nullptr,
                            nullptr, nullptr);
    yz_job_register_kind(&kind);
}
