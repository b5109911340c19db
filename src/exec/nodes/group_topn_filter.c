/*
 * A Top-N filter per group, below the Sort of DISTINCT ON or of a window whose rank has an upper
 * bound N. For each group it keeps the N best values of the first sort key that is not a group key,
 * and removes the rows whose key sorts after the Nth. Ties pass, and the nodes above compute the
 * exact result. Once memory is full, all rows of new groups pass.
 */
#include "postgres.h"

#include "base/compat.h"
#include "exec/aggregate/agg_hash_table.h"
#include "exec/nodes/batch_input.h"
#include "exec/nodes/plan_fields.h"
#include "utils/datum.h"
#include "utils/sortsupport.h"

/* A group's best keys so far, in sort order. */
typedef struct TopKeys {
    int count;
    NullableDatum *keys;
} TopKeys;

typedef struct GroupTopNFilterNode {
    YzNodeState node;
    int key_column_index;
    SortSupportData sort_support;
    int bound;     /* N */
    bool is_dense; /* equal keys count as one */
    YzAggHashTable *table;
    TopKeys *top_keys; /* by group id */
    uint32 capacity;   /* of top_keys */
} GroupTopNFilterNode;

static void begin_group_topn_filter(YzNodeState *node)
{
    GroupTopNFilterNode *self = (GroupTopNFilterNode *)node;
    List *fields = list_copy_tail(yz_node_get_plan(node)->custom_private, YZ_GROUPING_FIELD_COUNT);

    self->key_column_index = yz_topn_prepare_sort_support(fields, &self->sort_support);
    self->bound = linitial_int(list_nth(fields, YZ_TOPN_BOUNDS));
    self->is_dense = lsecond_int(list_nth(fields, YZ_TOPN_BOUNDS));
    self->table = yz_node_create_agg_hash_table(node, node->outer->column_count);
}

static inline int compare_keys(GroupTopNFilterNode *self, NullableDatum a, NullableDatum b)
{
    return ApplySortComparator(a.value, a.isnull, b.value, b.isnull, &self->sort_support);
}

/* Compares `key` with the group's Nth key. Returns -1 if the group has fewer than N. */
static inline int compare_with_threshold(GroupTopNFilterNode *self, const TopKeys *top_keys,
                                         NullableDatum key)
{
    return top_keys->count == self->bound ? compare_keys(self, key, top_keys->keys[self->bound - 1])
                                          : -1;
}

