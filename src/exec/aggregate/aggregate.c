/*
 * The steps common to all aggregates, and the kernel of count. An update:
 *
 * 1. applies the FILTER clause;
 * 2. evaluates the arguments, by CASE branch if the order of rows does not matter;
 * 3. removes null inputs, if the aggregate ignores them;
 * 4. for DISTINCT, removes the (group id, value) pairs that were seen before;
 * 5. passes the remaining rows to the kernel.
 *
 * Once the DISTINCT hash table is full, new pairs are spilled by hash, and yz_aggregate_finish
 * processes them one partition at a time.
 */
#include "postgres.h"

#include "access/transam.h"
#include "base/compat.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "exec/aggregate/aggregate_kernel.h"
#include "exec/expr/comparison.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"

static void update_count(YzAggregate *aggregate, YzArena *, YzGroupIds *groups,
                         const YzVector *const *)
{
    int64 *counts = (int64 *)aggregate->states;
    const YzPerfectHash *perfect_hash = groups->perfect_hash;

    for (uint32 i = 0; perfect_hash != nullptr && i < perfect_hash->used_bucket_count; i++)
        counts[groups->group_id_by_bucket[i]] +=
            perfect_hash->bucket_sizes[perfect_hash->used_buckets[i]];
    for (uint32 i = 0; perfect_hash == nullptr && i < groups->row_count; i++)
        counts[groups->group_id_by_row[i]]++;
}

static Datum get_count_result(YzAggregate *, void *state, bool *)
{
    return Int64GetDatum(*(int64 *)state);
}

/* Returns false if `aggregate` has no kernel. */
static bool choose_kernel(YzAggregate *aggregate)
{
    Oid function = aggregate->functions.transition_oid;

    aggregate->should_skip_nulls = true;
    if (aggregate->aggref->aggfnoid == F_COUNT_ || function == F_INT8INC_ANY) {
        aggregate->update = update_count;
        aggregate->get_result = get_count_result;
        aggregate->state_size = sizeof(int64);
        aggregate->is_order_insensitive = true;
        return true;
    }
    return yz_choose_numeric_sum(aggregate) || yz_choose_float_sum(aggregate) ||
           yz_choose_min_max(aggregate);
}

bool yz_aggregate_has_kernel(const Aggref *aggref)
{
    YzAggregate aggregate = {.aggref = aggref};

    yz_agg_functions_identify(&aggregate.functions, aggref);
    return choose_kernel(&aggregate);
}

bool yz_aggregate_is_supported(const Aggref *aggref)
{
    if (aggref->aggfnoid >= FirstGenbkiObjectId || aggref->aggkind != AGGKIND_NORMAL ||
        aggref->aggorder != NIL || !yz_expr_is_batchable((Node *)aggref->args) ||
        !yz_expr_is_batchable((Node *)aggref->aggfilter))
        return false;

    /*
     * The result of other aggregates, such as array_agg, depends on the sort that DISTINCT implies.
     */
    return aggref->aggdistinct == NIL ||
           (linitial_node(SortGroupClause, aggref->aggdistinct)->hashable &&
            yz_aggregate_has_kernel(aggref));
}

static YzAggregate *create_aggregate(List *arguments, ExprContext *expr_context,
                                     ExprContext *state_context)
{
    YzAggregate *aggregate = palloc0(sizeof(YzAggregate));

    aggregate->expr_context = expr_context;
    aggregate->state_context = state_context;
    aggregate->arguments = yz_expr_compile_list(arguments, expr_context);
    aggregate->input_column_index = -1;
    if (arguments != NIL) {
        aggregate->input_type = *yz_expr_get_type(linitial(aggregate->arguments));
        aggregate->input_column_index = yz_expr_get_plain_column(linitial(arguments));
        aggregate->has_constant_input =
            IsA(linitial(arguments), Const) && !linitial_node(Const, arguments)->constisnull;
    }
    return aggregate;
}

