/*
 * Inner, outer, semi and anti hash joins. The inner child is the build side and the outer child the
 * probe side. The scan tuple holds the outer columns and then the inner ones.
 *
 * 1. Build. Inner rows are stored by column, and rows with equal keys are chained from their key's
 *    id. The keys then fill the runtime filters of the outer scans.
 * 2. Probe. If each outer row needs at most one match and there is no join qual, an outer batch is
 *    joined in one step. Otherwise each iteration pairs the outer rows with some more rows of their
 *    chains, and evaluates the join quals on those pairs.
 * 3. A right or full join then returns the unmatched inner rows.
 *
 * If the build side exceeds the memory limit, both sides are partitioned to temporary files by
 * hash, and the steps run for each pair of partitions, recursively.
 */
#include "postgres.h"

#include "base/compat.h"
#include "exec/expr/comparison.h"
#include "exec/nodes/plan_fields.h"
#include "exec/nodes/runtime_filter.h"
#include "exec/runtime/column_buffer.h"
#include "exec/runtime/spill.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "utils/memutils.h"

#include YZ_EXPLAIN_H

static constexpr uint32 NO_ROW = PG_UINT32_MAX;

/* A partition that is still too large at this depth has few keys, and cannot be divided. */
static constexpr int MAX_PARTITION_DEPTH = 3;

/* The planner's cost of emitting one block of rows; see is_outer_known_empty. */
#define SMALL_OUTER_COST (YZ_BLOCK_MAX_ROWS * cpu_tuple_cost)

/* The progress of an outer batch through the chains of its keys. */
typedef struct ProbeState {
    YzBatch *batch;
    uint32 *outer_rows;      /* the rows of `batch` that have candidates left */
    uint32 *candidates;      /* the next inner row for each of outer_rows */
    uint32 active_row_count; /* the length of both arrays */
    uint32 max_candidates;   /* per outer row, in the next iteration */
    uint8 *outer_matched;    /* by row of `batch` */
} ProbeState;

typedef struct HashJoinNode {
    YzNodeState node;
    JoinType type;
    List *outer_keys;
    List *inner_keys;
    List *join_quals;
    List *runtime_filters;
    YzArena *arena;

    YzHashTable *hash_table;
    YzColumnBuffer *inner_rows;
    uint32 inner_row_count;      /* also the index of the inner row of nulls */
    MemoryContext build_context; /* holds the chains, inner_matched and the runtime filters' keys */
    uint32 *first_row;           /* by key id: the head of its chain */
    uint32 *next_row;            /* by inner row: the next with the same key, or NO_ROW */
    Size capacity;               /* of first_row and next_row */
    uint32 chained_row_count;    /* inner rows without a null key */

    /* For right and full joins. */
    uint8 *inner_matched; /* by inner row */
    uint32 next_unmatched_row;
    YzColumnBuffer *null_outer_row;

    bool is_built;
    bool is_partitioned;
    bool is_probing;
    bool is_finished;
    YzSpill *outer_spill;
    YzSpill *inner_spill;
    ProbeState probe;
} HashJoinNode;

static void *get_plan_field(const HashJoinNode *self, int index)
{
    return list_nth(yz_node_get_plan(&self->node)->custom_private, index);
}

static bool returns_unmatched_outer(const HashJoinNode *self)
{
    return self->type == JOIN_LEFT || self->type == JOIN_FULL || self->type == JOIN_ANTI;
}

static bool returns_unmatched_inner(const HashJoinNode *self)
{
    return self->type == JOIN_RIGHT || self->type == JOIN_FULL;
}

static bool is_semi_or_anti_join(const HashJoinNode *self)
{
    return self->type == JOIN_SEMI || self->type == JOIN_ANTI;
}

static void add_runtime_filter(HashJoinNode *self, int key_index)
{
    Oid type = yz_expr_get_type(list_nth(self->outer_keys, key_index))->oid;
    int column_index =
        yz_expr_get_plain_column(list_nth(get_plan_field(self, YZ_JOIN_OUTER_KEYS), key_index));

    if (returns_unmatched_outer(self) || column_index < 0 || !yz_type_sorts_as_int64(type) ||
        !yz_equality_is_int64(list_nth_oid(get_plan_field(self, YZ_JOIN_OPERATORS), key_index)))
        return;
    self->runtime_filters =
        lappend(self->runtime_filters,
                yz_runtime_filter_create(
                    key_index, yz_batch_input_trace_column(self->node.outer, column_index)));
}

