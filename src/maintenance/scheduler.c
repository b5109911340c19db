/*
 * A cycle starts every yezzey.maintenance_interval, and queues each database whose write counter or
 * DDL counter has changed, or that has work left. A pass over its local tables also reports whether
 * it has offloaded tables, which then get a pass in their own worker slot, and tiering policies.
 *
 * All state is in the launcher's memory, so a new launcher starts with a pass over every database.
 */
#include "postgres.h"

#include "am/base/write_counter.h"
#include "maintenance/scheduler.h"

#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "bgworker/jobs.h"
#include "bgworker/launcher.h"
#include "bgworker/worker.h"
#include "gc/ddl_tracker.h"
#include "maintenance/database_pass.h"
#include "maintenance/tiering.h"
#include "ownership/ownership.h"

/*
 * Idle databases get a pass too: the counters change at PREPARE, which may be long before the
 * commit.
 */
static constexpr int IDLE_PASS_INTERVAL_MS = 3600000;

static constexpr int CYCLES_PER_TIERING = 6;

/* The bits of YzJob.result_flags. */
enum : uint32 {
    HAS_OFFLOADED_TABLES = 1,
    HAS_TIERING_POLICIES = 2
};

typedef struct DatabaseState {
    Oid oid;
    uint64 last_listed_cycle;
    uint64 write_count;
    uint32 ddl_count;
    TimestampTz last_pass_time;
    bool needs_pass;
    bool needs_offloaded_pass;
    uint64 last_offloaded_pass_number; /* a value of offloaded_pass_count */
    bool has_tiering_policies;
    uint64 next_tiering_cycle;
} DatabaseState;

static HTAB *databases;      /* of DatabaseState; nullptr until the launcher first asks for a job */
static List *pending_passes; /* database OIDs */
static uint64 cycle_number;
static TimestampTz cycle_start_time;
static uint64 offloaded_pass_count;

static DatabaseState *find_database(Oid oid)
{
    return hash_search(databases, &oid, HASH_FIND, nullptr);
}

/*
 * Returns the database with the lowest `get_rank`, or nullptr. A rank of PG_UINT64_MAX excludes
 * one.
 */
static DatabaseState *find_lowest_ranked(uint64 (*get_rank)(const DatabaseState *state))
{
    HASH_SEQ_STATUS scan;
    DatabaseState *state;
    DatabaseState *chosen = nullptr;

    if (!databases || !yz_launcher_is_maintenance_enabled())
        return nullptr;
    hash_seq_init(&scan, databases);
    while ((state = hash_seq_search(&scan)) != nullptr)
        if (get_rank(state) < (chosen ? get_rank(chosen) : PG_UINT64_MAX))
            chosen = state;
    return chosen;
}

/* ---- Cycles ---- */

static void update_database(Oid oid)
{
    bool is_known;
    DatabaseState *state = hash_search(databases, &oid, HASH_ENTER, &is_known);
    uint64 write_count = yz_write_counter_get(oid);
    uint32 ddl_count = yz_get_database_ddl_count(oid);

    if (!is_known)
        *state = (DatabaseState){.oid = oid, .needs_pass = true};
    if (state->ddl_count != ddl_count)
        state->next_tiering_cycle = 0;
    state->needs_pass |= state->write_count != write_count || state->ddl_count != ddl_count ||
                         yz_has_time_elapsed(state->last_pass_time, IDLE_PASS_INTERVAL_MS);
    state->write_count = write_count;
    state->ddl_count = ddl_count;
    state->last_listed_cycle = cycle_number;

    if (state->needs_pass) {
        MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

        pending_passes = lappend_oid(pending_passes, oid);
        MemoryContextSwitchTo(caller);
    }
}

static void begin_cycle(void *)
{
    HASH_SEQ_STATUS scan;
    DatabaseState *state;
    ListCell *cell;

    Assert(pending_passes == NIL);
    cycle_number++;
    foreach (cell, yz_list_databases()) {
        const YzDatabase *database = lfirst(cell);

        if (database->allows_connections)
            update_database(database->oid);
    }

    hash_seq_init(&scan, databases);
    while ((state = hash_seq_search(&scan)) != nullptr)
        if (state->last_listed_cycle != cycle_number) {
            yz_health_clear_older(YZ_HEALTH_MAINTENANCE_FAILING, state->oid, DT_NOEND);
            yz_health_clear_older(YZ_HEALTH_UPLOAD_FAILING, state->oid, DT_NOEND);
            hash_search(databases, &state->oid, HASH_REMOVE, nullptr);
        }
}

static TimestampTz get_next_cycle_time(void)
{
    if (!yz_launcher_is_maintenance_enabled())
        return DT_NOEND;
    return TimestampTzPlusMilliseconds(cycle_start_time, yz_maintenance_interval_ms);
}

