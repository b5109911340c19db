/*
 * The life cycle, quals and output of every batch node. A node has two output modes:
 *
 * - If the parent is a batch node, each call evaluates the target list on a batch and delivers it
 *   (see batch_input.c).
 * - Otherwise each call returns one row. The needed columns are converted to Datums SLICE_ROWS rows
 *   at a time, and then pass through PostgreSQL's qual and projection.
 */
#include "postgres.h"

#include "base/compat.h"
#include "exec/nodes/batch_input.h"
#include "exec/nodes/plan_fields.h"
#include "executor/executor.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "utils/ruleutils.h"

#include YZ_EXPLAIN_H

static constexpr int SLICE_ROWS = 512;

static_assert(offsetof(YzNodeMethods, plan_methods) == 0);

const CustomExecMethods yz_node_exec_methods = {.CustomName = "Yezzey",
                                                .BeginCustomScan = yz_node_begin,
                                                .ExecCustomScan = yz_node_execute,
                                                .EndCustomScan = yz_node_end,
                                                .ReScanCustomScan = yz_node_rescan,
                                                .ExplainCustomScan = yz_node_explain};

const EState *yz_bounded_run;

const YzNodeMethods *yz_plan_get_methods(const Plan *plan)
{
    const CustomScanMethods *methods =
        IsA(plan, CustomScan) ? ((const CustomScan *)plan)->methods : nullptr;

    return methods != nullptr && methods->CreateCustomScanState == yz_node_create
               ? (const YzNodeMethods *)methods
               : nullptr;
}

bool yz_plan_returns_batches(const Plan *plan)
{
    return yz_plan_get_methods(plan) != nullptr && yz_expr_is_batchable((Node *)plan->targetlist);
}

Node *yz_node_create(CustomScan *plan)
{
    const YzNodeMethods *methods = yz_plan_get_methods(&plan->scan.plan);

    Assert(methods != nullptr && methods->state_size >= sizeof(YzNodeState));

    YzNodeState *node = palloc0(methods->state_size);

    NodeSetTag(node, T_CustomScanState);
    node->state.methods = methods->exec_methods;
    node->methods = methods;
    return (Node *)node;
}

static bool has_whole_row_var(Node *node, void *context)
{
    if (node != nullptr && IsA(node, Var))
        return ((Var *)node)->varattno == InvalidAttrNumber;
    return expression_tree_walker(node, has_whole_row_var, context);
}

Bitmapset *yz_node_get_columns(const YzNodeState *node, List *expressions)
{
    TupleDesc descriptor = node->state.ss.ss_ScanTupleSlot->tts_tupleDescriptor;
    Bitmapset *columns = yz_expr_get_columns((Node *)expressions, nullptr);

    if (has_whole_row_var((Node *)expressions, nullptr)) {
        for (int i = 0; i < descriptor->natts; i++) {
            if (!TupleDescAttr(descriptor, i)->attisdropped)
                columns = bms_add_member(columns, i);
        }
    }
    return columns;
}

YzAggHashTable *yz_node_create_agg_hash_table(const YzNodeState *node, int first_column)
{
    const CustomScan *plan = yz_node_get_plan(node);
    YzAggHashTableOptions options = {
        .keys = list_nth(plan->custom_private, YZ_GROUPING_KEYS),
        .operators = list_nth(plan->custom_private, YZ_GROUPING_OPERATORS),
        .collations = list_nth(plan->custom_private, YZ_GROUPING_COLLATIONS),
        .aggregates = list_copy_tail(get_tlist_exprs(plan->custom_scan_tlist, true), first_column)};

    return yz_agg_hash_table_create(&options, node->expr_context);
}

static void add_row_column(YzNodeState *node, int column_index, int slot_index)
{
    node->row_column_map[node->row_column_count] = column_index;
    node->row_columns[node->row_column_count++].slot_index = slot_index;
}

