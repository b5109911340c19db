/*
 * Converts each row of a block to an int64. Integers are unchanged. Floats and numerics are
 * multiplied by a power of ten, the scale, if every row can be restored exactly from the result.
 * Otherwise floats keep their IEEE bits, and numerics have no int64 form.
 */
#include "format/to_int64.h"

#include <assert.h>

#include "format/decimal.h"

/* Adding this to a double below 2^51 rounds it to an integer, which is left in the low bits. */
constexpr double ROUNDING_BIAS = 0x1.8p52;
constexpr uint64_t ROUNDING_BIAS_BITS = UINT64_C(0x4338000000000000);

/* Above these, scaled values would be no smaller than the floats themselves. */
constexpr double FLOAT8_SCALED_LIMIT = 0x1p50;
constexpr double FLOAT4_SCALED_LIMIT = 0x1p27;

constexpr int FIRST_BATCH_ROWS = 32;

/*
 * Copies `data` to `filled` and returns that. Each null row repeats the previous value, which keeps
 * runs long and deltas small. At least one row must not be null.
 */
static const uint64_t *fill_nulls(const YzPlainValues *values, const uint64_t *data,
                                  uint64_t *filled)
{
    uint32_t first_non_null_row = 0;

    while (values->nulls[first_non_null_row] != 0)
        first_non_null_row++;

    uint64_t previous_value = data[first_non_null_row];
    for (uint32_t row = 0; row < values->row_count; row++) {
        uint64_t value = data[row];

        previous_value = values->nulls[row] != 0 ? previous_value : value;
        filled[row] = previous_value;
    }
    return filled;
}

YZ_INLINE bool scale_floats_of_kind(YzValueKind kind, const uint64_t *restrict data, uint32_t count,
                                    int scale, int64_t *restrict output)
{
    const double power = yz_double_powers_of_ten[scale];
    const double limit = kind == YZ_KIND_FLOAT4 ? FLOAT4_SCALED_LIMIT : FLOAT8_SCALED_LIMIT;
    const uint64_t significant_mask = kind == YZ_KIND_FLOAT4 ? UINT32_MAX : UINT64_MAX;
    uint64_t mismatch_bits = 0;

    for (uint32_t i = 0; i < count; i++) {
        double biased = yz_bits_to_double(kind, data[i]) * power + ROUNDING_BIAS;
        double rounded = biased - ROUNDING_BIAS;

        output[i] = (int64_t)(yz_double_to_bits(YZ_KIND_FLOAT8, biased) - ROUNDING_BIAS_BITS);
        mismatch_bits |= (yz_double_to_bits(kind, rounded / power) ^ data[i]) & significant_mask;
        mismatch_bits |= (uint64_t)output[i] + (uint64_t)limit > 2 * (uint64_t)limit;
    }
    return mismatch_bits == 0;
}

/*
 * Writes the floats in `data`, times 10^`scale`, to `output`. Returns whether each can be restored
 * bit for bit.
 */
YZ_KERNEL static bool scale_floats(YzValueKind kind, const uint64_t *data, uint32_t count,
                                   int scale, int64_t *output)
{
    assert(kind == YZ_KIND_FLOAT4 || kind == YZ_KIND_FLOAT8);
    assert(scale >= 0 && scale <= YZ_MAX_SCALE);

    if (kind == YZ_KIND_FLOAT4)
        return scale_floats_of_kind(YZ_KIND_FLOAT4, data, count, scale, output);
    return scale_floats_of_kind(YZ_KIND_FLOAT8, data, count, scale, output);
}

/*
 * Returns the smallest scale that is exact for all floats in `data`, and fills `scaled`; or returns
 * YZ_UNSCALED. Batches double in size, so that a wrong scale is rejected early.
 */
static int find_float_scale(YzValueKind kind, const uint64_t *data, uint32_t row_count,
                            int64_t *scaled)
{
    uint32_t done_count = 0;
    int scale = 0;

    while (done_count < row_count) {
        uint32_t batch_size = done_count + FIRST_BATCH_ROWS < row_count - done_count
                                  ? done_count + FIRST_BATCH_ROWS
                                  : row_count - done_count;

        if (scale_floats(kind, data + done_count, batch_size, scale, scaled + done_count)) {
            done_count += batch_size;
            continue;
        }
        do {
            if (++scale > YZ_MAX_SCALE)
                return YZ_UNSCALED;
        } while (!scale_floats(kind, data + done_count, batch_size, scale, scaled + done_count));
        done_count = 0;
    }
    return scale;
}

/*
 * Returns the display scale of the numerics in `values`, and fills `scaled`. Returns YZ_UNSCALED if
 * their scales differ or one has no scaled form.
 */
static int find_numeric_scale(const YzPlainValues *values, int64_t *scaled)
{
    int common_scale = YZ_UNSCALED;

    for (uint32_t row = 0; row < values->row_count; row++) {
        int scale = 0;

        if (yz_values_is_null(values, row))
            continue;
        if (!yz_numeric_to_scaled(yz_values_get_address(values, row), values->lengths[row],
                                  &scaled[row], &scale) ||
            (scale != common_scale && common_scale != YZ_UNSCALED))
            return YZ_UNSCALED;
        common_scale = scale;
    }
    return common_scale;
}

const int64_t *yz_encoder_get_int64s(YzEncoder *encoder, YzEncoderState *state)
{
    int64_t *scaled = encoder->scaled_values;
    const YzPlainValues *values = state->values;
    const uint64_t *data = values->data;

    if (values->kind == YZ_KIND_FIXED || values->kind == YZ_KIND_BYTES)
        return nullptr;
    if (state->null_count == values->row_count) {
        state->scale = values->kind == YZ_KIND_INT ? YZ_UNSCALED : 0;
        return memset(scaled, 0, values->row_count * sizeof(int64_t));
    }
    if (values->kind == YZ_KIND_NUMERIC) {
        state->scale = find_numeric_scale(values, scaled);
        if (state->scale == YZ_UNSCALED)
            return nullptr;
        data = (const uint64_t *)scaled;
    }
    if (state->null_count > 0)
        data = fill_nulls(values, data, encoder->null_filled_values);
    if (values->kind == YZ_KIND_FLOAT4 || values->kind == YZ_KIND_FLOAT8) {
        state->scale = find_float_scale(values->kind, data, values->row_count, scaled);
        if (state->scale != YZ_UNSCALED)
            return scaled;
    }
    return (const int64_t *)data;
}