static void prepare_distinct(YzAggregate *aggregate, const Expr *argument)
{
    YzType *types = palloc(sizeof(YzType) * 2);

    types[0] = yz_get_type(INT8OID);
    types[1] = aggregate->input_type;

    YzHashKeyDesc columns[] = {
        {types[0], InvalidOid, InvalidOid},
        {types[1], linitial_node(SortGroupClause, aggregate->aggref->aggdistinct)->eqop,
         exprCollation((const Node *)argument)}};

    aggregate->distinct_table = yz_hash_table_create(
        columns + aggregate->first_key_index, lengthof(columns) - aggregate->first_key_index);
    aggregate->spill = yz_spill_create(types, lengthof(columns));
    aggregate->memory_limit = get_hash_memory_limit();
}

YzAggregate *yz_aggregate_create(const YzAggregateCall *call, ExprContext *expr_context,
                                 ExprContext *state_context)
{
    Assert(call->aggref->aggorder == NIL);

    YzAggregate *aggregate = create_aggregate(call->arguments, expr_context, state_context);
    const Aggref *aggref = call->aggref;

    aggregate->aggref = aggref;
    aggregate->is_partial = DO_AGGSPLIT_SKIPFINAL(aggref->aggsplit);
    aggregate->first_key_index = call->has_one_group;
    aggregate->is_state_shared = call->is_state_shared;
    aggregate->result_type = yz_get_type(aggref->aggtype);
    if (call->filter != nullptr)
        aggregate->filter = list_make1(yz_expr_compile(call->filter, expr_context));
    yz_agg_functions_prepare(&aggregate->functions, aggref, state_context);
    if (!choose_kernel(aggregate))
        yz_choose_fmgr_aggregate(aggregate);
    if (aggref->aggdistinct != NIL && !OidIsValid(aggregate->functions.sort_operator))
        prepare_distinct(aggregate, linitial(call->arguments));
    return aggregate;
}

YzAggregate *yz_aggregate_create_first_value(Expr *column, ExprContext *expr_context,
                                             ExprContext *state_context)
{
    YzAggregate *aggregate = create_aggregate(list_make1(column), expr_context, state_context);

    aggregate->result_type = aggregate->input_type;
    yz_choose_first_value(aggregate);
    return aggregate;
}

void yz_aggregate_reset(YzAggregate *aggregate)
{
    aggregate->states = nullptr;
    aggregate->capacity = 0;
    if (aggregate->distinct_table != nullptr) {
        yz_hash_table_reset(aggregate->distinct_table);
        yz_spill_reset(aggregate->spill);
    }
}

void yz_aggregate_reserve(YzAggregate *aggregate, uint32 group_count)
{
    if (group_count <= aggregate->capacity)
        return;

    uint32 capacity = group_count + (group_count / 4);
    Size size = aggregate->state_size * capacity;

    if (aggregate->states == nullptr)
        aggregate->states =
            MemoryContextAllocHuge(aggregate->state_context->ecxt_per_tuple_memory, size);
    else
        aggregate->states = repalloc_huge(aggregate->states, size);
    memset(yz_aggregate_get_state(aggregate, aggregate->capacity), 0,
           aggregate->state_size * (capacity - aggregate->capacity));
    aggregate->capacity = capacity;
}

void yz_aggregate_set_memory_limit(YzAggregate *aggregate, Size limit_bytes)
{
    aggregate->memory_limit = limit_bytes;
}

/* Passes to the kernel the (group id, value) rows of `pairs` that were not seen before. */
static void update_distinct(YzAggregate *aggregate, YzBatch *pairs)
{
    Assert(aggregate->distinct_table != nullptr && pairs->column_count == 2);

    YzArena *arena = pairs->arena;
    YzHashTable *table = aggregate->distinct_table;
    const int first_key_index = aggregate->first_key_index;
    uint32 known_count = yz_hash_table_get_key_count(table);

    /* A full table stays full, so a pair that was spilled is never inserted as well. */
    bool can_insert =
        known_count == 0 || yz_hash_table_get_memory_bytes(table) < aggregate->memory_limit;
    YzGroupIds pair_ids = yz_hash_table_lookup(table, arena, pairs->columns + first_key_index,
                                               pairs->row_count, can_insert);
    const uint8 *found = can_insert ? nullptr : yz_group_ids_get_found_mask(arena, &pair_ids);

    if (found != nullptr) {
        YzBatch *new_pairs = yz_batch_filter(pairs, yz_mask_not(arena, found, pairs->row_count));
        const YzVector *keys[] = {yz_batch_get_column(new_pairs, 0),
                                  yz_batch_get_column(new_pairs, 1)};

        yz_spill_write(aggregate->spill, new_pairs,
                       yz_hash_table_compute_hashes(table, arena, keys + first_key_index,
                                                    new_pairs->row_count));
    }

    /* The new pairs are the last keys of the table. */
    YzGroupIds groups = {.row_count = yz_hash_table_get_key_count(table) - known_count};

    if (groups.row_count == 0)
        return;

    const YzVector *values = yz_hash_table_get_key_column(table, arena, 1 - first_key_index,
                                                          known_count, groups.row_count);
    uint32 *group_id_by_row = YZ_ZEROS(arena, uint32, groups.row_count);

    if (first_key_index == 0) {
        const int64 *int64_group_ids = yz_vector_get_int64s(
            arena, yz_hash_table_get_key_column(table, arena, 0, known_count, groups.row_count));

        for (uint32 i = 0; i < groups.row_count; i++)
            group_id_by_row[i] = int64_group_ids[i];
    }
    groups.group_id_by_row = group_id_by_row;
    aggregate->update(aggregate, arena, &groups, &values);
}

