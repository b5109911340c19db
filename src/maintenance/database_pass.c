#include "postgres.h"

#include "am/catalog/options.h"
#include "maintenance/compaction.h"
#include "maintenance/database_pass.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "am/catalog/storages.h"
#include "bgworker/jobs.h"
#include "bgworker/worker.h"
#include "catalog/expire_index.h"
#include "maintenance/tiering.h"
#include "proxy_client/settings.h"

typedef struct TableEntry {
    Oid relid;
    NameData name;
} TableEntry;

typedef struct DatabasePass {
    bool is_offloaded; /* which tables this pass maintains */
    YzDatabaseSummary summary;
    List *tables;            /* of TableEntry */
    const TableEntry *table; /* the one being maintained */
    bool has_more_work;
} DatabasePass;

static void list_tables(void *argument)
{
    DatabasePass *pass = argument;

    if (!yz_expire_index_exists())
        return;

    ListCell *cell;

    foreach (cell, yz_storages_list_tables()) {
        Oid relid = lfirst_oid(cell);
        const char *name = get_rel_name(relid);
        bool is_offloaded =
            name && yz_options_get_policy(yz_options_get_all(relid)) != YZ_POLICY_LOCAL;

        pass->summary.has_offloaded_tables |= is_offloaded;
        if (!name || is_offloaded != pass->is_offloaded)
            continue;

        MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
        TableEntry *table = palloc(sizeof(TableEntry));

        table->relid = relid;
        namestrcpy(&table->name, name);
        pass->tables = lappend(pass->tables, table);
        MemoryContextSwitchTo(caller);
    }
    pass->summary.has_tiering_policies = yz_tiering_list_parents() != NIL;
}

/*
 * After the store has timed out for one table, the others skip the steps that use it, until a
 * heartbeat succeeds and clears YZ_HEALTH_STORE_FAILING.
 */
static void maintain_table(void *argument)
{
    DatabasePass *pass = argument;
    YzHealthKey store_failing = {YZ_HEALTH_STORE_FAILING};
    TimestampTz start_time = GetCurrentTimestamp();
    YzMaintenanceResult result = yz_table_maintain(
        pass->table->relid, pass->is_offloaded && !yz_health_is_reported(store_failing));
    const ErrorData *error = result.store_error;

    pass->has_more_work |= result.has_more_work;
    if (!error && !result.skipped_upload)
        return;

    const char *cause = !error          ? "the object store is failing"
                        : error->detail ? psprintf("%s: %s", error->message, error->detail)
                                        : error->message;
    char *detail =
        psprintf("could not move table \"%s\" to the store: %s", NameStr(pass->table->name), cause);

    yz_health_report((YzHealthKey){YZ_HEALTH_UPLOAD_FAILING, MyDatabaseId, pass->table->relid},
                     detail);
    if (error)
        ereport(LOG, errmsg_internal("%s", detail));
    if (error && error->sqlerrcode == ERRCODE_IO_ERROR &&
        yz_has_time_elapsed(start_time, yz_retry_timeout_ms))
        yz_health_report(store_failing, cause);
}

static void update_expire_index(void *)
{
    if (yz_expire_index_exists())
        yz_expire_index_update_lsns();
}

YzDatabaseSummary yz_maintain_database(bool is_offloaded)
{
    YzHealthKey condition = {
        !is_offloaded ? YZ_HEALTH_MAINTENANCE_FAILING : YZ_HEALTH_UPLOAD_FAILING, MyDatabaseId};
    TimestampTz start_time = GetCurrentTimestamp();
    DatabasePass pass = {is_offloaded};
    bool is_successful =
        yz_job_run_step("list append-optimized tables", condition, list_tables, &pass);
    ListCell *cell;

    Assert(OidIsValid(MyDatabaseId));
    foreach (cell, pass.tables) {
        pass.table = lfirst(cell);
        is_successful &= yz_job_run_step(
            psprintf("maintain table \"%s\"", NameStr(pass.table->name)),
            (YzHealthKey){condition.kind, MyDatabaseId, pass.table->relid}, maintain_table, &pass);
    }
    is_successful &=
        yz_job_run_step("update the expire index", condition, update_expire_index, nullptr);
    yz_health_clear_older(condition.kind, MyDatabaseId, start_time);
    if (is_successful && !pass.summary.has_offloaded_tables)
        yz_health_clear_older(YZ_HEALTH_UPLOAD_FAILING, MyDatabaseId, start_time);
    pass.summary.is_complete = is_successful && !pass.has_more_work;
    return pass.summary;
}
