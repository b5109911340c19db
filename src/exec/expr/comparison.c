/*
 * On a vector, a comparison with a constant is a range test on int64 values. The range is found by
 * binary search with PostgreSQL's own comparison function, so cross-type operators need no special
 * code, and is cached while the constant and the scale stay the same. With frame-of-reference
 * encoding, the range is translated to codes and nothing is decoded.
 *
 * On a block, the constant is compared with the min and max, and for equality also looked up in the
 * Bloom filter.
 */
#include "postgres.h"

#include <math.h>

#include "access/nbtree.h"
#include "access/transam.h"
#include "base/compat.h"
#include "catalog/pg_type.h"
#include "exec/expr/comparison.h"
#include "format/bloom.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/pg_locale.h"
#include "utils/typcache.h"

static Oid get_default_btree_family(Oid type)
{
    return lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
}

int yz_get_operator_strategy(Oid opno)
{
    Oid left;
    Oid right;

    if (!OidIsValid(opno) || opno >= FirstGenbkiObjectId)
        return 0;
    op_input_types(opno, &left, &right);
    if (!OidIsValid(left) || IsPolymorphicType(left) || left == RECORDOID)
        return 0;

    Oid family = get_default_btree_family(left);
    Oid negator = get_negator(opno);
    int strategy = get_op_opfamily_strategy(opno, family);

    if (strategy == 0 && get_op_opfamily_strategy(negator, family) == BTEqualStrategyNumber)
        return YZ_NOT_EQUAL_STRATEGY;
    return strategy;
}

bool yz_equality_is_bytewise(Oid type, Oid collation)
{
    if (type == TEXTOID)
        return OidIsValid(collation) && get_collation_isdeterministic(collation);
    return type == BYTEAOID || type == UUIDOID;
}

bool yz_equality_is_int64(Oid opno)
{
    Oid left;
    Oid right;

    op_input_types(opno, &left, &right);
    if (left == ANYENUMOID && opno < FirstGenbkiObjectId)
        return true;
    if (yz_get_operator_strategy(opno) != BTEqualStrategyNumber)
        return false;
    if (left != right)
        return yz_type_is_integer(left) && yz_type_is_integer(right);
    return yz_type_sorts_as_int64(left) || left == OIDOID || left == CHAROID;
}

YzComparison *yz_comparison_create(Oid opno, Oid collation)
{
    int strategy = yz_get_operator_strategy(opno);
    Oid left;
    Oid right;

    if (strategy == 0)
        return nullptr;
    op_input_types(opno, &left, &right);

    /*
     * This conversion is not monotonic: a local time that a DST transition skips maps to a later
     * instant than the times just after it.
     */
    if (left == TIMESTAMPOID && right == TIMESTAMPTZOID)
        return nullptr;

    YzComparison *comparison = palloc0(sizeof(YzComparison));

    comparison->strategy = strategy;
    comparison->column_type = yz_get_type(left);
    comparison->value_type = yz_get_type(right);
    comparison->collation = collation;
    comparison->has_bytewise_equality = left == right && yz_equality_is_bytewise(left, collation);
    comparison->has_bytewise_order =
        comparison->has_bytewise_equality && (left != TEXTOID || yz_collation_is_c(collation));
    fmgr_info(get_opfamily_proc(get_default_btree_family(left), left, right, BTORDER_PROC),
              &comparison->order_function);
    return comparison;
}

static int compare_datums(YzComparison *comparison, Datum column_value, Datum constant)
{
    return DatumGetInt32(FunctionCall2Coll(&comparison->order_function, comparison->collation,
                                           column_value, constant));
}

static int compare_int64(YzComparison *comparison, YzArena *arena, int64 value, int scale,
                         Datum constant)
{
    const YzType *type = &comparison->column_type;

    if (scale >= 0)
        return compare_datums(comparison, yz_scaled_to_datum(arena, type->kind, value, scale),
                              constant);
    if (type->oid == DATEOID && !IS_VALID_DATE(value))
        value = value < 0 ? DATEVAL_NOBEGIN : DATEVAL_NOEND;
    return compare_datums(comparison, (Datum)value, constant);
}