static void begin_join(YzNodeState *node)
{
    HashJoinNode *self = (HashJoinNode *)node;

    self->type = intVal(get_plan_field(self, YZ_JOIN_TYPE));
    self->outer_keys =
        yz_expr_compile_list(get_plan_field(self, YZ_JOIN_OUTER_KEYS), node->expr_context);
    self->inner_keys =
        yz_expr_compile_list(get_plan_field(self, YZ_JOIN_INNER_KEYS), node->expr_context);
    self->join_quals =
        yz_expr_compile_list(get_plan_field(self, YZ_JOIN_QUALS), node->expr_context);

    int key_count = list_length(self->inner_keys);
    YzHashKeyDesc *key_descs = palloc(sizeof(YzHashKeyDesc) * key_count);

    for (int i = 0; i < key_count; i++) {
        key_descs[i] = (YzHashKeyDesc){*yz_expr_get_type(list_nth(self->inner_keys, i)),
                                       list_nth_oid(get_plan_field(self, YZ_JOIN_OPERATORS), i),
                                       list_nth_oid(get_plan_field(self, YZ_JOIN_COLLATIONS), i)};
        add_runtime_filter(self, i);
    }
    self->hash_table = yz_hash_table_create(key_descs, key_count);
    self->inner_rows = yz_column_buffer_create(node->inner->types, node->inner->column_count);
    self->build_context =
        AllocSetContextCreate(CurrentMemoryContext, "yezzey join", ALLOCSET_DEFAULT_SIZES);
    self->arena = yz_arena_create();
    if (returns_unmatched_inner(self)) {
        self->null_outer_row =
            yz_column_buffer_create(node->outer->types, node->outer->column_count);
        yz_column_buffer_append_nulls(self->null_outer_row);
    }
    self->outer_spill = yz_spill_create(node->outer->types, node->outer->column_count);
    self->inner_spill = yz_spill_create(node->inner->types, node->inner->column_count);
}

static void clear_table(HashJoinNode *self)
{
    ListCell *cell;

    foreach (cell, self->runtime_filters)
        yz_runtime_filter_clear(lfirst(cell));
    yz_hash_table_reset(self->hash_table);
    yz_column_buffer_reset(self->inner_rows);
    MemoryContextReset(self->build_context);
    self->first_row = MemoryContextAlloc(self->build_context, 0);
    self->next_row = MemoryContextAlloc(self->build_context, 0);
    self->capacity = 0;
    self->inner_row_count = 0;
    self->chained_row_count = 0;
    self->inner_matched = nullptr;
}

/* Adds the inner `batch` to the table. Rows with a null key match nothing and are not chained. */
static void insert_rows(HashJoinNode *self, YzBatch *batch)
{
    YzArena *arena = batch->arena;
    const YzVector **keys = yz_expr_evaluate_list(self->inner_keys, batch);
    const uint8 *nulls = nullptr;

    for (int i = 0; i < list_length(self->inner_keys); i++)
        nulls = yz_mask_or(arena, nulls, keys[i]->nulls, batch->row_count);
    if (nulls != nullptr) {
        YzBatch *null_key_rows =
            returns_unmatched_inner(self) ? yz_batch_filter(batch, nulls) : nullptr;

        if (null_key_rows != nullptr) {
            yz_column_buffer_append(self->inner_rows, null_key_rows);
            self->inner_row_count += null_key_rows->row_count;
        }
        batch = yz_batch_filter(batch, yz_mask_not(arena, nulls, batch->row_count));
        if (batch == nullptr)
            return;
        keys = yz_expr_evaluate_list(self->inner_keys, batch);
    }
    if ((Size)self->inner_row_count + batch->row_count > self->capacity) {
        self->capacity = ((Size)self->inner_row_count + batch->row_count) * 2;
        self->first_row = repalloc_huge(self->first_row, sizeof(uint32) * self->capacity);
        self->next_row = repalloc_huge(self->next_row, sizeof(uint32) * self->capacity);
    }

    uint32 old_key_count = yz_hash_table_get_key_count(self->hash_table);
    YzGroupIds groups = yz_hash_table_lookup(self->hash_table, arena, keys, batch->row_count, true);
    const uint32 *key_ids = yz_group_ids_get_by_row(arena, &groups);

    for (uint32 key_id = old_key_count; key_id < yz_hash_table_get_key_count(self->hash_table);
         key_id++)
        self->first_row[key_id] = NO_ROW;
    for (uint32 i = 0; i < batch->row_count; i++) {
        self->next_row[self->inner_row_count] = self->first_row[key_ids[i]];
        self->first_row[key_ids[i]] = self->inner_row_count++;
    }
    yz_column_buffer_append(self->inner_rows, batch);
    self->chained_row_count += batch->row_count;
}