static int find_insert_index(GroupTopNFilterNode *self, const TopKeys *top_keys, NullableDatum key)
{
    int low = 0;

    for (int high = top_keys->count; low < high;) {
        int middle = (low + high) / 2;

        if (compare_keys(self, top_keys->keys[middle], key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Inserts a copy of `key`. If the group has N keys, evicts the last. */
static void insert_top_key(GroupTopNFilterNode *self, TopKeys *top_keys, NullableDatum key)
{
    Assert(self->bound > 0 && top_keys->count <= self->bound);

    const YzType *type = &self->node.outer->types[self->key_column_index];
    const int index = find_insert_index(self, top_keys, key);

    if (self->is_dense && index < top_keys->count &&
        compare_keys(self, top_keys->keys[index], key) == 0)
        return;

    MemoryContext old_context =
        MemoryContextSwitchTo(self->table->state_context->ecxt_per_tuple_memory);

    if (top_keys->count == self->bound) {
        const NullableDatum last = top_keys->keys[--top_keys->count];

        if (!last.isnull && !type->by_value)
            pfree(DatumGetPointer(last.value));
    } else if (top_keys->count == 0) {
        top_keys->keys = palloc(sizeof(key));
    } else {
        top_keys->keys = repalloc(top_keys->keys, sizeof(key) * (top_keys->count + 1));
    }
    if (!key.isnull)
        key.value = datumCopy(key.value, type->by_value, type->length);
    memmove(top_keys->keys + index + 1, top_keys->keys + index,
            sizeof(key) * (top_keys->count++ - index));
    top_keys->keys[index] = key;
    MemoryContextSwitchTo(old_context);
}

static void reserve_groups(GroupTopNFilterNode *self)
{
    const uint32 group_count = yz_hash_table_get_key_count(self->table->keys);

    if (group_count <= self->capacity)
        return;

    TopKeys *new_top_keys = MemoryContextAllocExtended(
        self->table->state_context->ecxt_per_tuple_memory, sizeof(TopKeys) * group_count * 2,
        MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);

    if (self->capacity > 0) {
        memcpy(new_top_keys, self->top_keys, sizeof(TopKeys) * self->capacity);
        pfree(self->top_keys);
    }
    self->top_keys = new_top_keys;
    self->capacity = group_count * 2;
}

/* Adds the keys of `batch` to their groups, and returns the rows within their group's threshold. */
static YzBatch *filter_batch(GroupTopNFilterNode *self, YzBatch *batch)
{
    const bool can_allocate = !yz_agg_hash_table_is_full(self->table);
    YzGroupIds groups = yz_agg_hash_table_lookup(self->table, batch, can_allocate);
    const uint32 *group_id_by_row = yz_group_ids_get_by_row(batch->arena, &groups);
    const YzVector *keys = yz_batch_get_column(batch, self->key_column_index);
    const Datum *values = yz_vector_get_datums(batch->arena, keys);
    uint8 *keep_mask = yz_mask_fill(batch->arena, true, batch->row_count);

    reserve_groups(self);
    for (uint32 i = 0; i < batch->row_count; i++) {
        const NullableDatum key = {values[i], yz_vector_is_null(keys, i)};

        if (group_id_by_row[i] == YZ_NO_GROUP)
            continue;

        TopKeys *top_keys = &self->top_keys[group_id_by_row[i]];
        const int order = compare_with_threshold(self, top_keys, key);

        if (order < 0 && (can_allocate || top_keys->count == self->bound))
            insert_top_key(self, top_keys, key);
        keep_mask[i] = order <= 0;
    }

    /* Later rows may have tightened the threshold of earlier ones. */
    for (uint32 i = 0; i < batch->row_count; i++) {
        if (keep_mask[i] && group_id_by_row[i] != YZ_NO_GROUP)
            keep_mask[i] =
                compare_with_threshold(self, &self->top_keys[group_id_by_row[i]],
                                       (NullableDatum){values[i], yz_vector_is_null(keys, i)}) <= 0;
    }
    return yz_batch_filter(batch, keep_mask);
}

static YzBatch *fetch_next_batch(YzNodeState *node)
{
    YzBatch *batch;

    while ((batch = yz_batch_input_next(node->outer)) != nullptr) {
        MemoryContext old_context = MemoryContextSwitchTo(batch->arena->context);

        batch = filter_batch((GroupTopNFilterNode *)node, batch);
        MemoryContextSwitchTo(old_context);
        if (batch != nullptr)
            break;
    }
    return batch;
}

static void rescan_group_topn_filter(YzNodeState *node)
{
    GroupTopNFilterNode *self = (GroupTopNFilterNode *)node;

    yz_agg_hash_table_reset(self->table);
    self->capacity = 0;
}

static void explain_group_topn_filter(YzNodeState *node, List *ancestors,
                                      struct ExplainState *explain)
{
    List *fields = yz_node_get_plan(node)->custom_private;

    yz_node_explain_expressions(node, "Group Key", list_nth(fields, YZ_GROUPING_KEYS), ancestors,
                                explain);
    yz_node_explain_expressions(node, "Key",
                                list_make1(list_nth(fields, YZ_GROUPING_FIELD_COUNT + YZ_TOPN_KEY)),
                                ancestors, explain);
}

const YzNodeMethods yz_group_topn_filter_methods = {
    .plan_methods = {"YezzeyGroupTop", yz_node_create},
    .exec_methods = &yz_node_exec_methods,
    .state_size = sizeof(GroupTopNFilterNode),
    .begin = begin_group_topn_filter,
    .next_batch = fetch_next_batch,
    .rescan = rescan_group_topn_filter,
    .explain = explain_group_topn_filter};
