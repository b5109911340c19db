#include "bgworker/worker.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

/* These override the settings of a database or role. One that the server lacks is skipped. */
static const struct {
    const char *name;
    const char *value;
} worker_settings[] = {
    {"default_transaction_isolation", "read committed"},
    {"default_transaction_read_only", "off"},
    {"exit_on_error", "off"},
    {"lock_timeout", "10s"},
    {"search_path", "pg_catalog, pg_temp"},
    {"transaction_timeout", "0"},
    {"zero_damaged_pages", "off"},
};

List *yz_list_databases(void)
{
    List *databases = NIL;
    HeapTuple tuple;

    Assert(IsTransactionState());
    InvalidateCatalogSnapshot();

    Relation rel = table_open(DatabaseRelationId, AccessShareLock);
    TableScanDesc scan = table_beginscan_catalog(rel, 0, nullptr);
    while ((tuple = heap_getnext(scan, ForwardScanDirection)) != nullptr) {
        Form_pg_database row = (Form_pg_database)GETSTRUCT(tuple);

        /*
         * An interrupted DROP DATABASE leaves an invalid database, which cannot be used or copied.
         */
        if (database_is_invalid_form(row))
            continue;

        YzDatabase *database = palloc(sizeof(YzDatabase));
        *database = (YzDatabase){row->oid, HeapTupleHeaderGetRawXmin(tuple->t_data),
                                 row->datallowconn, row->datistemplate, row->datname};
        databases = lappend(databases, database);
    }
    table_endscan(scan);
    table_close(rel, AccessShareLock);
    InvalidateCatalogSnapshot();
    return databases;
}

BackgroundWorker yz_worker_make_definition(const char *worker_type, const char *function_name,
                                           Datum argument)
{
    BackgroundWorker worker = {
        .bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
        .bgw_start_time = BgWorkerStart_ConsistentState,
        .bgw_restart_time = BGW_NEVER_RESTART,
        .bgw_library_name = "yezzey",
        .bgw_main_arg = argument,
    };

    Assert(strlen(worker_type) < BGW_MAXLEN && strlen(function_name) < BGW_MAXLEN);
    strlcpy(worker.bgw_name, worker_type, sizeof(worker.bgw_name));
    strlcpy(worker.bgw_type, worker_type, sizeof(worker.bgw_type));
    strlcpy(worker.bgw_function_name, function_name, sizeof(worker.bgw_function_name));
    return worker;
}

BackgroundWorkerHandle *yz_worker_start(const char *worker_type, const char *function_name,
                                        Datum argument)
{
    BackgroundWorker worker = yz_worker_make_definition(worker_type, function_name, argument);
    BackgroundWorkerHandle *handle;

    worker.bgw_notify_pid = MyProcPid;

    MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
    bool is_registered = RegisterDynamicBackgroundWorker(&worker, &handle);
    MemoryContextSwitchTo(caller);
    return is_registered ? handle : nullptr;
}

void yz_worker_connect(Oid database)
{
    Assert(MyBgworkerEntry != nullptr);
    pqsignal(SIGTERM, die);
    pqsignal(SIGHUP, SignalHandlerForConfigReload);
    BackgroundWorkerUnblockSignals();

    for (size_t i = 0; i < lengthof(worker_settings); i++)
        if (GetConfigOption(worker_settings[i].name, true, false))
            SetConfigOption(worker_settings[i].name, worker_settings[i].value, PGC_SUSET,
                            PGC_S_OVERRIDE);
    BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, BGWORKER_BYPASS_ALLOWCONN);
}

ErrorData *yz_try_in_transaction(void (*work)(void *argument), void *argument)
{
    Assert(!IsTransactionState());

    MemoryContext caller = CurrentMemoryContext;
    ErrorData *volatile error = nullptr;

    if (ConfigReloadPending) {
        ConfigReloadPending = false;
        ProcessConfigFile(PGC_SIGHUP);
    }
    SetCurrentStatementStartTimestamp();
    pgstat_report_activity(STATE_RUNNING, nullptr);
    PG_TRY();
    {
        StartTransactionCommand();
        if (OidIsValid(MyDatabaseId))
            PushActiveSnapshot(GetTransactionSnapshot());
        work(argument);
        while (ActiveSnapshotSet())
            PopActiveSnapshot();
        CommitTransactionCommand();
    }
    PG_CATCH();
    {
        HOLD_INTERRUPTS();
        MemoryContextSwitchTo(caller);
        error = CopyErrorData();
        FlushErrorState();
        AbortOutOfAnyTransaction();
        RESUME_INTERRUPTS();
    }
    PG_END_TRY();
    MemoryContextSwitchTo(caller);
    pgstat_report_activity(STATE_IDLE, nullptr);
    return error;
}

void yz_worker_log_failure(const char *action, const ErrorData *error)
{
    ereport(error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ? DEBUG1 : LOG,
            errcode(error->sqlerrcode), errmsg("could not %s: %s", action, error->message),
            error->detail ? errdetail_internal("%s", error->detail) : 0,
            error->hint ? errhint("%s", error->hint) : 0);
}

void yz_worker_run_and_log_failure(const char *action, void (*work)(void *argument), void *argument)
{
    ErrorData *error = yz_try_in_transaction(work, argument);

    if (error)
        yz_worker_log_failure(action, error);
}
