/*
 * sum, avg, variance and standard deviation of floats. Results differ from PostgreSQL's only by the
 * order of additions.
 *
 * A batch whose values cannot cause overflow is summed without checks, by perfect hash bucket where
 * there are few. Variances, and batches with very large or non-finite values, are added row by row
 * with PostgreSQL's arithmetic and errors.
 */
#include "postgres.h"

#include "base/compat.h"
#include "base/internals/aggregate_states.h"
#include "exec/aggregate/aggregate_kernel.h"
#include "utils/float.h"
#include "utils/fmgroids.h"

/* Neither sums nor squares of values up to this magnitude can overflow. */
static constexpr double MAX_SAFE_MAGNITUDE = 1e100;

typedef struct FloatState {
    double count;
    double sum;
    double squared_deviation_sum; /* the sum of squared distances from the mean */
} FloatState;

YZ_KERNEL static bool are_magnitudes_safe(const double *values, uint32 row_count)
{
    int64 has_unsafe_value = 0;

    for (uint32 i = 0; i < row_count; i++)
        has_unsafe_value |= !(fabs(values[i]) <= MAX_SAFE_MAGNITUDE);
    return has_unsafe_value == 0;
}

/* The first term is assigned, not added to +0, so that a sum of negative zeros is -0. */
static inline void add_partial_sum(FloatState *state, double count, double sum)
{
    state->sum = state->count == 0 ? sum : state->sum + sum;
    state->count += count;
}

/* The Youngs-Cramer update, rounding and failing as float8_accum does. */
static inline void add_with_deviation(FloatState *state, double value)
{
    const FloatState before = *state;

    state->count += 1;
    state->sum += value;
    if (before.count == 0) {
        state->squared_deviation_sum = isfinite(value) ? 0 : get_float8_nan();
        return;
    }

    double distance = (value * state->count) - state->sum;

    state->squared_deviation_sum += distance * distance / (state->count * before.count);
    if (unlikely(isinf(state->sum) || isinf(state->squared_deviation_sum))) {
        if (!isinf(before.sum) && !isinf(value))
            float_overflow_error();
        state->squared_deviation_sum = get_float8_nan();
    }
}

YZ_KERNEL static void sum_by_bucket(const YzPerfectHash *perfect_hash, const double *values,
                                    double *restrict sums)
{
    if (perfect_hash->bucket_by_row != nullptr) {
        YZ_FOR_EACH_ROW_ACCUMULATOR(perfect_hash, sums[accumulator_index] += values[row]);
        return;
    }

    Size row = 0;

    for (; row + YZ_ACCUMULATOR_COUNT <= perfect_hash->row_count; row += YZ_ACCUMULATOR_COUNT) {
        for (Size accumulator = 0; accumulator < YZ_ACCUMULATOR_COUNT; accumulator++)
            sums[accumulator] += values[row + accumulator];
    }
    for (; row < perfect_hash->row_count; row++)
        sums[0] += values[row];
}

static void preaggregate_sums(FloatState *states, YzArena *arena, const YzGroupIds *groups,
                              const double *values)
{
    Assert(groups->perfect_hash != nullptr);

    const YzPerfectHash *perfect_hash = groups->perfect_hash;
    const Size accumulator_count = (Size)perfect_hash->bucket_count * YZ_ACCUMULATOR_COUNT;
    double *sums = YZ_ARRAY(arena, double, accumulator_count);

    for (Size i = 0; i < accumulator_count; i++)
        sums[i] = -0.0;
    sum_by_bucket(perfect_hash, values, sums);
    for (uint32 i = 0; i < perfect_hash->used_bucket_count; i++) {
        const Size bucket = perfect_hash->used_buckets[i];
        double sum = -0.0;

        for (Size accumulator = 0; accumulator < YZ_ACCUMULATOR_COUNT; accumulator++)
            sum += sums[(bucket * YZ_ACCUMULATOR_COUNT) + accumulator];
        add_partial_sum(&states[groups->group_id_by_bucket[i]], perfect_hash->bucket_sizes[bucket],
                        sum);
    }
}

static void update_float_states(YzAggregate *aggregate, YzArena *arena, YzGroupIds *groups,
                                const YzVector *const *arguments)
{
    FloatState *states = (FloatState *)aggregate->states;
    const uint32 row_count = groups->row_count;
    const double *values = yz_vector_get_doubles(arena, arguments[0]);
    const bool is_safe =
        yz_vector_is_scaled(arguments[0]) || are_magnitudes_safe(values, row_count);

    /* avg does not need the squared deviations, but must raise an error if they overflow. */
    if (!is_safe && aggregate->functions.transition_oid != F_FLOAT8PL)
        aggregate->should_sum_squares = true;
    if (is_safe && !aggregate->should_sum_squares && yz_should_preaggregate(groups)) {
        preaggregate_sums(states, arena, groups, values);
        return;
    }

    const uint32 *group_id_by_row = yz_group_ids_get_by_row(arena, groups);

    for (uint32 i = 0; i < row_count; i++) {
        FloatState *state = &states[group_id_by_row[i]];

        if (aggregate->should_sum_squares) {
            add_with_deviation(state, values[i]);
        } else if (is_safe || state->count == 0) {
            add_partial_sum(state, 1, values[i]);
        } else {
            state->sum = float8_pl(state->sum, values[i]);
            state->count += 1;
        }
    }
}

static bool is_average(const YzAggregate *aggregate)
{
    return aggregate->aggref->aggfnoid == F_AVG_FLOAT8 ||
           aggregate->aggref->aggfnoid == F_AVG_FLOAT4;
}

static Datum get_float_result(YzAggregate *aggregate, void *argument, bool *isnull)
{
    const FloatState *state = argument;

    if (aggregate->functions.transition_oid == F_FLOAT8PL) {
        *isnull = state->count == 0;
        return Float8GetDatum(state->sum);
    }

    /* Unlike sum, avg and the variances start from +0. */
    double sum = 0.0 + state->sum;

    if (is_average(aggregate) && !aggregate->is_partial) {
        *isnull = state->count == 0;
        return Float8GetDatum(*isnull ? 0 : sum / state->count);
    }

    return yz_agg_functions_finalize_serialized(
        aggregate, yz_make_float_accum_state(state->count, sum, state->squared_deviation_sum),
        (Datum)0, isnull);
}

bool yz_choose_float_sum(YzAggregate *aggregate)
{
    Oid function = aggregate->functions.transition_oid;

    if (function != F_FLOAT8PL && function != F_FLOAT8_ACCUM && function != F_FLOAT4_ACCUM)
        return false;
    aggregate->update = update_float_states;
    aggregate->get_result = get_float_result;
    aggregate->state_size = sizeof(FloatState);
    aggregate->should_sum_squares =
        function != F_FLOAT8PL && (!is_average(aggregate) || aggregate->is_state_shared);
    return true;
}