static void spill_batch(HashJoinNode *self, YzSpill *spill, List *keys, YzBatch *batch)
{
    yz_spill_write(spill, batch,
                   yz_hash_table_compute_hashes(self->hash_table, batch->arena,
                                                yz_expr_evaluate_list(keys, batch),
                                                batch->row_count));
}

/* Moves the table's rows and the rest of both inputs to new partitions. */
static void repartition_inputs(HashJoinNode *self)
{
    YzBatch *batch;

    self->is_partitioned = true;
    yz_spill_repartition(self->inner_spill);
    yz_spill_repartition(self->outer_spill);
    for (uint32 row = 0;
         (batch = yz_column_buffer_read(self->inner_rows, self->arena, row)) != nullptr;) {
        row += batch->row_count;
        spill_batch(self, self->inner_spill, self->inner_keys, batch);
        yz_arena_reset(self->arena);
    }
    clear_table(self);
    while ((batch = yz_batch_input_next_or_spilled(self->node.inner, self->inner_spill)) != nullptr)
        spill_batch(self, self->inner_spill, self->inner_keys, batch);
    while ((batch = yz_batch_input_next_or_spilled(self->node.outer, self->outer_spill)) != nullptr)
        spill_batch(self, self->outer_spill, self->outer_keys, batch);
}

static bool should_repartition(const HashJoinNode *self)
{
    Size memory_bytes = yz_hash_table_get_memory_bytes(self->hash_table) +
                        yz_column_buffer_get_memory_bytes(self->inner_rows) +
                        (2 * sizeof(uint32) * self->inner_row_count);

    return memory_bytes > get_hash_memory_limit() &&
           self->inner_row_count > YZ_BLOCK_MAX_ROWS / 8 &&
           yz_hash_table_get_key_count(self->hash_table) > 1 &&
           yz_spill_get_depth(self->inner_spill) < MAX_PARTITION_DEPTH;
}

/*
 * Tests the outer side for emptiness before the build, if the plan asks for that. Skips the test
 * for a large outer side with runtime filters, whose read-ahead would start before they are filled.
 */
static bool is_outer_known_empty(HashJoinNode *self)
{
    const YzBatchInput *outer = self->node.outer;

    if (!boolVal(get_plan_field(self, YZ_JOIN_OUTER_FIRST)) ||
        (self->runtime_filters != NIL && outer->child->plan->total_cost > SMALL_OUTER_COST))
        return false;
    clear_table(self);
    return yz_batch_input_is_empty(self->node.outer);
}

/* Returns false if the inputs were repartitioned instead. */
static bool build_table(HashJoinNode *self)
{
    YzBatch *batch;
    ListCell *cell;

    clear_table(self);
    while ((batch = yz_batch_input_next_or_spilled(self->node.inner, self->inner_spill)) !=
           nullptr) {
        insert_rows(self, batch);
        if (should_repartition(self)) {
            repartition_inputs(self);
            return false;
        }
    }
    if (returns_unmatched_outer(self))
        yz_column_buffer_append_nulls(self->inner_rows);
    if (returns_unmatched_inner(self))
        self->inner_matched =
            MemoryContextAllocHuge(self->build_context, (Size)self->inner_row_count + 1);
    foreach (cell, self->runtime_filters)
        yz_runtime_filter_fill(lfirst(cell), self->hash_table, self->arena, self->build_context);
    return true;
}

/* Builds the table for the next pair of partitions. Returns false if there is none. */
static bool build_next_partition(HashJoinNode *self)
{
    /* Both spills must advance, so this must not short-circuit. */
    while (yz_spill_next_partition(self->inner_spill) &
           yz_spill_next_partition(self->outer_spill)) {
        if (build_table(self))
            return true;
    }
    return false;
}

static void start_probing(HashJoinNode *self)
{
    self->is_probing = true;
    self->next_unmatched_row = 0;
    if (self->inner_matched != nullptr)
        memset(self->inner_matched, false, self->inner_row_count);
}

