/*
 * sum, avg, variance and standard deviation of integers and numerics, in exact 128-bit arithmetic.
 *
 * Sums are scaled int128 values; a term that would overflow one is added to a numeric instead.
 * Inputs that have no int64 form, such as NaN, go to a state of PostgreSQL's own transition
 * function, which is combined with the sums at the end. Where a batch has few perfect hash buckets,
 * its codes are summed by bucket and only the totals are decoded.
 */
#include "postgres.h"

#include "base/compat.h"
#include "base/internals/aggregate_states.h"
#include "catalog/pg_type.h"
#include "exec/aggregate/aggregate_kernel.h"
#include "format/decimal.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

/* Rescaling keeps a total below this, so int64 values can be added without an overflow check. */
static constexpr int128 MAX_TOTAL = (int128)1 << 120;

/* Values of smaller magnitude can be summed over a whole batch in 64 bits. */
static constexpr int64 MAX_SUMMABLE_VALUE = INT64CONST(1) << 48;

/* The value is total / 10^scale + overflow. */
typedef struct DecimalSum {
    int128 total;
    Numeric overflow; /* the terms that do not fit in `total`; may be nullptr */
    int scale;
} DecimalSum;

/* YzAggregate.state_size ends a state after the last field that the aggregate needs. */
typedef struct NumericState {
    int64 count;
    Datum fallback_state; /* PostgreSQL's state for inputs with no int64 form, or 0 */
    DecimalSum sum;
    DecimalSum squares;
} NumericState;

static constexpr int INTEGER_STATE_SIZE =
    offsetof(NumericState, sum) + offsetof(DecimalSum, overflow);

/* Returns `total` / 10^`scale` as a numeric. */
static Datum make_numeric(int128 total, int scale)
{
    if (total >= -PG_INT64_MAX && total <= PG_INT64_MAX && scale <= YZ_MAX_SCALE)
        return yz_int64_to_numeric((int64)total, scale, palloc(YZ_INT64_NUMERIC_SIZE));

    const uint64 divisor = UINT64CONST(10000000000000000000);
    uint128 magnitude = total < 0 ? -total : total;
    char *digits = psprintf("%s%llu%019llue-%d", total < 0 ? "-" : "",
                            (unsigned long long)(magnitude / divisor),
                            (unsigned long long)(magnitude % divisor), scale);

    return DirectFunctionCall3(numeric_in, CStringGetDatum(digits), ObjectIdGetDatum(InvalidOid),
                               Int32GetDatum(-1));
}

static void add_to_overflow(YzAggregate *aggregate, DecimalSum *decimal, Datum value)
{
    Numeric old = decimal->overflow;
    MemoryContext old_context =
        MemoryContextSwitchTo(aggregate->state_context->ecxt_per_tuple_memory);

    if (old == nullptr) {
        decimal->overflow = DatumGetNumericCopy(value);
    } else {
        decimal->overflow =
            DatumGetNumeric(DirectFunctionCall2(numeric_add, NumericGetDatum(old), value));
        pfree(old);
    }
    MemoryContextSwitchTo(old_context);
}

/* Multiplies `*value` by 10^`digits`. Returns false, and does not, if it would reach MAX_TOTAL. */
static bool try_scale_up(int128 *value, int digits)
{
    int128 scaled = *value;

    for (int i = 0; i < digits && scaled != 0; i++) {
        if (scaled >= MAX_TOTAL || scaled <= -MAX_TOTAL)
            return false;
        scaled *= 10;
    }
    if (scaled >= MAX_TOTAL || scaled <= -MAX_TOTAL)
        return false;
    *value = scaled;
    return true;
}

static void add_scaled(YzAggregate *aggregate, DecimalSum *decimal, int128 value, int scale)
{
    if (!try_scale_up(&decimal->total, scale - decimal->scale)) {
        add_to_overflow(aggregate, decimal, make_numeric(decimal->total, decimal->scale));
        decimal->total = 0;
    }
    decimal->scale = Max(decimal->scale, scale);
    if (try_scale_up(&value, decimal->scale - scale))
        decimal->total += value;
    else
        add_to_overflow(aggregate, decimal, make_numeric(value, scale));
}