/* ---- Local tables ---- */

static bool find_local_pass(YzJob *job)
{
    if (!databases) {
        HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(DatabaseState)};

        databases = hash_create("yezzey databases", 16, &control, HASH_ELEM | HASH_BLOBS);
        cycle_start_time = GetCurrentTimestamp();
    }
    if (!yz_launcher_is_maintenance_enabled())
        return false;
    if (pending_passes == NIL && GetCurrentTimestamp() >= get_next_cycle_time()) {
        cycle_start_time = GetCurrentTimestamp();
        yz_worker_run_and_log_failure("list databases", begin_cycle, nullptr);
    }
    if (pending_passes != NIL)
        job->database = linitial_oid(pending_passes);
    return pending_passes != NIL;
}

static void record_local_start(const YzJob *job)
{
    Assert(job->database == linitial_oid(pending_passes));
    pending_passes = list_delete_first(pending_passes);
}

static bool run_local_pass(YzJob *job)
{
    YzDatabaseSummary summary = yz_maintain_database(false);

    job->result_flags = (summary.has_offloaded_tables ? HAS_OFFLOADED_TABLES : 0) |
                        (summary.has_tiering_policies ? HAS_TIERING_POLICIES : 0);
    return summary.is_complete;
}

static void record_local_end(const YzJob *job)
{
    DatabaseState *state = find_database(job->database);

    if (!state)
        return;
    state->last_pass_time = GetCurrentTimestamp();
    state->needs_pass = !job->is_complete;
    state->needs_offloaded_pass |= (job->result_flags & HAS_OFFLOADED_TABLES) != 0;
    state->has_tiering_policies = (job->result_flags & HAS_TIERING_POLICIES) != 0;
}

/* ---- Offloaded tables ---- */

static uint64 get_offloaded_pass_rank(const DatabaseState *state)
{
    return state->needs_offloaded_pass ? state->last_offloaded_pass_number : PG_UINT64_MAX;
}

static bool find_offloaded_pass(YzJob *job)
{
    const DatabaseState *state = find_lowest_ranked(get_offloaded_pass_rank);

    if (state)
        job->database = state->oid;
    return state != nullptr;
}

static void record_offloaded_start(const YzJob *job)
{
    DatabaseState *state = find_database(job->database);

    Assert(state != nullptr);
    state->needs_offloaded_pass = false;
    state->last_offloaded_pass_number = ++offloaded_pass_count;
}

static bool run_offloaded_pass(YzJob *)
{
    return yz_maintain_database(true).is_complete;
}

static void record_offloaded_end(const YzJob *job)
{
    DatabaseState *state = find_database(job->database);

    if (state)
        state->needs_pass |= !job->is_complete;
}

/* ---- Tiering ---- */

static uint64 get_tiering_rank(const DatabaseState *state)
{
    return state->has_tiering_policies && state->next_tiering_cycle <= cycle_number
               ? state->next_tiering_cycle
               : PG_UINT64_MAX;
}

static bool find_tiering_job(YzJob *job)
{
    const DatabaseState *state = find_lowest_ranked(get_tiering_rank);

    if (state)
        job->database = state->oid;
    return state != nullptr;
}

static void record_tiering_start(const YzJob *job)
{
    find_database(job->database)->next_tiering_cycle = cycle_number + CYCLES_PER_TIERING;
}

static bool run_tiering(YzJob *job)
{
    return yz_tiering_run(&job->locked_table);
}

static void record_tiering_end(const YzJob *job)
{
    DatabaseState *state = find_database(job->database);

    if (state && !job->is_complete)
        state->next_tiering_cycle = cycle_number + 1;
}

void yz_maintenance_scheduler_init(void)
{
    static const YzJobKind kinds[] = {
        {.worker_type = "yezzey maintenance",
         .slot = YZ_WORKER_OFFLOADED_TABLES,
         .find_due_job = find_offloaded_pass,
         .record_start = record_offloaded_start,
         .run = run_offloaded_pass,
         .record_end = record_offloaded_end},
        {.worker_type = "yezzey maintenance",
         .slot = YZ_WORKER_LOCAL_TABLES,
         .find_due_job = find_local_pass,
         .record_start = record_local_start,
         .run = run_local_pass,
         .record_end = record_local_end,
         .get_wake_time = get_next_cycle_time},
        {.worker_type = "yezzey tiering",
         .slot = YZ_WORKER_LONG_JOBS,
         .find_due_job = find_tiering_job,
         .record_start = record_tiering_start,
         .run = run_tiering,
         .record_end = record_tiering_end},
    };

    for (size_t i = 0; i < lengthof(kinds); i++)
        yz_job_register_kind(&kinds[i]);
}
