/*
 * A filter holds the minimum and maximum key, and the sorted keys if there are few. A scan skips a
 * block whose statistics or Bloom filter exclude them all.
 */
#include "postgres.h"

#include "exec/nodes/runtime_filter.h"
#include "exec/nodes/scan_pushdown.h"
#include "exec/vector/int64_set.h"

/* With more keys than this, only their range is kept. */
static constexpr int MAX_LISTED_KEYS = 8192;

struct YzRuntimeFilter {
    int key_index;
    bool is_filled;
    YzInt64Set key_set; /* `values` is nullptr if there are too many keys */
    int64 min_key;
    int64 max_key;
};

static bool block_may_match(void *argument, const YzBlock *block, AttrNumber attribute)
{
    const YzRuntimeFilter *filter = argument;
    const YzBlockStats *stats = yz_block_get_stats(block, attribute);

    if (!filter->is_filled)
        return true;
    if (filter->key_set.values != nullptr)
        return yz_int64_set_may_match_block(&filter->key_set, block, attribute);
    return stats == nullptr || stats->min_max_kind != YZ_MIN_MAX_INT64 ||
           (stats->min.as_int64 <= filter->max_key && stats->max.as_int64 >= filter->min_key);
}

YzRuntimeFilter *yz_runtime_filter_create(int key_index, List *column_refs)
{
    Assert(key_index >= 0);

    YzRuntimeFilter *filter = palloc0(sizeof(YzRuntimeFilter));
    ListCell *cell;

    filter->key_index = key_index;
    foreach (cell, column_refs)
        yz_scan_node_add_block_filter(lfirst(cell), block_may_match, filter);
    return filter;
}

void yz_runtime_filter_fill(YzRuntimeFilter *filter, const YzHashTable *table, YzArena *arena,
                            MemoryContext context)
{
    Assert(!filter->is_filled);

    const uint32 key_count = yz_hash_table_get_key_count(table);
    const Size size = sizeof(int64) * key_count;
    const int64 *values = yz_vector_get_int64s(
        arena, yz_hash_table_get_key_column(table, arena, filter->key_index, 0, key_count));

    yz_int64s_get_min_max(values, nullptr, key_count, &filter->min_key, &filter->max_key);
    filter->key_set = (YzInt64Set){nullptr, key_count};
    if (key_count <= MAX_LISTED_KEYS) {
        filter->key_set.values = memcpy(MemoryContextAlloc(context, size), values, size);
        yz_int64_set_sort(&filter->key_set);
    }
    filter->is_filled = true;
}

void yz_runtime_filter_clear(YzRuntimeFilter *filter)
{
    filter->is_filled = false;
}