static inline void add_to_sum(YzAggregate *aggregate, NumericState *state, int128 value, int scale)
{
    if (scale == YZ_UNSCALED || likely(state->sum.scale == scale))
        state->sum.total += value;
    else
        add_scaled(aggregate, &state->sum, value, scale);
}

static inline void add_int64(YzAggregate *aggregate, NumericState *state, int64 value, int scale)
{
    const int128 square = (int128)value * value;

    state->count++;
    add_to_sum(aggregate, state, value, scale);
    if (!aggregate->should_sum_squares)
        return;
    if (square <= PG_INT64_MAX && state->squares.scale == Max(scale, 0) * 2)
        state->squares.total += square;
    else
        add_scaled(aggregate, &state->squares, square, Max(scale, 0) * 2);
}

static void add_numeric(YzAggregate *aggregate, NumericState *state, Datum value)
{
    int64 scaled;
    int scale;

    if (yz_numeric_to_int64(value, &scaled, &scale)) {
        add_int64(aggregate, state, scaled, scale);
        return;
    }
    state->fallback_state = yz_agg_functions_advance_state(aggregate->functions.transition,
                                                           state->fallback_state, value);
}

YZ_KERNEL static void sum_codes_by_bucket(const YzPerfectHash *perfect_hash, const YzVector *vector,
                                          uint64 *restrict totals)
{
    if (perfect_hash->bucket_by_row == nullptr) {
        const uint32 row_count = perfect_hash->row_count;
        uint64 total = 0;

        YZ_FOR_CODE_WIDTH(vector, for (uint32 i = 0; i < row_count; i++) total += codes[i]);
        totals[0] = total;
    } else {
        YZ_FOR_CODE_WIDTH(vector, YZ_FOR_EACH_ROW_ACCUMULATOR(
                                      perfect_hash, totals[accumulator_index] += codes[row]));
    }
}

/*
 * Sums the codes of each bucket, and decodes only the totals. Returns false, with no state changed,
 * if a total might overflow.
 */
static bool try_preaggregate_sums(YzAggregate *aggregate, YzArena *arena, const YzGroupIds *groups,
                                  const YzVector *vector, int scale)
{
    Assert(groups->perfect_hash != nullptr && !aggregate->should_sum_squares);

    const YzPerfectHash *perfect_hash = groups->perfect_hash;
    int64 min;
    int64 max;

    if (vector->max_code >= MAX_SUMMABLE_VALUE || !yz_vector_get_bounds(vector, &min, &max)) {
        const int64 *values = yz_vector_get_int64s(arena, vector);

        yz_int64s_get_min_max(values, nullptr, vector->row_count, &min, &max);
        if (min <= -MAX_SUMMABLE_VALUE || max >= MAX_SUMMABLE_VALUE)
            return false;
        vector = yz_make_flat_vector(arena, vector->kind, vector->row_count, values, nullptr);
    }

    uint64 *totals =
        YZ_ZEROS(arena, uint64, (Size)perfect_hash->bucket_count * YZ_ACCUMULATOR_COUNT);

    if (vector->code_width > 0)
        sum_codes_by_bucket(perfect_hash, vector, totals);
    for (uint32 i = 0; i < perfect_hash->used_bucket_count; i++) {
        NumericState *state = yz_aggregate_get_state(aggregate, groups->group_id_by_bucket[i]);
        const Size bucket = perfect_hash->used_buckets[i];
        const uint32 row_count = perfect_hash->bucket_sizes[bucket];
        uint64 total = 0;

        if (row_count == 0)
            continue;
        for (Size accumulator = 0; accumulator < YZ_ACCUMULATOR_COUNT; accumulator++)
            total += totals[(bucket * YZ_ACCUMULATOR_COUNT) + accumulator];
        state->count += row_count;
        add_to_sum(aggregate, state,
                   ((int128)vector->base * row_count) + ((int128)vector->step * (int64)total),
                   scale);
    }
    return true;
}