static YzBatch *make_distinct_pairs(YzArena *arena, YzGroupIds *groups, const YzVector *values,
                                    uint32 group_count)
{
    YzBatch *pairs = yz_batch_create(arena, groups->row_count, 2);
    YzVector *group_id_column = yz_make_flat_vector(
        arena, YZ_KIND_INT, groups->row_count, yz_group_ids_get_by_row(arena, groups), nullptr);

    group_id_column->code_width = sizeof(uint32);
    group_id_column->max_code = group_count - 1;
    pairs->columns[0] = group_id_column;
    pairs->columns[1] = values;
    return pairs;
}

static void update_states(YzAggregate *aggregate, YzArena *arena, YzGroupIds *groups,
                          const YzVector *const *arguments)
{
    const YzVector *first_argument = aggregate->arguments != NIL ? arguments[0] : nullptr;
    YzGroupIds non_null_groups;

    if (aggregate->should_skip_nulls && first_argument != nullptr &&
        first_argument->nulls != nullptr) {
        const uint8 *mask = yz_mask_not(arena, first_argument->nulls, first_argument->row_count);
        uint32 non_null_count = yz_mask_count(mask, first_argument->row_count);

        if (non_null_count == 0)
            return;

        const uint32 *selection =
            yz_mask_to_selection(arena, mask, first_argument->row_count, non_null_count);

        non_null_groups = yz_group_ids_select(arena, groups, selection, non_null_count);
        groups = &non_null_groups;

        /* A plain count does not read the values. */
        if (aggregate->update != update_count || aggregate->distinct_table != nullptr) {
            YzVector *values = yz_vector_shallow_copy(arena, first_argument);

            values->nulls = nullptr;
            first_argument = yz_vector_gather(arena, values, selection, non_null_count);
            arguments = &first_argument;
        }
    }
    if (aggregate->distinct_table != nullptr)
        update_distinct(aggregate,
                        make_distinct_pairs(arena, groups, first_argument, aggregate->capacity));
    else
        aggregate->update(aggregate, arena, groups, arguments);
}

static void update_states_by_branch(YzAggregate *aggregate, YzBatch *batch, YzGroupIds *groups)
{
    ListCell *cell;

    foreach (cell, yz_expr_evaluate_branches(linitial(aggregate->arguments), batch)) {
        const YzBranchResult *branch = lfirst(cell);
        YzGroupIds branch_groups = *groups;

        if (branch->selection != nullptr)
            branch_groups = yz_group_ids_select(batch->arena, groups, branch->selection,
                                                branch->values->row_count);
        update_states(aggregate, batch->arena,
                      branch->selection != nullptr ? &branch_groups : groups, &branch->values);
    }
}

