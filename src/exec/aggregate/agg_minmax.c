/*
 * min and max, and bool_and and bool_or, which are those of booleans.
 *
 * Where a batch has few perfect hash buckets, it is first reduced to one row per bucket by
 * comparing codes. States are then updated by a loop for int64 values, doubles or scaled numerics;
 * other types call the transition function. One loop serves both min and max, because inverting all
 * bits reverses the order of integers.
 */
#include "postgres.h"

#include "base/compat.h"
#include "catalog/pg_type.h"
#include "exec/aggregate/agg_fmgr.h"
#include "exec/expr/comparison.h"
#include "utils/float.h"
#include "utils/lsyscache.h"

/* Sets each accumulator in `max_codes` to the maximum of its rows' codes XOR `inversion`. */
YZ_KERNEL static void find_max_codes(const YzPerfectHash *perfect_hash, const YzVector *vector,
                                     uint64 inversion, uint64 *restrict max_codes)
{
    if (perfect_hash->bucket_by_row == nullptr) {
        YZ_FOR_CODE_WIDTH(vector, {
            const uint32 row_count = perfect_hash->row_count;
            Code best = 0;

            for (uint32 i = 0; i < row_count; i++)
                best = Max(best, (Code)(codes[i] ^ (Code)inversion));
            max_codes[0] = best;
        });
        return;
    }
    YZ_FOR_CODE_WIDTH(vector, YZ_FOR_EACH_ROW_ACCUMULATOR(perfect_hash, {
                          uint64 code = (Code)(codes[row] ^ (Code)inversion);
                          uint64 best = max_codes[accumulator_index];

                          max_codes[accumulator_index] = Max(best, code);
                      }));
}

/*
 * Returns a vector with the min or max of each non-empty bucket, and changes `*groups` to match.
 * The int64 values of `vector` must be in value order.
 */
static const YzVector *preaggregate_min_max(const YzAggregate *aggregate, YzArena *arena,
                                            YzGroupIds *groups, const YzVector *vector)
{
    Assert(groups->perfect_hash != nullptr);

    const YzPerfectHash *perfect_hash = groups->perfect_hash;
    uint64 inversion = aggregate->is_max ? 0 : PG_UINT64_MAX;
    YzVector *ordered = yz_vector_shallow_copy(arena, vector);
    int64 min;
    int64 max;

    if (vector->code_width == 0 || !yz_vector_get_bounds(vector, &min, &max)) {
        ordered = yz_make_flat_vector(arena, vector->kind, vector->row_count,
                                      yz_vector_get_int64s(arena, vector), nullptr);
        ordered->scale = vector->scale;

        /* Flipping the sign bit maps signed order to unsigned order. */
        inversion ^= (uint64)PG_INT64_MIN;
    }

    uint64 *max_codes =
        YZ_ZEROS(arena, uint64, (Size)perfect_hash->bucket_count * YZ_ACCUMULATOR_COUNT);
    uint64 *codes = YZ_ARRAY(arena, uint64, perfect_hash->used_bucket_count);
    uint32 *group_id_by_row = YZ_ARRAY(arena, uint32, perfect_hash->used_bucket_count);
    uint32 row_count = 0;

    find_max_codes(perfect_hash, ordered, inversion, max_codes);
    inversion &= PG_UINT64_MAX >> (64 - (BITS_PER_BYTE * ordered->code_width));
    for (uint32 i = 0; i < perfect_hash->used_bucket_count; i++) {
        const uint64 *accumulators =
            max_codes + ((Size)perfect_hash->used_buckets[i] * YZ_ACCUMULATOR_COUNT);
        uint64 best = 0;

        for (int accumulator = 0; accumulator < YZ_ACCUMULATOR_COUNT; accumulator++)
            best = Max(best, accumulators[accumulator]);
        codes[row_count] = best ^ inversion;
        group_id_by_row[row_count] = groups->group_id_by_bucket[i];
        row_count += perfect_hash->bucket_sizes[perfect_hash->used_buckets[i]] > 0;
    }
    *groups = (YzGroupIds){.row_count = row_count, .group_id_by_row = group_id_by_row};
    ordered->row_count = row_count;
    ordered->codes = codes;
    ordered->code_width = sizeof(uint64);
    return ordered;
}