/* Returns whether the batch quals could raise an error for a row that is never fetched. */
static bool should_speculate(const YzNodeState *node)
{
    const CustomScan *plan = yz_node_get_plan(node);

    if (node->consumer != nullptr || !yz_expr_can_fail((Node *)plan->custom_exprs))
        return false;

    YzFetchMode fetch_mode = intVal(llast(plan->custom_private));

    return fetch_mode == YZ_FETCH_PARTIAL ||
           (fetch_mode == YZ_FETCH_CALLER_LIMIT && yz_bounded_run == node->state.ss.ps.state);
}

/* If the target list has only column references, rows are stored directly in the result slot. */
static void init_row_output(YzNodeState *node)
{
    Assert(node->slot == nullptr);

    PlanState *state = &node->state.ss.ps;
    List *target_list = node->consumer == nullptr ? state->plan->targetlist : NIL;
    TupleTableSlot *scan_slot = node->state.ss.ss_ScanTupleSlot;
    int max_column_count = Max(list_length(target_list), scan_slot->tts_tupleDescriptor->natts);
    List *quals = state->plan->qual;
    ListCell *cell;

    if (should_speculate(node))
        node->fallback_qual = ExecInitQual(yz_node_get_plan(node)->custom_exprs, nullptr);
    if (node->fallback_qual != nullptr || state->state->es_epq_active != nullptr)
        quals = list_concat_copy(quals, yz_node_get_plan(node)->custom_exprs);

    bool is_direct =
        state->ps_ProjInfo != nullptr && quals == NIL && state->state->es_epq_active == nullptr;

    foreach (cell, target_list)
        is_direct &= yz_expr_get_plain_column(lfirst_node(TargetEntry, cell)->expr) >= 0;
    node->slice_arena = yz_arena_create();
    node->row_column_map = palloc(sizeof(int) * max_column_count);
    node->row_columns = palloc(sizeof(YzRowColumn) * max_column_count);
    node->should_project = state->ps_ProjInfo != nullptr && !is_direct;
    node->slot = is_direct ? state->ps_ResultTupleSlot : scan_slot;
    ExecStoreAllNullTuple(scan_slot);

    if (is_direct) {
        foreach (cell, target_list)
            add_row_column(node, yz_expr_get_plain_column(lfirst_node(TargetEntry, cell)->expr),
                           foreach_current_index(cell));
        return;
    }

    Bitmapset *needed_columns = yz_node_get_columns(node, list_make2(target_list, quals));

    for (int column_index = -1;
         (column_index = bms_next_member(needed_columns, column_index)) >= 0;)
        add_row_column(node, column_index, column_index);
}

static YzBatchInput *begin_child(PlanState **child, Plan *plan, EState *estate, int flags)
{
    *child = ExecInitNode(plan, estate, flags & ~(EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK));
    return *child != nullptr ? yz_batch_input_create(*child) : nullptr;
}

void yz_node_begin(CustomScanState *state, EState *estate, int flags)
{
    YzNodeState *node = (YzNodeState *)state;
    Plan *plan = state->ss.ps.plan;

    node->expr_context = CreateExprContext(estate);
    node->batch_quals =
        yz_expr_compile_list(yz_node_get_plan(node)->custom_exprs, node->expr_context);
    node->outer = begin_child(&outerPlanState(state), outerPlan(plan), estate, flags);
    node->inner = begin_child(&innerPlanState(state), innerPlan(plan), estate, flags);
    node->methods->begin(node);
}

YzBatch *yz_node_filter(YzNodeState *node, YzBatch *batch, const uint8 *row_mask,
                        const bool *always_true)
{
    NodeInstrumentation *instrument = node->state.ss.ps.instrument;
    const uint8 *input_mask = row_mask;
    ListCell *cell;

    if (batch == nullptr)
        return nullptr;
    node->is_unfiltered = false;
    foreach (cell, node->batch_quals) {
        if (node->is_unfiltered ||
            (always_true != nullptr && always_true[foreach_current_index(cell)]))
            continue;
        if (node->fallback_qual != nullptr)
            node->is_unfiltered = !yz_expr_try_evaluate_mask(lfirst(cell), batch, &row_mask);
        else
            row_mask = yz_expr_evaluate_mask(lfirst(cell), batch, row_mask);
    }

    YzBatch *filtered = row_mask != nullptr ? yz_batch_filter(batch, row_mask) : batch;

    if (instrument != nullptr)
        instrument->nfiltered2 +=
            (input_mask != nullptr ? yz_mask_count(input_mask, batch->row_count)
                                   : batch->row_count) -
            (filtered != nullptr ? filtered->row_count : 0);
    return filtered;
}

