/*
 * The scan node for append-optimized tables: its life cycle, EvalPlanQual, parallel state and
 * EXPLAIN output. scan_batch.c produces its batches.
 *
 * In a parallel scan, the readers of all processes claim work through one YzSharedScan in dynamic
 * shared memory. At shutdown each worker adds its counters to the shared ones, and the leader adds
 * those to its own.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/tableam.h"
#include "base/compat.h"
#include "exec/nodes/plan_fields.h"
#include "exec/nodes/scan_state.h"
#include "executor/executor.h"
#include "pgstat.h"
#include "utils/rel.h"

#include YZ_EXPLAIN_H

Bitmapset *yz_scan_node_get_attributes(const YzNodeState *node, List *expressions)
{
    Bitmapset *columns = yz_node_get_columns(node, expressions);
    Bitmapset *attributes = nullptr;

    for (int column_index = -1; (column_index = bms_next_member(columns, column_index)) >= 0;)
        attributes = bms_add_member(attributes, column_index + 1);
    return attributes;
}

List *yz_scan_node_get_quals(const YzNodeState *node)
{
    return list_concat_copy(yz_node_get_plan(node)->custom_exprs, node->state.ss.ps.plan->qual);
}

/* EvalPlanQual supplies its row in a slot of the table's own type, and must test every qual. */
static void prepare_recheck(YzNodeState *node)
{
    PlanState *state = &node->state.ss.ps;

    state->scanopsfixed = false;
    state->qual = ExecInitQual(yz_scan_node_get_quals(node), state);
    ExecAssignScanProjectionInfo(&node->state.ss);
}

/* WHERE CURRENT OF reads the TID from the scan slot, even if the row is stored in another slot. */
static void set_row_tid(YzNodeState *node, uint32 row_index)
{
    YzScanNodeState *scan = (YzScanNodeState *)node;
    TupleTableSlot *slot = node->state.ss.ss_ScanTupleSlot;
    const uint32 *selection = yz_batch_get_selection_within(node->batch, scan->slice);

    slot->tts_tid = yz_reader_get_tid(
        scan->reader,
        scan->slice_start + (selection != nullptr ? selection[row_index] : row_index));
    slot->tts_tableOid = RelationGetRelid(node->state.ss.ss_currentRelation);
    slot->tts_flags &= ~TTS_FLAG_EMPTY;
}

static void begin_scan(YzNodeState *node)
{
    YzScanNodeState *scan = (YzScanNodeState *)node;
    PlanState *state = &node->state.ss.ps;
    List *quals = yz_scan_node_get_quals(node);

    scan->arena = yz_arena_create();
    scan->early_attributes =
        yz_scan_node_get_attributes(node, list_make2(quals, state->plan->targetlist));
    scan->pruner = yz_pruner_create(quals, node->expr_context);
    scan->always_true = palloc0(sizeof(bool) * list_length(quals));
    scan->can_scan_backward = (state->state->es_top_eflags & EXEC_FLAG_BACKWARD) != 0;
    if (boolVal(list_nth(yz_node_get_plan(node)->custom_private, YZ_SCAN_NEEDS_TID)))
        node->set_row_tid = set_row_tid;
    yz_scan_node_link_siblings(scan);
    if (state->state->es_epq_active != nullptr)
        prepare_recheck(node);
}

static YzBatch *fetch_next_batch(YzNodeState *node)
{
    YzScanNodeState *scan = (YzScanNodeState *)node;

    if (scan->is_finished)
        return nullptr;
    if (!scan->is_started) {
        yz_scan_node_open_reader(scan);
        if (scan->next_sibling != scan)
            yz_scan_node_prefetch_siblings(scan);
        scan->is_started = true;
        pgstat_count_heap_scan(node->state.ss.ss_currentRelation);
    }

    YzBatch *filtered = yz_scan_node_read_batch(scan, node->state.ss.ps.state->es_direction);

    /* Free memory now: a query over many partitions must not keep a batch for each. */
    if (filtered == nullptr && !scan->can_scan_backward) {
        scan->is_finished = true;
        if (!node->was_rescanned)
            yz_scan_node_close_reader(scan);
        if (!node->was_rescanned || scan->next_sibling != scan)
            yz_arena_release(scan->arena);
        if (node->slice_arena != nullptr && scan->next_sibling != scan)
            yz_arena_release(node->slice_arena);
    }
    return filtered;
}

static bool accept_rechecked_row(ScanState *, TupleTableSlot *)
{
    return true;
}

static TupleTableSlot *recheck_scan(ScanState *scan)
{
    EState *estate = scan->ps.state;

    /*
     * EvalPlanQual refetches the row of a table that is joined but not locked into the scan slot.
     */
    if (estate->es_epq_active->relsubs_rowmark[((Scan *)scan->ps.plan)->scanrelid - 1] != nullptr &&
        TTS_IS_VIRTUAL(scan->ss_ScanTupleSlot)) {
        MemoryContext old_context = MemoryContextSwitchTo(estate->es_query_cxt);

        scan->ss_ScanTupleSlot =
            table_slot_create(scan->ss_currentRelation, &estate->es_tupleTable);
        MemoryContextSwitchTo(old_context);
    }
    return ExecScan(scan, yz_node_next_row, accept_rechecked_row);
}

static TupleTableSlot *execute_scan(CustomScanState *state)
{
    return state->ss.ps.state->es_epq_active != nullptr ? recheck_scan(&state->ss)
                                                        : yz_node_execute(state);
}

