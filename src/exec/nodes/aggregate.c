/*
 * Hash aggregation, for GROUP BY, DISTINCT and plain aggregates. The scan tuple holds the keys and
 * then the aggregates. The node alternates between two phases:
 *
 * 1. Fill the hash table from the child, or from a spilled partition. Once the table is full, rows
 *    of existing groups are still aggregated and the others are spilled by hash.
 * 2. Return the groups, reset the table, and advance to the next partition.
 *
 * A partial aggregate does not spill: it returns its groups when the table is full, and resumes. A
 * plain aggregate lets the scans below it aggregate blocks from their statistics.
 */
#include "postgres.h"

#include "base/compat.h"
#include "exec/aggregate/agg_hash_table.h"
#include "exec/nodes/batch_input.h"
#include "exec/nodes/plan_fields.h"
#include "exec/nodes/scan_pushdown.h"
#include "exec/runtime/spill.h"
#include "miscadmin.h"

#include YZ_EXPLAIN_H

typedef struct AggregateNode {
    YzNodeState node;
    bool is_plain;
    bool is_partial;
    YzAggHashTable *table;
    YzSpill *spill;
    YzArena *arena;

    bool is_table_filled;
    uint32 returned_group_count;
} AggregateNode;

static bool aggregate_block_from_stats(void *argument, const YzBlock *block,
                                       const AttrNumber *attributes, bool is_dry_run)
{
    AggregateNode *self = argument;
    ListCell *cell;

    yz_arena_reset(self->arena);
    foreach (cell, self->table->aggregates) {
        if (!yz_aggregate_update_from_stats(lfirst(cell), self->arena, block, attributes, true))
            return false;
    }
    if (!is_dry_run) {
        foreach (cell, self->table->aggregates)
            yz_aggregate_update_from_stats(lfirst(cell), self->arena, block, attributes, false);
    }
    return true;
}

static void begin_aggregate(YzNodeState *node)
{
    AggregateNode *self = (AggregateNode *)node;
    List *fields = yz_node_get_plan(node)->custom_private;
    ListCell *cell;

    self->is_plain = boolVal(list_nth(fields, YZ_AGGREGATE_IS_PLAIN));
    self->is_partial = boolVal(list_nth(fields, YZ_AGGREGATE_IS_PARTIAL));
    self->table =
        yz_node_create_agg_hash_table(node, list_length(list_nth(fields, YZ_GROUPING_KEYS)));
    self->spill = yz_spill_create(node->outer->types, node->outer->column_count);
    self->arena = yz_arena_create();
    foreach (cell, node->outer->producers) {
        YzNodeState *producer = lfirst(cell);

        if (self->is_plain && producer->methods == &yz_scan_methods)
            yz_scan_node_set_stats_agg_callback(producer, aggregate_block_from_stats, self);
    }
}

/* Aggregates the rows of `batch` whose groups are in the table, and spills the others. */
static void aggregate_or_spill(AggregateNode *self, YzBatch *batch)
{
    Assert(!self->is_partial);

    YzGroupIds groups = yz_agg_hash_table_lookup(self->table, batch, false);
    const uint8 *found = yz_group_ids_get_found_mask(batch->arena, &groups);

    if (found != nullptr) {
        YzBatch *new_group_rows =
            yz_batch_filter(batch, yz_mask_not(batch->arena, found, batch->row_count));

        yz_spill_write(self->spill, new_group_rows,
                       yz_agg_hash_table_compute_hashes(self->table, new_group_rows));
        batch = yz_batch_filter(batch, found);
    }
    if (batch != nullptr)
        yz_agg_hash_table_add(self->table, batch);
}

static void fill_table(AggregateNode *self)
{
    Assert(!self->is_table_filled);

    YzAggHashTable *table = self->table;
    bool is_full = false;
    ListCell *cell;

    if (self->is_plain) {
        yz_hash_table_lookup(table->keys, self->arena, nullptr, 1, true);
        foreach (cell, table->aggregates)
            yz_aggregate_reserve(lfirst(cell), 1);
    }
    while (!(is_full && self->is_partial)) {
        YzBatch *batch = yz_batch_input_next_or_spilled(self->node.outer, self->spill);

        if (batch == nullptr)
            break;
        if (is_full)
            aggregate_or_spill(self, batch);
        else
            yz_agg_hash_table_add(table, batch);
        is_full = is_full || yz_agg_hash_table_is_full(table);
    }
    self->is_table_filled = true;
    self->returned_group_count = 0;
}

static const YzVector *load_key_column(YzBatch *batch, int column_index)
{
    const AggregateNode *self = batch->load_context;

    return yz_hash_table_get_key_column(self->table->keys, batch->arena, column_index,
                                        self->returned_group_count - batch->row_count,
                                        batch->row_count);
}

static YzBatch *fetch_next_batch(YzNodeState *node)
{
    AggregateNode *self = (AggregateNode *)node;
    YzBatch *filtered = nullptr;

    while (filtered == nullptr) {
        CHECK_FOR_INTERRUPTS();
        if (!self->is_table_filled)
            fill_table(self);
        yz_arena_reset(self->arena);

        YzBatch *results =
            yz_agg_hash_table_get_results(self->table, self->arena, self->returned_group_count);

        if (results == nullptr) {
            if (node->outer->is_exhausted && !yz_spill_next_partition(self->spill))
                return nullptr;
            yz_agg_hash_table_reset(self->table);
            self->is_table_filled = false;
            continue;
        }

        YzBatch *keys =
            yz_batch_create(self->arena, results->row_count, list_length(self->table->key_exprs));

        keys->load_column = load_key_column;
        keys->load_context = self;
        self->returned_group_count += results->row_count;
        filtered = yz_node_filter(node, yz_batch_concatenate(self->arena, keys, results), nullptr,
                                  nullptr);
    }
    return filtered;
}

static void reset_aggregate(YzNodeState *node)
{
    AggregateNode *self = (AggregateNode *)node;

    yz_agg_hash_table_reset(self->table);
    yz_spill_reset(self->spill);
    self->is_table_filled = false;
}

static void explain_aggregate(YzNodeState *node, List *ancestors, ExplainState *explain)
{
    AggregateNode *self = (AggregateNode *)node;

    if (self->is_partial)
        ExplainPropertyText("Mode", "Partial", explain);
    yz_node_explain_expressions(node, "Group Key",
                                list_nth(yz_node_get_plan(node)->custom_private, YZ_GROUPING_KEYS),
                                ancestors, explain);
    yz_explain_disk_usage(yz_spill_get_written_bytes(self->spill), explain);
}

const YzNodeMethods yz_aggregate_methods = {.plan_methods = {"YezzeyAggregate", yz_node_create},
                                            .exec_methods = &yz_node_exec_methods,
                                            .state_size = sizeof(AggregateNode),
                                            .begin = begin_aggregate,
                                            .next_batch = fetch_next_batch,
                                            .rescan = reset_aggregate,
                                            .end = reset_aggregate,
                                            .explain = explain_aggregate};
