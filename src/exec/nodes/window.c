/*
 * Window aggregates whose frame is the whole partition, by hashing and without a sort. The scan
 * tuple holds the child's columns and then the aggregates.
 *
 * 1. Store the input in memory, or spill it by the hash of the PARTITION BY keys.
 * 2. Aggregate the stored rows by key. If the groups exceed the memory limit, repartition.
 * 3. Read the rows again, and append the results of its group to each.
 *
 * Steps 2 and 3 repeat for each spilled partition.
 */
#include "postgres.h"

#include "base/compat.h"
#include "exec/aggregate/agg_hash_table.h"
#include "exec/nodes/batch_input.h"
#include "exec/nodes/plan_fields.h"
#include "exec/runtime/column_buffer.h"
#include "exec/runtime/spill.h"
#include "miscadmin.h"

/* Repartitioning does not help if the states of a few groups fill memory. */
static constexpr int MIN_GROUPS_TO_REPARTITION = 1024;
static constexpr int MAX_PARTITION_DEPTH = 3;

typedef struct WindowNode {
    YzNodeState node;
    YzAggHashTable *table;
    YzColumnBuffer *results; /* a row per group */
    YzArena *arena;

    /* The input is in `input_rows` or in `spill`. */
    YzColumnBuffer *input_rows;
    YzSpill *spill;
    uint32 next_row_index; /* in input_rows */

    bool is_input_stored;
    bool is_aggregated;
} WindowNode;

static void begin_window(YzNodeState *node)
{
    WindowNode *self = (WindowNode *)node;
    const YzBatchInput *input = node->outer;
    TupleDesc descriptor = node->state.ss.ss_ScanTupleSlot->tts_tupleDescriptor;
    int aggregate_count = descriptor->natts - input->column_count;
    YzType *types = palloc(sizeof(YzType) * aggregate_count);

    for (int i = 0; i < aggregate_count; i++)
        types[i] = yz_get_type(TupleDescAttr(descriptor, input->column_count + i)->atttypid);
    self->table = yz_node_create_agg_hash_table(node, input->column_count);
    self->results = yz_column_buffer_create(types, aggregate_count);
    self->input_rows = yz_column_buffer_create(input->types, input->column_count);
    self->spill = yz_spill_create(input->types, input->column_count);
    self->arena = yz_arena_create();
}

static YzBatch *read_stored_batch(WindowNode *self)
{
    CHECK_FOR_INTERRUPTS();
    if (yz_spill_get_depth(self->spill) > 0)
        return yz_spill_read(self->spill);
    yz_arena_reset(self->arena);

    YzBatch *batch = yz_column_buffer_read(self->input_rows, self->arena, self->next_row_index);

    self->next_row_index += batch != nullptr ? batch->row_count : 0;
    return batch;
}

static void rewind_stored_rows(WindowNode *self)
{
    self->next_row_index = 0;
    yz_spill_rewind(self->spill);
}

static void spill_batch(WindowNode *self, YzBatch *batch)
{
    yz_spill_write(self->spill, batch, yz_agg_hash_table_compute_hashes(self->table, batch));
}

/* Moves the stored rows, or the current partition, to new partitions. */
static void repartition_rows(WindowNode *self)
{
    YzBatch *batch;

    rewind_stored_rows(self);
    while ((batch = read_stored_batch(self)) != nullptr)
        spill_batch(self, batch);
    yz_column_buffer_reset(self->input_rows);
}

/* Returns whether the input fits in memory. */
static bool store_input(WindowNode *self)
{
    Assert(!self->is_input_stored);

    bool is_in_memory = true;
    YzBatch *batch;

    while ((batch = yz_batch_input_next(self->node.outer)) != nullptr) {
        if (!is_in_memory) {
            spill_batch(self, batch);
            continue;
        }
        yz_column_buffer_append(self->input_rows, batch);
        is_in_memory =
            yz_column_buffer_get_memory_bytes(self->input_rows) <= get_hash_memory_limit();
        if (!is_in_memory)
            repartition_rows(self);
    }
    return is_in_memory;
}

/* Fills `self->results` from the stored rows. Returns false if they were repartitioned instead. */
static bool aggregate_rows(WindowNode *self)
{
    YzBatch *batch;

    yz_agg_hash_table_reset(self->table);
    yz_column_buffer_reset(self->results);
    rewind_stored_rows(self);
    while ((batch = read_stored_batch(self)) != nullptr) {
        if (yz_agg_hash_table_is_full(self->table) &&
            yz_hash_table_get_key_count(self->table->keys) > MIN_GROUPS_TO_REPARTITION &&
            yz_spill_get_depth(self->spill) < MAX_PARTITION_DEPTH) {
            repartition_rows(self);
            return false;
        }
        yz_agg_hash_table_add(self->table, batch);
    }
    while ((batch = yz_agg_hash_table_get_results(self->table, self->arena,
                                                  yz_column_buffer_get_row_count(self->results))) !=
           nullptr) {
        yz_column_buffer_append(self->results, batch);
        yz_arena_reset(self->arena);
    }
    rewind_stored_rows(self);
    return true;
}

static YzBatch *fetch_next_batch(YzNodeState *node)
{
    WindowNode *self = (WindowNode *)node;
    YzBatch *filtered = nullptr;

    if (!self->is_input_stored)
        self->is_aggregated = store_input(self) && aggregate_rows(self);
    self->is_input_stored = true;
    while (filtered == nullptr) {
        YzBatch *batch = self->is_aggregated ? read_stored_batch(self) : nullptr;

        if (batch == nullptr) {
            if (!yz_spill_next_partition(self->spill))
                return nullptr;
            self->is_aggregated = aggregate_rows(self);
            continue;
        }

        YzGroupIds groups = yz_agg_hash_table_lookup(self->table, batch, false);
        YzBatch *results = yz_column_buffer_lookup(self->results, batch->arena, &groups);

        filtered = yz_node_filter(node, yz_batch_concatenate(batch->arena, batch, results), nullptr,
                                  nullptr);
    }
    return filtered;
}

static void reset_window(YzNodeState *node)
{
    WindowNode *self = (WindowNode *)node;

    yz_column_buffer_reset(self->input_rows);
    yz_spill_reset(self->spill);
    self->is_input_stored = false;
}

static void explain_window(YzNodeState *node, List *ancestors, struct ExplainState *explain)
{
    yz_node_explain_expressions(node, "Partition Key",
                                list_nth(yz_node_get_plan(node)->custom_private, YZ_GROUPING_KEYS),
                                ancestors, explain);
    yz_explain_disk_usage(yz_spill_get_written_bytes(((WindowNode *)node)->spill), explain);
}

const YzNodeMethods yz_window_methods = {.plan_methods = {"YezzeyWindow", yz_node_create},
                                         .exec_methods = &yz_node_exec_methods,
                                         .state_size = sizeof(WindowNode),
                                         .begin = begin_window,
                                         .next_batch = fetch_next_batch,
                                         .rescan = reset_window,
                                         .end = reset_window,
                                         .explain = explain_window};
