/*
 * Hash aggregation in memory. For each batch, a YzHashTable maps the keys to group ids, and each
 * aggregate then updates its own array of states, indexed by group id. The caller tests for a full
 * table between batches, and spills or flushes it.
 */
#include "postgres.h"

#include "base/compat.h"
#include "exec/aggregate/agg_hash_table.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"

static constexpr int MAX_RESULT_ROWS = 2048;

/* A Finalize node keeps one state for aggregates such as avg and stddev of the same values. */
static bool is_state_shared(const Aggref *aggref, List *aggregates)
{
    ListCell *cell;

    foreach (cell, aggregates) {
        const Aggref *other = lfirst(cell);

        if (IsA(other, Aggref) && DO_AGGSPLIT_SKIPFINAL(other->aggsplit) &&
            other->aggtransno == aggref->aggtransno && other->aggfnoid != aggref->aggfnoid)
            return true;
    }
    return false;
}

static YzAggregate *create_aggregate(YzAggHashTable *table, ExprContext *expr_context,
                                     Expr *expression, List *aggregates)
{
    if (!IsA(expression, Aggref))
        return yz_aggregate_create_first_value(expression, expr_context, table->state_context);

    const Aggref *aggref = (const Aggref *)expression;
    YzAggregateCall call = {aggref, get_tlist_exprs(aggref->args, false), aggref->aggfilter,
                            table->key_exprs == NIL, is_state_shared(aggref, aggregates)};

    return yz_aggregate_create(&call, expr_context, table->state_context);
}

YzAggHashTable *yz_agg_hash_table_create(const YzAggHashTableOptions *options,
                                         ExprContext *expr_context)
{
    Assert(list_length(options->operators) == list_length(options->keys));
    Assert(list_length(options->collations) == list_length(options->keys));

    YzAggHashTable *table = palloc0(sizeof(YzAggHashTable));
    List *keys = options->keys;
    YzHashKeyDesc *key_descs = palloc(sizeof(YzHashKeyDesc) * list_length(keys));
    int distinct_count = 0;
    ListCell *cell;

    table->key_exprs = yz_expr_compile_list(keys, expr_context);
    for (int i = 0; i < list_length(keys); i++)
        key_descs[i] = (YzHashKeyDesc){*yz_expr_get_type(list_nth(table->key_exprs, i)),
                                       list_nth_oid(options->operators, i),
                                       list_nth_oid(options->collations, i)};
    table->keys = yz_hash_table_create(key_descs, list_length(keys));
    table->state_context = CreateWorkExprContext(expr_context->ecxt_estate);
    foreach (cell, options->aggregates) {
        table->aggregates =
            lappend(table->aggregates,
                    create_aggregate(table, expr_context, lfirst(cell), options->aggregates));
        distinct_count +=
            IsA(lfirst(cell), Aggref) && lfirst_node(Aggref, cell)->aggdistinct != NIL;
    }
    foreach (cell, table->aggregates)
        yz_aggregate_set_memory_limit(lfirst(cell),
                                      get_hash_memory_limit() / Max(distinct_count, 1));
    return table;
}

void yz_agg_hash_table_reset(YzAggHashTable *table)
{
    ListCell *cell;

    yz_hash_table_reset(table->keys);
    ReScanExprContext(table->state_context);
    foreach (cell, table->aggregates)
        yz_aggregate_reset(lfirst(cell));
}

/* The hash tables of DISTINCT aggregates are not counted: they have their own limit, and spill. */
bool yz_agg_hash_table_is_full(const YzAggHashTable *table)
{
    return table->key_exprs != NIL && yz_hash_table_get_key_count(table->keys) > 0 &&
           yz_hash_table_get_memory_bytes(table->keys) +
                   MemoryContextMemAllocated(table->state_context->ecxt_per_tuple_memory, true) >
               get_hash_memory_limit();
}

YzGroupIds yz_agg_hash_table_lookup(YzAggHashTable *table, YzBatch *batch, bool should_insert)
{
    return yz_hash_table_lookup(table->keys, batch->arena,
                                yz_expr_evaluate_list(table->key_exprs, batch), batch->row_count,
                                should_insert);
}

const uint32 *yz_agg_hash_table_compute_hashes(YzAggHashTable *table, YzBatch *batch)
{
    return yz_hash_table_compute_hashes(table->keys, batch->arena,
                                        yz_expr_evaluate_list(table->key_exprs, batch),
                                        batch->row_count);
}

void yz_agg_hash_table_add(YzAggHashTable *table, YzBatch *batch)
{
    YzGroupIds groups = yz_agg_hash_table_lookup(table, batch, true);
    ListCell *cell;

    foreach (cell, table->aggregates) {
        yz_aggregate_reserve(lfirst(cell), yz_hash_table_get_key_count(table->keys));
        yz_aggregate_update(lfirst(cell), batch, &groups);
    }
}

YzBatch *yz_agg_hash_table_get_results(YzAggHashTable *table, YzArena *arena, uint32 first_group)
{
    if (first_group >= yz_hash_table_get_key_count(table->keys))
        return nullptr;

    uint32 group_count =
        Min(MAX_RESULT_ROWS, yz_hash_table_get_key_count(table->keys) - first_group);
    YzBatch *batch = yz_batch_create(arena, group_count, list_length(table->aggregates));

    for (int i = 0; i < batch->column_count; i++) {
        YzAggregate *aggregate = list_nth(table->aggregates, i);

        if (first_group == 0)
            yz_aggregate_finish(aggregate);
        batch->columns[i] = yz_aggregate_get_results(aggregate, arena, first_group, group_count);
    }
    return batch;
}