static void rescan_scan(YzNodeState *node)
{
    YzScanNodeState *scan = (YzScanNodeState *)node;

    scan->is_finished = false;
    scan->is_started = false;
    scan->prefetched_bytes = 0;
    scan->reader_batch = nullptr;
    yz_pruner_reset(scan->pruner);
    if (scan->reader != nullptr)
        yz_reader_restart(scan->reader);
    ExecScanReScan(&node->state.ss);
}

static void end_scan(YzNodeState *node)
{
    yz_scan_node_close_reader((YzScanNodeState *)node);
}

static Size estimate_dsm(CustomScanState *, ParallelContext *)
{
    return sizeof(YzParallelScanState);
}

static void attach_dsm(CustomScanState *state, shm_toc *, void *shared)
{
    yz_scan_node_close_reader((YzScanNodeState *)state);
    ((YzScanNodeState *)state)->shared = shared;
}

static void reinitialize_dsm(CustomScanState *, ParallelContext *, void *shared)
{
    yz_shared_scan_reset(&((YzParallelScanState *)shared)->scan);
}

static void initialize_dsm(CustomScanState *state, ParallelContext *context, void *shared)
{
    for (int i = 0; i < YZ_SCAN_COUNTER_COUNT; i++)
        pg_atomic_init_u64(&((YzParallelScanState *)shared)->counters[i], 0);
    reinitialize_dsm(state, context, shared);
    attach_dsm(state, nullptr, shared);
}

/* Called before the dynamic shared memory segment is detached. */
static void detach_dsm(CustomScanState *state)
{
    YzScanNodeState *scan = (YzScanNodeState *)state;

    if (scan->shared == nullptr)
        return;
    scan->node.batch = nullptr;
    scan->is_finished = true;
    yz_scan_node_close_reader(scan);
    for (int i = 0; i < YZ_SCAN_COUNTER_COUNT; i++) {
        if (IsParallelWorker())
            pg_atomic_fetch_add_u64(&scan->shared->counters[i], scan->counters[i]);
        else
            scan->counters[i] += (int64)pg_atomic_read_u64(&scan->shared->counters[i]);
    }
    scan->shared = nullptr;
}

static void explain_count(const char *label, const char *unit, int64 count, ExplainState *explain)
{
    if (count > 0 || explain->format != EXPLAIN_FORMAT_TEXT)
        ExplainPropertyInteger(label, unit, count, explain);
}

static void explain_scan(YzNodeState *node, List *, ExplainState *explain)
{
    YzScanNodeState *scan = (YzScanNodeState *)node;
    int64 counters[YZ_SCAN_COUNTER_COUNT];

    if (!explain->analyze)
        return;
    memcpy(counters, scan->counters, sizeof(counters));
    if (scan->reader != nullptr)
        yz_scan_node_add_counters(scan->reader, counters);
    explain_count("Blocks Read", nullptr, counters[YZ_COUNT_BLOCKS_READ], explain);
    explain_count("Blocks Skipped", nullptr, counters[YZ_COUNT_BLOCKS_SKIPPED], explain);
    explain_count("Blocks Answered by Directory", nullptr, counters[YZ_COUNT_BLOCKS_FROM_STATS],
                  explain);
    explain_count("Delta Rows", nullptr, counters[YZ_COUNT_DELTA_ROWS], explain);
    explain_count("Store Requests", nullptr, counters[YZ_COUNT_STORE_REQUESTS], explain);
    explain_count("Store Bytes", nullptr, counters[YZ_COUNT_STORE_BYTES], explain);
    explain_count("Cache Bytes", nullptr, counters[YZ_COUNT_CACHE_BYTES], explain);
    if (explain->timing &&
        (counters[YZ_COUNT_STORE_WAIT_US] > 0 || explain->format != EXPLAIN_FORMAT_TEXT))
        ExplainPropertyFloat("Store Wait Time", "ms",
                             (double)counters[YZ_COUNT_STORE_WAIT_US] / 1000, 3, explain);
}

static List *trace_scan_column(YzNodeState *node, int column_index)
{
    YzScanColumnRef *column_ref = palloc(sizeof(YzScanColumnRef));

    *column_ref = (YzScanColumnRef){node, (AttrNumber)(column_index + 1)};
    return list_make1(column_ref);
}

static const CustomExecMethods scan_exec_methods = {.CustomName = "YezzeyScan",
                                                    .BeginCustomScan = yz_node_begin,
                                                    .ExecCustomScan = execute_scan,
                                                    .EndCustomScan = yz_node_end,
                                                    .ReScanCustomScan = yz_node_rescan,
                                                    .EstimateDSMCustomScan = estimate_dsm,
                                                    .InitializeDSMCustomScan = initialize_dsm,
                                                    .ReInitializeDSMCustomScan = reinitialize_dsm,
                                                    .InitializeWorkerCustomScan = attach_dsm,
                                                    .ShutdownCustomScan = detach_dsm,
                                                    .ExplainCustomScan = yz_node_explain};

const YzNodeMethods yz_scan_methods = {.plan_methods = {"YezzeyScan", yz_node_create},
                                       .exec_methods = &scan_exec_methods,
                                       .state_size = sizeof(YzScanNodeState),
                                       .begin = begin_scan,
                                       .next_batch = fetch_next_batch,
                                       .rescan = rescan_scan,
                                       .end = end_scan,
                                       .explain = explain_scan,
                                       .trace_column = trace_scan_column};