/* Returns the unmatched rows among the next inner rows, or nullptr if those all have a match. */
static YzBatch *make_unmatched_inner_batch(HashJoinNode *self)
{
    Assert(self->inner_matched != nullptr && self->next_unmatched_row < self->inner_row_count);

    YzArena *arena = self->arena;
    YzBatch *inner = yz_column_buffer_read(self->inner_rows, arena, self->next_unmatched_row);
    uint8 *unmatched = yz_mask_fill(arena, false, inner->row_count);

    for (uint32 i = 0; i < inner->row_count && self->next_unmatched_row < self->inner_row_count;
         i++)
        unmatched[i] = !self->inner_matched[self->next_unmatched_row++];

    YzBatch *outer = yz_column_buffer_select(
        self->null_outer_row, arena, YZ_ZEROS(arena, uint32, inner->row_count), inner->row_count);

    return yz_batch_filter(yz_batch_concatenate(arena, outer, inner), unmatched);
}

/* Joins `outer` when each row needs at most one match, so that no outer row is repeated. */
static YzBatch *join_single_matches(HashJoinNode *self, YzBatch *outer, YzGroupIds *groups)
{
    Assert(self->join_quals == NIL);

    YzArena *arena = outer->arena;
    const uint32 id_count = groups->perfect_hash != nullptr
                                ? groups->perfect_hash->used_bucket_count
                                : groups->row_count;
    const uint32 *key_ids =
        groups->perfect_hash != nullptr ? groups->group_id_by_bucket : groups->group_id_by_row;
    const uint32 *first_row = self->first_row;
    const uint32 no_match_row = returns_unmatched_outer(self) ? self->inner_row_count : 0;
    const uint8 *found = self->type == JOIN_LEFT || self->type == JOIN_FULL
                             ? nullptr
                             : yz_group_ids_get_found_mask(arena, groups);
    uint32 *restrict inner_rows = YZ_ARRAY(arena, uint32, id_count);

    for (uint32 i = 0; self->inner_matched != nullptr && i < id_count; i++) {
        if (key_ids[i] != YZ_NO_GROUP)
            self->inner_matched[first_row[key_ids[i]]] = true;
    }
    if (self->type == JOIN_ANTI) {
        if (found == nullptr)
            return nullptr;
        found = yz_mask_not(arena, found, outer->row_count);
    }
    if (found != nullptr && groups->perfect_hash == nullptr) {
        /* Look up inner rows only for the outer rows that are returned. */
        YzBatch *filtered = yz_batch_filter(outer, found);

        if (filtered == nullptr)
            return nullptr;
        for (uint32 i = 0; i < filtered->row_count; i++)
            inner_rows[i] = self->type == JOIN_ANTI
                                ? no_match_row
                                : first_row[key_ids[yz_batch_get_selection(filtered)[i]]];
        return yz_batch_concatenate(
            arena, filtered,
            yz_column_buffer_select(self->inner_rows, arena, inner_rows, filtered->row_count));
    }
    for (uint32 i = 0; i < id_count; i++)
        inner_rows[i] = key_ids[i] != YZ_NO_GROUP ? first_row[key_ids[i]] : no_match_row;

    YzGroupIds inner = {groups->row_count, groups->perfect_hash, inner_rows, inner_rows};
    YzBatch *joined = yz_batch_concatenate(
        arena, outer, yz_column_buffer_lookup(self->inner_rows, arena, &inner));

    return found != nullptr ? yz_batch_filter(joined, found) : joined;
}

static void start_chain_probe(HashJoinNode *self, YzBatch *outer, YzGroupIds *groups)
{
    const uint32 *key_ids = yz_group_ids_get_by_row(outer->arena, groups);
    ProbeState *probe = &self->probe;

    *probe = (ProbeState){.batch = outer,
                          .outer_rows = YZ_ARRAY(outer->arena, uint32, outer->row_count),
                          .candidates = YZ_ARRAY(outer->arena, uint32, outer->row_count),
                          .max_candidates = is_semi_or_anti_join(self) ? 1 : YZ_BLOCK_MAX_ROWS,
                          .outer_matched = yz_mask_fill(outer->arena, false, outer->row_count)};
    for (uint32 row = 0; row < outer->row_count; row++) {
        if (key_ids[row] != YZ_NO_GROUP) {
            probe->outer_rows[probe->active_row_count] = row;
            probe->candidates[probe->active_row_count++] = self->first_row[key_ids[row]];
        }
    }
}