static void update_numeric_states(YzAggregate *aggregate, YzArena *arena, YzGroupIds *groups,
                                  const YzVector *const *arguments)
{
    const YzVector *vector = arguments[0];
    const int scale = yz_vector_is_scaled(vector) ? vector->scale : YZ_UNSCALED;
    const bool has_int64s = vector->kind == YZ_KIND_INT || scale != YZ_UNSCALED;
    const uint32 row_count = groups->row_count;

    if (has_int64s && !aggregate->should_sum_squares && yz_should_preaggregate(groups) &&
        try_preaggregate_sums(aggregate, arena, groups, vector, scale))
        return;

    const uint32 *group_id_by_row = yz_group_ids_get_by_row(arena, groups);
    const int64 *values = yz_vector_get_int64s(arena, vector);

    if (has_int64s && !aggregate->should_sum_squares) {
        for (uint32 i = 0; i < row_count; i++) {
            NumericState *state = yz_aggregate_get_state(aggregate, group_id_by_row[i]);

            state->count++;
            add_to_sum(aggregate, state, values[i], scale);
        }
        return;
    }
    for (uint32 i = 0; i < row_count; i++) {
        NumericState *state = yz_aggregate_get_state(aggregate, group_id_by_row[i]);

        if (has_int64s)
            add_int64(aggregate, state, values[i], scale);
        else
            add_numeric(aggregate, state, (Datum)values[i]);
    }
}

static Datum decimal_sum_to_numeric(const DecimalSum *decimal)
{
    Datum total = make_numeric(decimal->total, decimal->scale);

    if (decimal->overflow == nullptr)
        return total;
    return DirectFunctionCall2(numeric_add, total, NumericGetDatum(decimal->overflow));
}

static Datum get_sum_as_numeric(const YzAggregate *aggregate, const NumericState *state)
{
    return aggregate->state_size == INTEGER_STATE_SIZE ? make_numeric(state->sum.total, 0)
                                                       : decimal_sum_to_numeric(&state->sum);
}

/* Returns `state` in the format of the aggregate's serialization function. */
static Datum serialize_state(const YzAggregate *aggregate, const NumericState *state)
{
    return yz_serialize_numeric_state(
        aggregate->functions.serialize->flinfo->fn_oid, state->count,
        get_sum_as_numeric(aggregate, state),
        aggregate->should_sum_squares ? decimal_sum_to_numeric(&state->squares) : (Datum)0);
}

static Datum get_numeric_result(YzAggregate *aggregate, void *argument, bool *isnull)
{
    const NumericState *state = argument;
    const Oid state_type = aggregate->functions.state_type.oid;

    if (aggregate->is_partial && state_type == INT8ARRAYOID)
        return yz_make_int_avg_state(state->count, (int64)state->sum.total);
    if (state->fallback_state != (Datum)0)
        return yz_agg_functions_finalize_serialized(aggregate, serialize_state(aggregate, state),
                                                    state->fallback_state, isnull);
    *isnull = state->count == 0;
    if (*isnull || state_type == INT8OID)
        return Int64GetDatum((int64)state->sum.total);
    if (aggregate->is_partial || aggregate->should_sum_squares)
        return yz_agg_functions_finalize_serialized(aggregate, serialize_state(aggregate, state),
                                                    (Datum)0, isnull);

    Oid function = aggregate->aggref->aggfnoid;

    if (function == F_SUM_INT8 || function == F_SUM_NUMERIC)
        return get_sum_as_numeric(aggregate, state);
    return DirectFunctionCall2(numeric_div, get_sum_as_numeric(aggregate, state),
                               make_numeric(state->count, 0));
}

bool yz_choose_numeric_sum(YzAggregate *aggregate)
{
    switch (aggregate->functions.transition_oid) {
    case F_INT2_SUM:
    case F_INT4_SUM:
    case F_INT2_AVG_ACCUM:
    case F_INT4_AVG_ACCUM:
    case F_INT8_AVG_ACCUM:
        aggregate->state_size = INTEGER_STATE_SIZE;
        break;
    case F_NUMERIC_AVG_ACCUM:
        aggregate->state_size = offsetof(NumericState, squares);
        break;
    case F_INT2_ACCUM:
    case F_INT4_ACCUM:
    case F_INT8_ACCUM:
    case F_NUMERIC_ACCUM:
        aggregate->state_size = sizeof(NumericState);
        aggregate->should_sum_squares = true;
        break;
    default:
        return false;
    }
    aggregate->update = update_numeric_states;
    aggregate->get_result = get_numeric_result;
    aggregate->is_order_insensitive = true;
    return true;
}