/* Converts the slice of `node->batch` that contains the current row to Datums. */
static void form_slice(YzNodeState *node)
{
    Assert(node->row_index < node->batch->row_count);

    YzArena *arena = node->slice_arena;

    yz_arena_reset(arena);
    node->slice_start = node->row_index - (node->row_index % SLICE_ROWS);
    node->slice_row_count = Min(SLICE_ROWS, node->batch->row_count - node->slice_start);
    for (int i = 0; i < node->row_column_count; i++) {
        const YzVector *slice =
            yz_vector_slice(arena, yz_batch_get_column(node->batch, node->row_column_map[i]),
                            node->slice_start, node->slice_row_count);

        node->row_columns[i].values = yz_vector_get_datums(arena, slice);
        node->row_columns[i].nulls = slice->nulls;
    }
}

static inline TupleTableSlot *store_row(YzNodeState *node)
{
    if (unlikely(node->row_index - node->slice_start >= node->slice_row_count))
        form_slice(node);
    yz_store_row(node->slot, node->row_columns, node->row_column_count,
                 node->row_index - node->slice_start);
    if (node->set_row_tid != nullptr)
        node->set_row_tid(node, node->row_index);
    return node->slot;
}

TupleTableSlot *yz_node_next_row(ScanState *state)
{
    YzNodeState *node = (YzNodeState *)state;
    const bool is_backward = ScanDirectionIsBackward(state->ps.state->es_direction);

    if (unlikely(node->slot == nullptr))
        init_row_output(node);

    /* A step back from row 0 wraps around to an index past the last row. */
    node->row_index += is_backward ? -1 : 1;
    if (unlikely(node->batch == nullptr || node->row_index >= node->batch->row_count)) {
        node->batch = node->methods->next_batch(node);
        node->slice_row_count = 0;
        if (node->batch == nullptr)
            return ExecClearTuple(state->ss_ScanTupleSlot);
        node->row_index = is_backward ? node->batch->row_count - 1 : 0;
    }
    return store_row(node);
}

/* Returns the next batch that has rows after the row-by-row quals, or nullptr at the end. */
static YzBatch *fetch_qualified_batch(YzNodeState *node)
{
    PlanState *state = &node->state.ss.ps;
    YzBatch *batch;

    while ((batch = node->methods->next_batch(node)) != nullptr && state->qual != nullptr) {
        uint8 *row_mask = YZ_ARRAY(batch->arena, uint8, batch->row_count);

        if (node->slot == nullptr)
            init_row_output(node);
        node->batch = batch;
        node->slice_row_count = 0;
        for (node->row_index = 0; node->row_index < batch->row_count; node->row_index++) {
            CHECK_FOR_INTERRUPTS();
            state->ps_ExprContext->ecxt_scantuple = store_row(node);
            row_mask[node->row_index] = ExecQualAndReset(state->qual, state->ps_ExprContext);
            InstrCountFiltered1(state, !row_mask[node->row_index]);
        }
        batch = yz_batch_filter(batch, row_mask);
        if (batch != nullptr)
            break;
    }
    return batch;
}