static YzBatch *make_joined_batch(HashJoinNode *self, const uint32 *outer_rows,
                                  const uint32 *inner_rows, uint32 pair_count)
{
    YzArena *arena = self->arena;

    if (pair_count == 0)
        return nullptr;
    return yz_batch_concatenate(
        arena, yz_batch_select(arena, self->probe.batch, outer_rows, pair_count),
        yz_column_buffer_select(self->inner_rows, arena, inner_rows, pair_count));
}

/*
 * Tests up to `max_candidates` more candidates of each active outer row, and returns the matches.
 * The limit doubles on each call, so a semi or anti join tests few pairs past the first match.
 */
static YzBatch *probe_chains(HashJoinNode *self)
{
    Assert(self->probe.active_row_count > 0 && self->probe.active_row_count <= YZ_BLOCK_MAX_ROWS);

    ProbeState *probe = &self->probe;
    const uint32 max_candidates =
        Min(probe->max_candidates, YZ_BLOCK_MAX_ROWS / probe->active_row_count);
    uint32 *outer_rows = YZ_ARRAY(self->arena, uint32, probe->active_row_count * max_candidates);
    uint32 *inner_rows = YZ_ARRAY(self->arena, uint32, probe->active_row_count * max_candidates);
    uint32 pair_count = 0;

    for (uint32 i = 0; i < probe->active_row_count; i++) {
        uint32 candidate = probe->candidates[i];

        for (uint32 tested_count = 0; tested_count < max_candidates && candidate != NO_ROW;
             tested_count++) {
            outer_rows[pair_count] = probe->outer_rows[i];
            inner_rows[pair_count++] = candidate;
            candidate = self->next_row[candidate];
        }
        probe->candidates[i] = candidate;
    }

    YzBatch *pairs = make_joined_batch(self, outer_rows, inner_rows, pair_count);
    const uint8 *row_mask = nullptr;
    uint8 *keep_mask = YZ_ARRAY(self->arena, uint8, pair_count);
    const bool stops_at_first_match = is_semi_or_anti_join(self);
    uint32 remaining_count = 0;
    ListCell *cell;

    foreach (cell, self->join_quals)
        row_mask = yz_expr_evaluate_mask(lfirst(cell), pairs, row_mask);
    for (uint32 i = 0; i < pair_count; i++) {
        keep_mask[i] = (row_mask == nullptr || row_mask[i]) &&
                       !(stops_at_first_match && probe->outer_matched[outer_rows[i]]);
        probe->outer_matched[outer_rows[i]] |= keep_mask[i];
    }
    for (uint32 i = 0; self->inner_matched != nullptr && i < pair_count; i++)
        self->inner_matched[inner_rows[i]] |= keep_mask[i];
    for (uint32 i = 0; i < probe->active_row_count; i++) {
        if (probe->candidates[i] != NO_ROW &&
            !(stops_at_first_match && probe->outer_matched[probe->outer_rows[i]])) {
            probe->outer_rows[remaining_count] = probe->outer_rows[i];
            probe->candidates[remaining_count++] = probe->candidates[i];
        }
    }
    probe->active_row_count = remaining_count;
    probe->max_candidates = max_candidates * 2;
    return self->type == JOIN_ANTI ? nullptr : yz_batch_filter(pairs, keep_mask);
}

static YzBatch *make_unmatched_outer_batch(HashJoinNode *self)
{
    Assert(self->probe.active_row_count == 0);

    const uint32 row_count = self->probe.batch->row_count;
    const uint8 *unmatched = yz_mask_not(self->arena, self->probe.outer_matched, row_count);
    const uint32 unmatched_count = yz_mask_count(unmatched, row_count);
    uint32 *inner_rows = YZ_ARRAY(self->arena, uint32, unmatched_count);

    for (uint32 i = 0; i < unmatched_count; i++)
        inner_rows[i] = self->inner_row_count;
    return make_joined_batch(
        self, yz_mask_to_selection(self->arena, unmatched, row_count, unmatched_count), inner_rows,
        unmatched_count);
}

/*
 * Looks up the next outer batch. Returns its joined rows, or starts `self->probe` on it and returns
 * nullptr.
 */