void yz_aggregate_update(YzAggregate *aggregate, YzBatch *batch, YzGroupIds *groups)
{
    Assert(groups->row_count == batch->row_count);
    Assert(aggregate->capacity > 0);

    YzBatch *filtered = yz_expr_filter(aggregate->filter, batch);
    YzGroupIds filtered_groups;

    if (filtered == nullptr)
        return;
    if (filtered != batch) {
        filtered_groups = yz_group_ids_select(
            batch->arena, groups, yz_batch_get_selection(filtered), filtered->row_count);
        groups = &filtered_groups;
    }

    MemoryContext old_context = MemoryContextSwitchTo(batch->arena->context);

    if (aggregate->is_order_insensitive && aggregate->arguments != NIL)
        update_states_by_branch(aggregate, filtered, groups);
    else
        update_states(aggregate, batch->arena, groups,
                      yz_expr_evaluate_list(aggregate->arguments, filtered));
    MemoryContextSwitchTo(old_context);
}

static bool update_min_max_from_stats(YzAggregate *aggregate, YzArena *arena,
                                      const YzBlockStats *stats, bool is_dry_run)
{
    const YzMinMaxValue *bound = aggregate->is_max ? &stats->max : &stats->min;
    Datum value;

    /*
     * Whether the result is +0 or -0 depends on the order of rows, which statistics do not record.
     */
    if ((stats->min_max_kind == YZ_MIN_MAX_DOUBLE && bound->as_double == 0) ||
        !yz_min_max_to_datum(arena, &aggregate->input_type, stats, bound, &value))
        return false;
    if (!is_dry_run) {
        const uint32 only_group = 0;
        YzGroupIds groups = {.row_count = 1, .group_id_by_row = &only_group};
        const YzVector *vector =
            yz_make_constant_vector(arena, &aggregate->input_type, 1, value, false);
        MemoryContext old_context = MemoryContextSwitchTo(arena->context);

        aggregate->update(aggregate, arena, &groups, &vector);
        MemoryContextSwitchTo(old_context);
    }
    return true;
}

bool yz_aggregate_update_from_stats(YzAggregate *aggregate, YzArena *arena, const YzBlock *block,
                                    const AttrNumber *attributes, bool is_dry_run)
{
    const YzBlockStats *stats = nullptr;
    uint32 non_null_count = yz_block_get_row_count(block);

    if (aggregate->aggref == nullptr || aggregate->filter != NIL ||
        aggregate->distinct_table != nullptr)
        return false;
    if (aggregate->input_column_index >= 0 && attributes[aggregate->input_column_index] > 0)
        stats = yz_block_get_stats(block, attributes[aggregate->input_column_index]);
    if (stats != nullptr)
        non_null_count -= stats->null_count;
    else if (aggregate->arguments != NIL && !aggregate->has_constant_input)
        return false;

    if (aggregate->update == update_count) {
        *(int64 *)aggregate->states += is_dry_run ? 0 : non_null_count;
        return true;
    }
    return stats != nullptr && OidIsValid(aggregate->functions.sort_operator) &&
           (non_null_count == 0 || update_min_max_from_stats(aggregate, arena, stats, is_dry_run));
}

void yz_aggregate_finish(YzAggregate *aggregate)
{
    while (aggregate->distinct_table != nullptr && yz_spill_next_partition(aggregate->spill)) {
        YzBatch *pairs;

        yz_hash_table_reset(aggregate->distinct_table);
        while ((pairs = yz_spill_read(aggregate->spill)) != nullptr) {
            MemoryContext old_context = MemoryContextSwitchTo(pairs->arena->context);

            update_distinct(aggregate, pairs);
            MemoryContextSwitchTo(old_context);
        }
    }
}

const YzVector *yz_aggregate_get_results(YzAggregate *aggregate, YzArena *arena, uint32 first_group,
                                         uint32 group_count)
{
    Assert((Size)first_group + group_count <= aggregate->capacity);

    Datum *values = YZ_ARRAY(arena, Datum, group_count);
    uint8 *nulls = YZ_ARRAY(arena, uint8, group_count);
    MemoryContext old_context = MemoryContextSwitchTo(arena->context);

    for (uint32 i = 0; i < group_count; i++) {
        bool isnull = false;
        Datum value = aggregate->get_result(
            aggregate, yz_aggregate_get_state(aggregate, first_group + i), &isnull);

        nulls[i] = isnull;
        values[i] = isnull ? (Datum)0 : yz_copy_datum(arena, &aggregate->result_type, value);
    }
    MemoryContextSwitchTo(old_context);
    return yz_vector_from_datums(arena, &aggregate->result_type, group_count, values, nulls);
}