static void update_int64_states(YzAggregate *aggregate, const uint32 *group_id_by_row,
                                const int64 *values, uint32 row_count)
{
    YzDatumState *states = (YzDatumState *)aggregate->states;
    const int64 inversion = aggregate->is_max ? 0 : -1;

    for (uint32 i = 0; i < row_count; i++) {
        YzDatumState *state = &states[group_id_by_row[i]];
        bool is_state_better =
            state->is_initialized & (((int64)state->value ^ inversion) > (values[i] ^ inversion));

        state->value = is_state_better ? state->value : (Datum)values[i];
        state->is_initialized = true;
    }
}

/*
 * Returns false at a state of another scale. The caller may then repeat the rows that were already
 * applied, which does not change a min or max.
 */
static bool try_update_scaled_states(YzAggregate *aggregate, const uint32 *group_id_by_row,
                                     const int64 *values, uint32 row_count, int scale)
{
    YzDatumState *states = (YzDatumState *)aggregate->states;
    const int64 inversion = aggregate->is_max ? 0 : -1;

    for (uint32 i = 0; i < row_count; i++) {
        YzDatumState *state = &states[group_id_by_row[i]];

        if (unlikely(!state->is_initialized))
            *state = (YzDatumState){(Datum)values[i], true, false, true, (int8)scale};
        else if (unlikely(!state->is_scaled || state->scale != scale))
            return false;
        state->value = Max((int64)state->value ^ inversion, values[i] ^ inversion) ^ inversion;
    }
    return true;
}

/* Of equal values, such as +0 and -0, the later one is kept. */
static void update_double_states(YzAggregate *aggregate, const uint32 *group_id_by_row,
                                 const double *values, uint32 row_count)
{
    YzDatumState *states = (YzDatumState *)aggregate->states;

    for (uint32 i = 0; i < row_count; i++) {
        YzDatumState *state = &states[group_id_by_row[i]];
        double best = DatumGetFloat8(state->value);

        if (!state->is_initialized ||
            !(aggregate->is_max ? float8_gt(best, values[i]) : float8_lt(best, values[i])))
            *state = (YzDatumState){Float8GetDatum(values[i]), true, false};
    }
}

static void update_min_max(YzAggregate *aggregate, YzArena *arena, YzGroupIds *input_groups,
                           const YzVector *const *arguments)
{
    const YzVector *vector = arguments[0];
    const Oid type = aggregate->input_type.oid;
    YzGroupIds groups = *input_groups;

    if (yz_should_preaggregate(&groups) &&
        (yz_vector_is_scaled(vector) || yz_type_sorts_as_int64(type))) {
        vector = preaggregate_min_max(aggregate, arena, &groups, vector);
    } else if (type == TEXTOID && groups.perfect_hash != nullptr &&
               groups.perfect_hash->bucket_count == 1 &&
               yz_equality_is_bytewise(type, aggregate->aggref->inputcollid)) {
        /* With one group, only the distinct strings need to be compared. */
        const YzPerfectHash *distinct =
            yz_perfect_hash_create(arena, &vector, 1, vector->row_count);

        groups.group_id_by_row = yz_group_ids_get_by_row(arena, input_groups);
        vector = distinct != nullptr ? distinct->values[0] : vector;
        groups.row_count = vector->row_count;
    } else {
        groups.group_id_by_row = yz_group_ids_get_by_row(arena, input_groups);
    }

    if (yz_type_sorts_as_int64(type))
        update_int64_states(aggregate, groups.group_id_by_row, yz_vector_get_int64s(arena, vector),
                            groups.row_count);
    else if (type == FLOAT8OID)
        update_double_states(aggregate, groups.group_id_by_row,
                             yz_vector_get_doubles(arena, vector), groups.row_count);
    else if (type != NUMERICOID || !yz_vector_is_scaled(vector) ||
             !try_update_scaled_states(aggregate, groups.group_id_by_row,
                                       yz_vector_get_int64s(arena, vector), groups.row_count,
                                       vector->scale))
        yz_fmgr_aggregate_update(aggregate, arena, &groups, &vector);
}

bool yz_choose_min_max(YzAggregate *aggregate)
{
    if (!OidIsValid(aggregate->functions.sort_operator))
        return false;
    aggregate->update = update_min_max;
    aggregate->get_result = yz_fmgr_aggregate_get_result;
    aggregate->state_size = sizeof(YzDatumState);
    aggregate->is_max = strcmp(get_opname(aggregate->functions.sort_operator), ">") == 0;
    return true;
}