static YzBatch *probe_next_batch(HashJoinNode *self)
{
    YzBatch *outer = self->chained_row_count > 0 || returns_unmatched_outer(self)
                         ? yz_batch_input_next_or_spilled(self->node.outer, self->outer_spill)
                         : nullptr;

    self->is_probing = outer != nullptr;
    if (outer == nullptr)
        return nullptr;

    YzGroupIds groups = yz_hash_table_lookup(self->hash_table, outer->arena,
                                             yz_expr_evaluate_list(self->outer_keys, outer),
                                             outer->row_count, false);

    if (self->join_quals == NIL &&
        (is_semi_or_anti_join(self) ||
         yz_hash_table_get_key_count(self->hash_table) == self->chained_row_count))
        return join_single_matches(self, outer, &groups);
    start_chain_probe(self, outer, &groups);
    return nullptr;
}

static YzBatch *fetch_next_batch(YzNodeState *node)
{
    HashJoinNode *self = (HashJoinNode *)node;
    YzBatch *joined = nullptr;

    while (joined == nullptr && !self->is_finished) {
        CHECK_FOR_INTERRUPTS();
        yz_arena_reset(self->arena);
        if (self->probe.active_row_count > 0) {
            joined = probe_chains(self);
        } else if (self->probe.batch != nullptr) {
            joined = returns_unmatched_outer(self) ? make_unmatched_outer_batch(self) : nullptr;
            self->probe.batch = nullptr;
        } else if (self->is_probing) {
            joined = probe_next_batch(self);
        } else if (self->is_built && self->inner_matched != nullptr &&
                   self->next_unmatched_row < self->inner_row_count) {
            joined = make_unmatched_inner_batch(self);
        } else if (!self->is_built && is_outer_known_empty(self)) {
            self->is_finished = true;
        } else {
            self->is_finished =
                (self->is_built || !build_table(self)) && !build_next_partition(self);
            self->is_built = true;
            start_probing(self);
        }
        joined = yz_node_filter(node, joined, nullptr, nullptr);
    }
    return joined;
}

static void end_join(YzNodeState *node)
{
    yz_spill_reset(((HashJoinNode *)node)->outer_spill);
    yz_spill_reset(((HashJoinNode *)node)->inner_spill);
}

static void rescan_join(YzNodeState *node)
{
    HashJoinNode *self = (HashJoinNode *)node;

    self->probe = (ProbeState){};
    self->is_finished = false;
    if (self->is_built && !self->is_partitioned && node->inner->child->chgParam == nullptr) {
        start_probing(self);
        return;
    }
    self->is_probing = false;
    end_join(node);
    yz_batch_input_rescan(node->inner);
    self->is_built = false;
    self->is_partitioned = false;
}

static void explain_join(YzNodeState *node, List *ancestors, ExplainState *explain)
{
    static const char *const names[] = {[JOIN_INNER] = "Inner", [JOIN_LEFT] = "Left",
                                        [JOIN_RIGHT] = "Right", [JOIN_FULL] = "Full",
                                        [JOIN_SEMI] = "Semi",   [JOIN_ANTI] = "Anti"};
    HashJoinNode *self = (HashJoinNode *)node;

    ExplainPropertyText("Join Type", names[self->type], explain);
    yz_node_explain_expressions(node, "Hash Cond", get_plan_field(self, YZ_JOIN_CLAUSES), ancestors,
                                explain);
    yz_node_explain_expressions(node, "Join Filter", get_plan_field(self, YZ_JOIN_QUALS), ancestors,
                                explain);
    yz_explain_disk_usage(yz_spill_get_written_bytes(self->outer_spill) +
                              yz_spill_get_written_bytes(self->inner_spill),
                          explain);
}

static List *trace_join_column(YzNodeState *node, int column_index)
{
    return column_index < node->outer->column_count &&
                   !returns_unmatched_inner((HashJoinNode *)node)
               ? yz_batch_input_trace_column(node->outer, column_index)
               : NIL;
}

const YzNodeMethods yz_hash_join_methods = {.plan_methods = {"YezzeyHashJoin", yz_node_create},
                                            .exec_methods = &yz_node_exec_methods,
                                            .state_size = sizeof(HashJoinNode),
                                            .begin = begin_join,
                                            .next_batch = fetch_next_batch,
                                            .rescan = rescan_join,
                                            .end = end_join,
                                            .explain = explain_join,
                                            .trace_column = trace_join_column};
