#include "format/stats.h"

#include <assert.h>
#include <math.h>

#include "format/decimal.h"
#include "format/numeric.h"

/* Compares in PostgreSQL's order, in which NaN is greater than any other value. */
static bool is_double_less(double left, double right)
{
    return left < right || (isnan(right) && !isnan(left));
}

static void init_double_bounds(YzBlockStats *stats)
{
    stats->min_max_kind = YZ_MIN_MAX_DOUBLE;
    stats->min.as_double = NAN;
    stats->max.as_double = -INFINITY;
}

static void widen_double_bounds(YzBlockStats *stats, double low, double high)
{
    if (is_double_less(low, stats->min.as_double))
        stats->min.as_double = low;
    if (is_double_less(stats->max.as_double, high))
        stats->max.as_double = high;
}

static double unscale_value(const YzEncoderState *state, int64_t value)
{
    double double_value = yz_scaled_to_double(value, state->scale);

    return state->values->kind == YZ_KIND_FLOAT4 ? (float)double_value : double_value;
}

static void compute_float_bounds(const YzEncoderState *state, YzBlockStats *stats)
{
    const YzPlainValues *values = state->values;

    init_double_bounds(stats);
    if (state->scale != YZ_UNSCALED) {
        widen_double_bounds(stats, unscale_value(state, state->min_value),
                            unscale_value(state, state->max_value));
        return;
    }
    for (uint32_t row = 0; row < values->row_count; row++) {
        if (yz_values_is_null(values, row))
            continue;

        double double_value = yz_bits_to_double(values->kind, values->data[row]);
        widen_double_bounds(stats, double_value, double_value);
    }
}

static void compute_numeric_entry_bounds(const YzEncoderState *state, YzBlockStats *stats)
{
    init_double_bounds(stats);
    for (uint64_t code = 0; code <= state->max_code; code++) {
        double low = 0;
        double high = 0;

        yz_numeric_get_double_bounds(state->entries[code], state->entry_lengths[code], &low, &high);
        widen_double_bounds(stats, low, high);
    }
}

static void compute_prefix_bounds(const YzEncoderState *state, YzBlockStats *stats)
{
    assert(state->encoding == YZ_ENCODING_VARLENA_DICTIONARY);

    stats->min_max_kind = YZ_MIN_MAX_PREFIX;
    memset(stats->min.prefix, 0xFF, sizeof(stats->min.prefix));
    for (uint64_t code = 0; code <= state->max_code; code++) {
        YzMinMaxValue bound = {.prefix = {}};
        size_t length = state->entry_lengths[code];

        if (length >= sizeof(bound.prefix))
            memcpy(bound.prefix, state->entries[code], sizeof(bound.prefix));
        else if (length > 0)
            memcpy(bound.prefix, state->entries[code], length);
        if (memcmp(bound.prefix, stats->min.prefix, sizeof(bound.prefix)) < 0)
            stats->min = bound;
        if (memcmp(bound.prefix, stats->max.prefix, sizeof(bound.prefix)) > 0)
            stats->max = bound;
    }
}

void yz_encoder_compute_stats(const YzEncoderState *state, YzBlockStats *stats)
{
    YzValueKind kind = state->values->kind;

    memset(stats, 0, sizeof(*stats));
    stats->null_count = state->null_count;
    if (state->null_count == state->values->row_count)
        return;
    if (kind == YZ_KIND_FLOAT4 || kind == YZ_KIND_FLOAT8) {
        compute_float_bounds(state, stats);
    } else if (state->encoding != YZ_ENCODING_VARLENA_DICTIONARY) {
        stats->min_max_kind = YZ_MIN_MAX_INT64;
        stats->min.as_int64 = state->min_value;
        stats->max.as_int64 = state->max_value;
        stats->scale = kind == YZ_KIND_NUMERIC ? (uint8_t)state->scale : 0;
    } else if (kind == YZ_KIND_NUMERIC) {
        compute_numeric_entry_bounds(state, stats);
    } else {
        compute_prefix_bounds(state, stats);
    }
}
