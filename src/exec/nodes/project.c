/*
 * Replaces a Result or a SubqueryScan between batch nodes. It passes its child's batches through
 * its quals; node.c evaluates its target list.
 */
#include "postgres.h"

#include "exec/nodes/batch_input.h"

static void do_nothing(YzNodeState *)
{
}

static YzBatch *fetch_next_batch(YzNodeState *node)
{
    YzBatch *batch;

    while ((batch = yz_batch_input_next(node->outer)) != nullptr) {
        batch = yz_node_filter(node, batch, nullptr, nullptr);
        if (batch != nullptr)
            break;
    }
    return batch;
}

static List *trace_project_column(YzNodeState *node, int column_index)
{
    return yz_batch_input_trace_column(node->outer, column_index);
}

const YzNodeMethods yz_project_methods = {.plan_methods = {"YezzeyProject", yz_node_create},
                                          .exec_methods = &yz_node_exec_methods,
                                          .state_size = sizeof(YzNodeState),
                                          .begin = do_nothing,
                                          .next_batch = fetch_next_batch,
                                          .rescan = do_nothing,
                                          .trace_column = trace_project_column};
