/*
 * Passes batches between nodes through ExecProcNode. A producer stores its batch in the consumer's
 * `delivered_batch` and returns a dummy row, so PostgreSQL's Append can stay in between, with its
 * partition pruning and parallel coordination. Rows from other children are collected into batches.
 */
#include "postgres.h"

#include "base/compat.h"
#include "exec/nodes/batch_input.h"
#include "executor/executor.h"

static void connect_producer(YzBatchInput *input, YzNodeState *node, List *append_nodes)
{
    Assert(node->consumer == nullptr);

    ListCell *cell;

    node->consumer = input;
    node->append_nodes = append_nodes;
    node->output_column_map = palloc(sizeof(int) * input->column_count);
    foreach (cell, node->state.ss.ps.plan->targetlist) {
        Expr *output = lfirst_node(TargetEntry, cell)->expr;
        int column_index = yz_expr_get_plain_column(output);

        node->output_column_map[foreach_current_index(cell)] = column_index;
        if (column_index < 0)
            node->computed_outputs =
                lappend(node->computed_outputs, yz_expr_compile(output, node->expr_context));
    }
    input->producers = lappend(input->producers, node);
}

static void find_producers(YzBatchInput *input, PlanState *state, List *append_nodes)
{
    if (IsA(state, AppendState)) {
        AppendState *append = (AppendState *)state;

        append_nodes = lappend(list_copy(append_nodes), append);
        for (int i = 0; i < append->as_nplans; i++)
            find_producers(input, append->appendplans[i], append_nodes);
    } else if (yz_plan_returns_batches(state->plan) && state->state->es_epq_active == nullptr) {
        connect_producer(input, (YzNodeState *)state, append_nodes);
    }
}

YzBatchInput *yz_batch_input_create(PlanState *child)
{
    YzBatchInput *input = palloc0(sizeof(YzBatchInput));

    input->child = child;
    input->builder = yz_batch_builder_create(ExecGetResultType(child));
    input->column_count = input->builder->column_count;
    input->types = input->builder->types;
    find_producers(input, child, NIL);
    return input;
}

/* Collected rows are returned before a batch that was delivered after them. */
static YzBatch *read_child(YzBatchInput *input)
{
    yz_batch_builder_reset(input->builder);
    while (input->delivered_batch == nullptr && !input->is_exhausted) {
        TupleTableSlot *slot = ExecProcNode(input->child);

        input->is_exhausted = TupIsNull(slot);
        if (!input->is_exhausted && input->delivered_batch == nullptr &&
            !yz_batch_builder_add(input->builder, slot))
            break;
    }

    YzBatch *batch = yz_batch_builder_finish(input->builder);

    if (batch == nullptr) {
        batch = input->delivered_batch;
        input->delivered_batch = nullptr;
    }
    return batch;
}

bool yz_batch_input_is_empty(YzBatchInput *input)
{
    if (input->peeked_batch == nullptr)
        input->peeked_batch = read_child(input);
    return input->peeked_batch == nullptr;
}

YzBatch *yz_batch_input_next(YzBatchInput *input)
{
    YzBatch *batch = yz_batch_input_is_empty(input) ? nullptr : input->peeked_batch;

    input->peeked_batch = nullptr;
    return batch;
}

YzBatch *yz_batch_input_next_or_spilled(YzBatchInput *input, YzSpill *spill)
{
    return yz_spill_get_depth(spill) > 0 ? yz_spill_read(spill) : yz_batch_input_next(input);
}

void yz_batch_input_rescan(YzBatchInput *input)
{
    input->peeked_batch = nullptr;
    input->delivered_batch = nullptr;
    input->is_exhausted = false;
    if (input->child->chgParam == nullptr)
        ExecReScan(input->child);
}

List *yz_batch_input_trace_column(YzBatchInput *input, int column_index)
{
    Assert(column_index >= 0 && column_index < input->column_count);

    List *column_refs = NIL;
    ListCell *cell;

    foreach (cell, input->producers) {
        YzNodeState *node = lfirst(cell);

        if (node->methods->trace_column != nullptr && node->output_column_map[column_index] >= 0)
            column_refs = list_concat(
                column_refs,
                node->methods->trace_column(node, node->output_column_map[column_index]));
    }
    return column_refs;
}
