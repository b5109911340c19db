/*
 * Each shared hook is installed once, and calls the modules in the order in which they are listed
 * here. A hook that only one module uses is installed by that module.
 */
#include "api/hooks.h"

#include "executor/executor.h"

#include "am/tableam/hooks.h"
#include "api/ddl/file_swaps.h"
#include "api/ddl/hooks.h"
#include "base/attributes.h"
#include "base/compat.h"
#include "bgworker/progress.h"
#include "catalog/commit_lsn.h"
#include "catalog/index_check.h"
#include "catalog/snapshot_age.h"
#include "exec/nodes/node.h"
#include "gc/ddl_tracker.h"
#include "maintenance/locks.h"
#include "ownership/backup_tracker.h"
#include "proxy_client/client.h"
#include "smgr/remote/upload.h"

static ProcessUtility_hook_type next_utility_hook;
static ExecutorRun_hook_type next_executor_run_hook;
static object_access_hook_type next_object_access_hook;

/*
 * The access method flushes its write buffers before a commit, so it precedes the modules that
 * record what a transaction has written. It precedes the remote driver at an abort too.
 */
YZ_HOT_PATH static void dispatch_xact_event(XactEvent event, void *)
{
    yz_lock_conflict_on_xact_event(event);
    yz_index_check_on_xact_event(event);
    yz_ddl_tracker_on_xact_event(event);
    yz_commit_lsn_on_xact_event(event);
    yz_progress_on_xact_event(event);
    yz_am_on_xact_event(event);
    yz_file_swaps_on_xact_event(event);
    yz_remote_on_xact_event(event);
    yz_snapshot_age_on_xact_event(event);
}

static void dispatch_subxact_event(SubXactEvent event, SubTransactionId subtransaction,
                                   SubTransactionId, void *)
{
    yz_progress_on_subxact_event(event, subtransaction);
    yz_am_on_subxact_event(event, subtransaction);
    yz_remote_on_subxact_event(event, subtransaction);
}

YZ_HOT_PATH static void dispatch_object_access(ObjectAccessType access, Oid class_id, Oid object_id,
                                               int sub_id, void *argument)
{
    if (next_object_access_hook)
        next_object_access_hook(access, class_id, object_id, sub_id, argument);

    /* The most frequent event, which only one module needs. */
    if (access == OAT_FUNCTION_EXECUTE) {
        yz_backup_tracker_on_function_call(object_id);
        return;
    }
    yz_ddl_on_object_access(access, class_id, object_id, sub_id);
    yz_am_on_object_access(access, class_id, object_id, sub_id);
    yz_ddl_tracker_on_object_access(access, class_id, object_id, sub_id);
}

YZ_HOT_PATH static void dispatch_utility(PlannedStmt *statement, const char *query_text,
                                         bool read_only_tree, ProcessUtilityContext context,
                                         ParamListInfo parameters, QueryEnvironment *environment,
                                         DestReceiver *destination, QueryCompletion *completion)
{
    CommandId first_cid = GetCurrentCommandId(false);
    bool is_transaction_control = IsA(statement->utilityStmt, TransactionStmt);

    yz_ddl_process_utility(next_utility_hook, statement, query_text, read_only_tree, context,
                           parameters, environment, destination, completion);
    if (!is_transaction_control && IsTransactionState())
        yz_am_finish_writes(first_cid);
}

/*
 * Records the innermost running query, because the executor passes no such context to the callbacks
 * of a table or a node.
 */
YZ_HOT_PATH static void dispatch_executor_run(YZ_EXECUTOR_RUN_PARAMETERS)
{
    MemoryContext outer_query_context = yz_proxy_set_running_query(query->estate->es_query_cxt);
    const EState *outer_bounded_run = yz_bounded_run;

    yz_bounded_run = count > 0 ? query->estate : nullptr;
    PG_TRY();
    {
        next_executor_run_hook(YZ_EXECUTOR_RUN_ARGUMENTS);
    }
    PG_FINALLY();
    {
        yz_bounded_run = outer_bounded_run;
        yz_proxy_set_running_query(outer_query_context);
    }
    PG_END_TRY();
}

void yz_install_dispatch_hooks(void)
{
    RegisterXactCallback(dispatch_xact_event, nullptr);
    RegisterSubXactCallback(dispatch_subxact_event, nullptr);
    next_object_access_hook = object_access_hook;
    object_access_hook = dispatch_object_access;
    next_utility_hook = ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
    ProcessUtility_hook = dispatch_utility;
    next_executor_run_hook = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
    ExecutorRun_hook = dispatch_executor_run;
}
