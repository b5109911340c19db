/*
 * Before a query starts, the write buffers that it must see are flushed, and its scan slots are
 * told which columns the plan uses. When a writing statement finishes, and again before commit,
 * buffers are flushed and uploads are awaited, so that no committed catalog row refers to missing
 * bytes.
 */
#include "am/tableam/hooks.h"

#include "access/relation.h"
#include "access/tableam.h"
#include "catalog/objectaccess.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "am/base/analyze_prefetch.h"
#include "am/base/metapage.h"
#include "am/base/relation_kind.h"
#include "am/base/settings.h"
#include "am/base/write_counter.h"
#include "am/mvcc/row_lock.h"
#include "am/mvcc/visibility_cache.h"
#include "am/read/slot.h"
#include "am/tableam/fetch.h"
#include "am/tableam/storage.h"
#include "am/write/spill_buffer.h"
#include "am/write/write_buffer.h"
#include "base/attributes.h"
#include "base/compat.h"
#include "base/fault_injection.h"
#include "smgr/segment_file.h"

static ExecutorStart_hook_type next_executor_start;
static ExecutorFinish_hook_type next_executor_finish;

YZ_HOT_PATH void yz_am_finish_writes(CommandId cid)
{
    if (!yz_am_was_used)
        return;
    if (yz_write_buffers_exist()) {
        Snapshot xmin_snapshot = yz_get_latest_snapshot();

        yz_write_buffers_flush_since(cid);
        UnregisterSnapshot(xmin_snapshot);
    }
    yz_spill_buffers_release_file(false);
    yz_smgr_sync();
}

/*
 * Flushes before the scans start, because `query` may outlive the current subtransaction or run its
 * scans in parallel workers.
 */
static void flush_for_query(const QueryDesc *query)
{
    ListCell *cell;

    if (query->plannedstmt->parallelModeNeeded) {
        yz_am_finish_writes(FirstCommandId);
        return;
    }
    foreach (cell, query->plannedstmt->rtable) {
        const RangeTblEntry *entry = lfirst(cell);

        if (entry->rtekind == RTE_RELATION && query->snapshot)
            yz_write_buffers_flush_table(entry->relid, query->snapshot->curcid);
    }
}

/* Returns the expressions that `plan` evaluates on its rows besides its quals and target list. */
static List *get_recheck_expressions(const Plan *plan)
{
    if (IsA(plan, IndexScan))
        return list_make2(((const IndexScan *)plan)->indexqualorig,
                          ((const IndexScan *)plan)->indexorderbyorig);
    return IsA(plan, BitmapHeapScan) ? ((const BitmapHeapScan *)plan)->bitmapqualorig : NIL;
}

static void prepare_scan(ScanState *scan)
{
    const Plan *plan = scan->ps.plan;

    if (scan->ss_ScanTupleSlot->tts_ops != &yz_slot_ops)
        return;

    /* The executor would prefetch logical pages, which the file does not have. */
    if (IsA(scan, BitmapHeapScanState))
        yz_stop_bitmap_prefetch((BitmapHeapScanState *)scan);
    if (scan->ps.ps_ProjInfo != nullptr)
        yz_slot_set_required_columns(
            scan->ss_ScanTupleSlot,
            yz_get_used_columns(
                (Node *)list_make3(plan->targetlist, plan->qual, get_recheck_expressions(plan)),
                ((const Scan *)plan)->scanrelid));
}

static bool prepare_node(PlanState *node, void *context)
{
    switch (nodeTag(node)) {
    case T_SeqScanState:
    case T_SampleScanState:
    case T_IndexScanState:
    case T_BitmapHeapScanState:
    case T_TidScanState:
    case T_TidRangeScanState:
        prepare_scan((ScanState *)node);
        break;
    case T_ModifyTableState:
        if (((ModifyTable *)node->plan)->onConflictAction != ONCONFLICT_NONE)
            yz_mark_upsert_running();
        if (outerPlan(node->plan)->plan_rows >= yz_delta_threshold)
            yz_write_buffers_expect_bulk(node->state->es_output_cid);
        break;
    default:
        break;
    }
    return planstate_tree_walker(node, prepare_node, context);
}

/* Any partitioned table counts, because tuple routing opens its partitions later. */
static bool may_use_ao_tables(const EState *estate)
{
    for (Index i = 0; i < estate->es_range_table_size; i++) {
        Relation rel = estate->es_relations[i];

        if (rel && ((yz_am_was_used && yz_is_ao_relation(rel)) ||
                    rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE))
            return true;
    }
    return false;
}

YZ_HOT_PATH static void start_executor(QueryDesc *query, int flags)
{
    if (yz_am_was_used && (yz_write_buffers_exist() || query->plannedstmt->parallelModeNeeded))
        flush_for_query(query);
    (next_executor_start ? next_executor_start : standard_ExecutorStart)(query, flags);

    if (may_use_ao_tables(query->estate)) {
        MemoryContext old_context = MemoryContextSwitchTo(query->estate->es_query_cxt);

        prepare_node(query->planstate, nullptr);
        MemoryContextSwitchTo(old_context);
    }
}

YZ_HOT_PATH static void finish_executor(QueryDesc *query)
{
    (next_executor_finish ? next_executor_finish : standard_ExecutorFinish)(query);
    if (query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE)
        yz_am_finish_writes(query->estate->es_output_cid);
}

YZ_HOT_PATH void yz_am_on_object_access(ObjectAccessType access, Oid class_id, Oid object_id,
                                        int column)
{
    if (access != OAT_DROP || class_id != RelationRelationId || column != 0 ||
        get_rel_relam(object_id) < FirstNormalObjectId)
        return;

    Relation rel = relation_open(object_id, NoLock);

    if (yz_is_ao_relation(rel))
        yz_drop_table_storage(rel);
    relation_close(rel, NoLock);
}

static void reset_transaction_state(void)
{
    yz_write_buffers_end_transaction();
    yz_visibility_cache_reset();
    yz_row_lock_reset();
    yz_storage_untrack_former_files(TopSubTransactionId);
    yz_block_cache_end_transaction();
    yz_restore_prefetching();
    yz_write_counter_end_transaction();
}

YZ_HOT_PATH void yz_am_on_xact_event(XactEvent event)
{
    if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE) {
        if (yz_am_was_used && TransactionIdIsValid(GetTopTransactionIdIfAny()))
            yz_inject_fault("before-commit-sync");
        yz_am_finish_writes(FirstCommandId);
    } else if (event != XACT_EVENT_PARALLEL_PRE_COMMIT && yz_am_was_used) {
        reset_transaction_state();
    }
}

void yz_am_on_subxact_event(SubXactEvent event, SubTransactionId subxact_id)
{
    if (event != SUBXACT_EVENT_COMMIT_SUB && event != SUBXACT_EVENT_ABORT_SUB)
        return;
    if (event == SUBXACT_EVENT_ABORT_SUB)
        yz_storage_untrack_former_files(subxact_id);
    yz_write_buffers_end_subtransaction(event == SUBXACT_EVENT_COMMIT_SUB);
    yz_visibility_cache_reset();
}

void yz_am_install_executor_hooks(void)
{
    next_executor_start = ExecutorStart_hook;
    ExecutorStart_hook = start_executor;
    next_executor_finish = ExecutorFinish_hook;
    ExecutorFinish_hook = finish_executor;
}