/*
 * Returns the first value from `low` to `high` whose comparison with `constant` returns at least
 * `min_order`, or `high` + 1.
 */
static int128 find_lower_bound(YzComparison *comparison, YzArena *arena, int128 low, int128 high,
                               int scale, Datum constant, int min_order)
{
    while (low <= high) {
        int128 middle = low + ((high - low) / 2);

        if (compare_int64(comparison, arena, (int64)middle, scale, constant) >= min_order)
            high = middle - 1;
        else
            low = middle + 1;
    }
    return low;
}

/* Caches the range of int64 values at `scale` that pass; for <>, the range that fails. */
static void compute_range(YzComparison *comparison, YzArena *arena, int scale, Datum constant)
{
    const YzType *type = &comparison->column_type;
    const YzType *value_type = &comparison->value_type;
    int128 high = scale >= 0 ? PG_INT64_MAX : PG_INT64_MAX >> (64 - (BITS_PER_BYTE * type->length));
    int128 low = -high - 1;

    if (type->oid == BOOLOID) {
        low = 0;
        high = 1;
    }

    int128 first_equal = find_lower_bound(comparison, arena, low, high, scale, constant, 0);
    int128 first_greater =
        find_lower_bound(comparison, arena, first_equal, high, scale, constant, 1);

    if (comparison->strategy == BTLessStrategyNumber)
        high = first_equal - 1;
    else if (comparison->strategy == BTGreaterStrategyNumber)
        low = first_greater;
    else {
        low = comparison->strategy == BTLessEqualStrategyNumber ? low : first_equal;
        high = comparison->strategy == BTGreaterEqualStrategyNumber ? high : first_greater - 1;
    }

    MemoryContext old_context = MemoryContextSwitchTo(comparison->order_function.fn_mcxt);
    Datum copy = datumCopy(constant, value_type->by_value, value_type->length);

    MemoryContextSwitchTo(old_context);
    if (comparison->has_range && !value_type->by_value)
        pfree(DatumGetPointer(comparison->range_value));
    comparison->has_range = true;
    comparison->range_value = copy;
    comparison->range_scale = scale;
    comparison->is_range_empty = low > high;
    comparison->min = (int64)low;
    comparison->max = (int64)high;
}

/* One unsigned comparison tests both ends of a range. */
YZ_KERNEL static void test_code_range(const YzVector *vector, uint64 first_code, uint64 span,
                                      uint8 is_negated, uint8 *restrict mask)
{
    const uint32 row_count = vector->row_count;

    YZ_FOR_CODE_WIDTH(vector, for (uint32 i = 0; i < row_count; i++) mask[i] =
                                  ((Code)(codes[i] - (Code)first_code) <= (Code)span) ^ is_negated);
}

/* Returns a mask of the rows from `min` to `max`, or of the others if `is_negated`. */
static const uint8 *test_value_range(YzArena *arena, const YzVector *vector, int64 min, int64 max,
                                     bool is_negated)
{
    Assert(min <= max);

    uint64 first_code = min;
    uint64 last_code = max;
    int64 low;
    int64 high;

    if (yz_vector_get_bounds(vector, &low, &high)) {
        if (min <= low && max >= high)
            return yz_mask_fill(arena, !is_negated, vector->row_count);
        if (min > high || max < low)
            return yz_mask_fill(arena, is_negated, vector->row_count);
        first_code = min <= low ? 0 : (((uint64)min - low - 1) / vector->step) + 1;
        last_code = ((uint64)Min(max, high) - low) / vector->step;
        if (first_code > last_code)
            return yz_mask_fill(arena, is_negated, vector->row_count);
    } else {
        vector = yz_make_flat_vector(arena, vector->kind, vector->row_count,
                                     yz_vector_get_int64s(arena, vector), nullptr);
    }

    uint8 *mask = YZ_ARRAY(arena, uint8, vector->row_count);

    test_code_range(vector, first_code, last_code - first_code, is_negated, mask);
    return mask;
}