/* Passes the next batch to the consumer, and returns a dummy row, or nullptr at the end. */
static TupleTableSlot *deliver_batch(YzNodeState *node)
{
    Assert(node->consumer->delivered_batch == nullptr);

    PlanState *state = &node->state.ss.ps;
    YzBatch *batch = fetch_qualified_batch(node);
    int computed_index = 0;
    ListCell *cell;

    if (batch == nullptr)
        return nullptr;

    YzBatch *output = yz_batch_remap(batch, node->output_column_map, node->consumer->column_count);

    for (int i = 0; i < output->column_count; i++) {
        if (node->output_column_map[i] < 0)
            output->columns[i] =
                yz_expr_evaluate(list_nth(node->computed_outputs, computed_index++), batch);
    }
    if (state->instrument != nullptr) {
        InstrUpdateTupleCount(state->instrument, batch->row_count - 1);
        foreach (cell, node->append_nodes)
            InstrUpdateTupleCount(((PlanState *)lfirst(cell))->instrument, batch->row_count - 1);
    }
    node->consumer->delivered_batch = output;
    return ExecStoreAllNullTuple(state->ps_ResultTupleSlot);
}

TupleTableSlot *yz_node_execute(CustomScanState *state)
{
    YzNodeState *node = (YzNodeState *)state;
    ExprContext *context = state->ss.ps.ps_ExprContext;

    if (node->consumer != nullptr)
        return deliver_batch(node);
    for (;;) {
        TupleTableSlot *slot = yz_node_next_row(&state->ss);

        if (TTS_EMPTY(slot) ||
            (!node->should_project && !node->is_unfiltered && state->ss.ps.qual == nullptr))
            return slot;
        ResetExprContext(context);
        context->ecxt_scantuple = slot;
        if (node->is_unfiltered && !ExecQual(node->fallback_qual, context))
            InstrCountFiltered2(state, 1);
        else if (!ExecQual(state->ss.ps.qual, context))
            InstrCountFiltered1(state, 1);
        else
            return node->should_project ? ExecProject(state->ss.ps.ps_ProjInfo) : slot;
        CHECK_FOR_INTERRUPTS();
    }
}

void yz_node_rescan(CustomScanState *state)
{
    YzNodeState *node = (YzNodeState *)state;

    node->batch = nullptr;
    node->was_rescanned = true;
    node->methods->rescan(node);
    if (node->outer != nullptr)
        yz_batch_input_rescan(node->outer);
}

void yz_node_end(CustomScanState *state)
{
    YzNodeState *node = (YzNodeState *)state;

    if (node->methods->end != nullptr)
        node->methods->end(node);
    ExecEndNode(outerPlanState(state));
    ExecEndNode(innerPlanState(state));
}

void yz_node_explain_expressions(YzNodeState *node, const char *label, List *expressions,
                                 List *ancestors, ExplainState *explain)
{
    const Scan *plan = &yz_node_get_plan(node)->scan;
    List *context = set_deparse_context_plan(explain->deparse_cxt, (Plan *)plan, ancestors);
    bool should_qualify =
        explain->verbose || (plan->scanrelid == 0 && list_length(explain->rtable) > 1);
    List *texts = NIL;
    ListCell *cell;

    foreach (cell, expressions)
        texts = lappend(texts, deparse_expression(lfirst(cell), context, should_qualify, false));
    if (texts != NIL)
        ExplainPropertyList(label, texts, explain);
}

void yz_explain_disk_usage(int64 bytes, ExplainState *explain)
{
    if (explain->analyze && bytes > 0)
        ExplainPropertyInteger("Disk Usage", "kB", (bytes + 1023) / 1024, explain);
}

void yz_node_explain(CustomScanState *state, List *ancestors, ExplainState *explain)
{
    YzNodeState *node = (YzNodeState *)state;
    const NodeInstrumentation *instrument = state->ss.ps.instrument;

    yz_node_explain_expressions(node, "Batch Filter", yz_node_get_plan(node)->custom_exprs,
                                ancestors, explain);
    if (explain->analyze && instrument != nullptr && instrument->nfiltered2 > 0)
        ExplainPropertyFloat("Rows Removed by Batch Filter", nullptr,
                             instrument->nfiltered2 / Max(instrument->nloops, 1), 0, explain);
    if (node->methods->explain != nullptr)
        node->methods->explain(node, ancestors, explain);
}
