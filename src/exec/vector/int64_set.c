/* Binary search in sorted int64 arrays, and block pruning by them. */
#include "postgres.h"

#include "exec/vector/int64_set.h"
#include "format/bloom.h"

/* A block is assumed to match if more values than this are within its min and max. */
static constexpr int MAX_BLOOM_PROBES = 64;

#define ST_SORT sort_int64s
#define ST_ELEMENT_TYPE int64
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

void yz_int64_set_sort(YzInt64Set *set)
{
    sort_int64s(set->values, set->count);
}

/* Returns the index of the first element that is at least `value`, or `set->count`. */
static Size find_lower_bound(const YzInt64Set *set, int64 value)
{
    Size low = 0;
    Size high = set->count;

    while (low < high) {
        Size middle = (low + high) / 2;

        if (set->values[middle] < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool yz_int64_set_overlaps(const YzInt64Set *set, int64 min, int64 max)
{
    Size first = find_lower_bound(set, min);

    return first < set->count && set->values[first] <= max;
}

bool yz_int64_set_may_match_block(const YzInt64Set *set, const YzBlock *block, AttrNumber attribute)
{
    Assert(attribute > 0);

    const YzBlockStats *stats = yz_block_get_stats(block, attribute);

    if (stats == nullptr || stats->min_max_kind != YZ_MIN_MAX_INT64)
        return set->count > 0 &&
               (stats == nullptr || stats->null_count < yz_block_get_row_count(block));

    Size first = find_lower_bound(set, stats->min.as_int64);
    size_t bloom_size;
    const char *bloom = yz_block_get_bloom(block, attribute, &bloom_size);

    for (Size i = first; i < set->count && set->values[i] <= stats->max.as_int64; i++) {
        if (bloom == nullptr || i - first == MAX_BLOOM_PROBES ||
            yz_bloom_may_contain(bloom, bloom_size, yz_bloom_hash_int(set->values[i])))
            return true;
    }
    return false;
}