const uint8 *yz_comparison_evaluate(YzComparison *comparison, YzArena *arena,
                                    const YzVector *column, Datum constant)
{
    const YzType *value_type = &comparison->value_type;
    int scale = yz_vector_is_scaled(column) ? column->scale : YZ_UNSCALED;
    bool is_negated = comparison->strategy == YZ_NOT_EQUAL_STRATEGY;

    if (scale < 0 && !yz_type_sorts_as_int64(comparison->column_type.oid))
        return nullptr;
    if (!comparison->has_range || comparison->range_scale != scale ||
        !datumIsEqual(comparison->range_value, constant, value_type->by_value, value_type->length))
        compute_range(comparison, arena, scale, constant);
    if (comparison->is_range_empty)
        return yz_mask_fill(arena, is_negated, column->row_count);
    return test_value_range(arena, column, comparison->min, comparison->max, is_negated);
}

bool yz_min_max_to_datum(YzArena *arena, const YzType *type, const YzBlockStats *stats,
                         const YzMinMaxValue *bound, Datum *value)
{
    Assert(bound == &stats->min || bound == &stats->max);

    if (stats->min_max_kind == YZ_MIN_MAX_INT64 && yz_type_sorts_as_int64(type->oid))
        *value = (Datum)bound->as_int64;
    else if (stats->min_max_kind == YZ_MIN_MAX_INT64 && type->oid == NUMERICOID)
        *value = yz_scaled_to_datum(arena, YZ_KIND_NUMERIC, bound->as_int64, stats->scale);
    else if (stats->min_max_kind == YZ_MIN_MAX_DOUBLE && type->oid == FLOAT8OID)
        *value = Float8GetDatum(bound->as_double);
    else if (stats->min_max_kind == YZ_MIN_MAX_DOUBLE && type->oid == FLOAT4OID)
        *value = Float4GetDatum((float)bound->as_double);
    else
        return false;
    return true;
}

static const char *get_value_bytes(const YzType *type, Datum value, Size *length)
{
    Assert(!type->by_value);

    const char *pointer = DatumGetPointer(value);

    *length = type->length > 0 ? type->length : VARSIZE_ANY_EXHDR(pointer);
    return type->length > 0 ? pointer : VARDATA_ANY(pointer);
}

/*
 * Compares the min and the max of `stats` with `constant`. Where the statistics are inexact,
 * `*min_order` may be too low and `*max_order` too high.
 */
static void compare_min_max(YzComparison *comparison, YzArena *arena, const YzBlockStats *stats,
                            Datum constant, int *min_order, int *max_order)
{
    const YzType *type = &comparison->column_type;
    bool is_equality = comparison->strategy == BTEqualStrategyNumber ||
                       comparison->strategy == YZ_NOT_EQUAL_STRATEGY;
    Datum min;
    Datum max;

    *min_order = -1;
    *max_order = 1;
    if (yz_min_max_to_datum(arena, type, stats, &stats->min, &min) &&
        yz_min_max_to_datum(arena, type, stats, &stats->max, &max)) {
        *min_order = compare_datums(comparison, min, constant);
        *max_order = compare_datums(comparison, max, constant);
    } else if (stats->min_max_kind == YZ_MIN_MAX_DOUBLE && type->oid == NUMERICOID) {
        double approximation =
            DatumGetFloat8(DirectFunctionCall1(numeric_float8_no_overflow, constant));

        if (isnan(approximation))
            return;
        if (float8_gt(stats->min.as_double, nextafter(approximation, INFINITY)))
            *min_order = 1;
        if (float8_lt(stats->max.as_double, nextafter(approximation, -INFINITY)))
            *max_order = -1;
    } else if (stats->min_max_kind == YZ_MIN_MAX_PREFIX &&
               (is_equality ? comparison->has_bytewise_equality : comparison->has_bytewise_order)) {
        YzMinMaxValue prefix = {.prefix = {}};
        Size length;
        const char *bytes = get_value_bytes(type, constant, &length);

        memcpy(prefix.prefix, bytes, Min(length, sizeof(prefix.prefix)));
        if (memcmp(stats->min.prefix, prefix.prefix, sizeof(prefix.prefix)) > 0)
            *min_order = 1;
        if (memcmp(stats->max.prefix, prefix.prefix, sizeof(prefix.prefix)) < 0)
            *max_order = -1;
    }
}

static YzPruneResult classify_block(int strategy, int min_order, int max_order)
{
    Assert(strategy >= BTLessStrategyNumber && strategy <= YZ_NOT_EQUAL_STRATEGY);

    bool has_no_match;
    bool has_only_matches;

    switch (strategy) {
    case BTLessStrategyNumber:
    case BTGreaterEqualStrategyNumber:
        has_no_match = min_order >= 0;
        has_only_matches = max_order < 0;
        break;
    case BTLessEqualStrategyNumber:
    case BTGreaterStrategyNumber:
        has_no_match = min_order > 0;
        has_only_matches = max_order <= 0;
        break;
    default:
        has_no_match = min_order > 0 || max_order < 0;
        has_only_matches = min_order == 0 && max_order == 0;
    }
    if (!has_no_match && !has_only_matches)
        return YZ_MATCH_SOME;

    /* The switch evaluated <, <= or =. The strategies >=, > and <> are their negations. */
    return has_only_matches == (strategy <= BTEqualStrategyNumber) ? YZ_MATCH_ALL : YZ_MATCH_NONE;
}

/* Returns false if the Bloom filter cannot be probed with a `value` of this type. */
static bool compute_bloom_hash(const YzComparison *comparison, Datum value, uint64 *hash)
{
    const YzType *type = &comparison->value_type;
    Size length;

    if (yz_type_is_integer(type->oid) ||
        (type->oid == comparison->column_type.oid && yz_type_sorts_as_int64(type->oid))) {
        *hash = yz_bloom_hash_int((int64)value);
    } else if (yz_type_is_float(type->oid)) {
        *hash = yz_bloom_hash_float(type->oid == FLOAT4OID ? DatumGetFloat4(value)
                                                           : DatumGetFloat8(value));
    } else if (type->oid == NUMERICOID || comparison->has_bytewise_equality) {
        const char *bytes = get_value_bytes(type, value, &length);

        *hash = type->oid == NUMERICOID ? yz_bloom_hash_numeric(bytes, length)
                                        : yz_bloom_hash_bytes(bytes, length);
    } else {
        return false;
    }
    return true;
}

YzPruneResult yz_comparison_check_block(YzComparison *comparison, YzArena *arena,
                                        const YzBlock *block, AttrNumber attribute, Datum constant)
{
    Assert(attribute > 0);

    const YzBlockStats *stats = yz_block_get_stats(block, attribute);
    int min_order;
    int max_order;

    if (stats == nullptr)
        return YZ_MATCH_SOME;
    if (stats->null_count == yz_block_get_row_count(block))
        return YZ_MATCH_NONE;
    compare_min_max(comparison, arena, stats, constant, &min_order, &max_order);

    YzPruneResult result = classify_block(comparison->strategy, min_order, max_order);

    if (result == YZ_MATCH_SOME && comparison->strategy == BTEqualStrategyNumber) {
        size_t bloom_size;
        const char *bloom = yz_block_get_bloom(block, attribute, &bloom_size);
        uint64 hash;

        if (bloom != nullptr && compute_bloom_hash(comparison, constant, &hash) &&
            !yz_bloom_may_contain(bloom, bloom_size, hash))
            return YZ_MATCH_NONE;
    }
    return result == YZ_MATCH_ALL && stats->null_count > 0 ? YZ_MATCH_SOME : result;
}
