/*
 * Chooses and writes the encoding of a stream.
 *
 * A sample gives the most common value and the best bit width for patching. Counting the runs and
 * exceptions then gives the size of each encoding. If the sample shows that adjacent values are
 * close, the same is done for their deltas. Plain packing decodes fastest, so another encoding is
 * chosen only if it is smaller by a margin.
 */
#include "format/stream_write.h"

#include <assert.h>

constexpr int SAMPLE_SIZE = 256;
constexpr int POSITION_BITS = 14;

/* The headers and partly filled registers that an encoding adds to plain packing. */
constexpr int OVERHEAD_BYTES = 96;

/* The percentage of the size of plain packing that each other encoding must not exceed. */
constexpr int RUNS_PERCENT = 50;
constexpr int EXCEPTIONS_PERCENT = 65;
constexpr int DELTA_PERCENT = 75;

typedef struct StreamPlan {
    YzStreamEncoding encoding;
    size_t size;
    int patch_bit_width;   /* YZ_STREAM_PATCHED */
    uint64_t common_value; /* YZ_STREAM_SPARSE */
} StreamPlan;

YZ_KERNEL static uint32_t count_runs(const uint64_t *values, uint32_t count)
{
    uint64_t run_count = 1;

    for (uint32_t i = 1; i < count; i++)
        run_count += values[i] != values[i - 1];
    return (uint32_t)run_count;
}

/* Returns how many of `values` differ from `common_value` in a bit of `mask`. */
YZ_KERNEL static uint32_t count_exceptions(const uint64_t *values, uint32_t count,
                                           uint64_t common_value, uint64_t mask)
{
    uint64_t exception_count = 0;

    for (uint32_t i = 0; i < count; i++)
        exception_count += ((values[i] ^ common_value) & mask) != 0;
    return (uint32_t)exception_count;
}

YZ_KERNEL static void compute_deltas(YzStreamEncoder *restrict encoder,
                                     const uint64_t *restrict values, uint32_t count)
{
    int64_t min_delta = INT64_MAX;
    int64_t max_delta = INT64_MIN;

    for (uint32_t i = 1; i < count; i++) {
        int64_t delta = (int64_t)(values[i] - values[i - 1]);

        min_delta = delta < min_delta ? delta : min_delta;
        max_delta = delta > max_delta ? delta : max_delta;
    }
    encoder->min_delta = (uint64_t)min_delta;
    encoder->delta_range = (uint64_t)max_delta - (uint64_t)min_delta;
    encoder->deltas[0] = 0;
    for (uint32_t i = 1; i < count; i++)
        encoder->deltas[i] = values[i] - values[i - 1] - (uint64_t)min_delta;
}

static size_t estimate_side_size(size_t entry_count, int bit_width)
{
    return entry_count * (bit_width + POSITION_BITS) / 8 + OVERHEAD_BYTES;
}

/*
 * Replaces `*best` with `candidate` if that is smaller, and within `max_percent` of `packed_size`.
 */
static void consider_plan(StreamPlan *best, StreamPlan candidate, size_t packed_size,
                          int max_percent)
{
    if (candidate.size < best->size && candidate.size * 100 <= packed_size * max_percent)
        *best = candidate;
}

static uint32_t get_sample_index(uint32_t sample_number, uint32_t count)
{
    /* Fibonacci hashing avoids aliasing with periodic data. */
    return (uint32_t)(((uint64_t)(sample_number * UINT32_C(2654435769)) * count) >> 32);
}

/*
 * Estimates from a sample the most common value, by majority vote, and the bit width that minimizes
 * the size of YZ_STREAM_PATCHED.
 */
static void sample_values(const uint64_t *values, uint32_t count, int bit_width,
                          uint64_t *common_value, int *patch_bit_width)
{
    uint32_t count_by_bit_width[65] = {};
    uint32_t vote_count = 0;

    for (uint32_t i = 0; i < SAMPLE_SIZE; i++) {
        uint64_t value = values[get_sample_index(i, count)];

        count_by_bit_width[yz_get_bit_width(value)]++;
        if (vote_count == 0)
            *common_value = value;
        vote_count = value == *common_value ? vote_count + 1 : vote_count - 1;
    }

    uint32_t exception_count = 0;
    uint32_t best_cost = SAMPLE_SIZE * bit_width;

    *patch_bit_width = bit_width;
    for (int candidate = bit_width - 1; candidate > 0; candidate--) {
        exception_count += count_by_bit_width[candidate + 1];

        uint32_t cost = SAMPLE_SIZE * candidate + exception_count * (bit_width + POSITION_BITS);
        if (cost < best_cost) {
            best_cost = cost;
            *patch_bit_width = candidate;
        }
    }
}

static StreamPlan plan_without_delta(const uint64_t *values, uint32_t count, uint64_t max,
                                     int byte_width)
{
    int bit_width = yz_get_bit_width(max);
    size_t packed_size = yz_get_packed_size(count, byte_width, bit_width);
    StreamPlan best = {.encoding = YZ_STREAM_PACKED, .size = packed_size};
    uint64_t common_value = 0;
    int patch_bit_width = 0;

    if (packed_size <= OVERHEAD_BYTES)
        return best;
    sample_values(values, count, bit_width, &common_value, &patch_bit_width);

    size_t size = estimate_side_size(count_runs(values, count), bit_width);
    consider_plan(&best, (StreamPlan){.encoding = YZ_STREAM_RUNS, .size = size}, packed_size,
                  RUNS_PERCENT);

    size = estimate_side_size(count_exceptions(values, count, common_value, UINT64_MAX), bit_width);
    consider_plan(
        &best,
        (StreamPlan){.encoding = YZ_STREAM_SPARSE, .size = size, .common_value = common_value},
        packed_size, EXCEPTIONS_PERCENT);

    if (patch_bit_width * 100 < bit_width * EXCEPTIONS_PERCENT) {
        size =
            yz_get_packed_size(count, byte_width, patch_bit_width) +
            estimate_side_size(
                count_exceptions(values, count, 0, ~yz_make_low_mask(patch_bit_width)), bit_width);
        consider_plan(&best,
                      (StreamPlan){.encoding = YZ_STREAM_PATCHED,
                                   .size = size,
                                   .patch_bit_width = patch_bit_width},
                      packed_size, EXCEPTIONS_PERCENT);
    }
    return best;
}

/* Returns whether, in a sample, most deltas need at most DELTA_PERCENT of `bit_width`. */
static bool has_small_deltas(const uint64_t *values, uint32_t count, int bit_width)
{
    uint64_t max_distance = UINT64_C(1) << (bit_width * DELTA_PERCENT / 100);
    uint32_t small_delta_count = 0;

    for (uint32_t i = 0; i < SAMPLE_SIZE; i++) {
        uint32_t index = get_sample_index(i, count - 1);

        small_delta_count += values[index + 1] - values[index] + max_distance <= 2 * max_distance;
    }
    return small_delta_count >= SAMPLE_SIZE * 9 / 10;
}

/*
 * Returns the best plan for `values`. For YZ_STREAM_DELTA, also fills `encoder->deltas` and sets
 * `*delta_plan` to their plan.
 */
static StreamPlan plan_stream(YzStreamEncoder *encoder, const uint64_t *values, uint32_t count,
                              uint64_t max, StreamPlan *delta_plan)
{
    assert(count >= 1 && count <= YZ_BLOCK_MAX_ROWS);

    int byte_width = yz_get_byte_width(max);
    int bit_width = yz_get_bit_width(max);
    StreamPlan best = plan_without_delta(values, count, max, byte_width);

    if (bit_width < 4 || best.size <= OVERHEAD_BYTES || !has_small_deltas(values, count, bit_width))
        return best;
    compute_deltas(encoder, values, count);
    if (encoder->delta_range > yz_make_low_mask(8 * byte_width))
        return best;
    *delta_plan = plan_without_delta(encoder->deltas, count, encoder->delta_range, byte_width);
    consider_plan(&best, (StreamPlan){.encoding = YZ_STREAM_DELTA, .size = delta_plan->size + 32},
                  best.size, DELTA_PERCENT);
    return best;
}

static char *write_bytes(char *output, const void *data, size_t size)
{
    memcpy(output, data, size);
    return output + size;
}

static char *write_packed(YzStreamEncoder *encoder, const uint64_t *values, uint32_t count,
                          int byte_width, int bit_width, char *output)
{
    *output++ = (char)bit_width;
    if (bit_width > 0) {
        yz_narrow_values(values, count, byte_width, encoder->narrowed);
        yz_pack_bits(encoder->narrowed, count, byte_width, bit_width, output);
    }
    return output + yz_get_packed_size(count, byte_width, bit_width);
}

static char *write_side_arrays(YzStreamEncoder *encoder, uint16_t entry_count, int byte_width,
                               int bit_width, char *output)
{
    uint64_t position_bits = 0;

    for (uint32_t i = 0; i < entry_count; i++)
        position_bits |= encoder->side_positions[i];
    output = write_bytes(output, &entry_count, sizeof(entry_count));
    output =
        write_packed(encoder, encoder->side_values, entry_count, byte_width, bit_width, output);
    return write_packed(encoder, encoder->side_positions, entry_count, sizeof(uint16_t),
                        yz_get_bit_width(position_bits), output);
}

static uint16_t collect_runs(YzStreamEncoder *encoder, const uint64_t *values, uint32_t count)
{
    uint16_t run_count = 0;
    uint32_t start = 0;

    for (uint32_t i = 1; i <= count; i++) {
        if (i < count && values[i] == values[start])
            continue;
        encoder->side_values[run_count] = values[start];
        encoder->side_positions[run_count++] = i - start;
        start = i;
    }
    return run_count;
}

static uint16_t collect_exceptions(YzStreamEncoder *encoder, const uint64_t *values, uint32_t count,
                                   uint64_t common_value, uint64_t mask)
{
    uint32_t exception_count = 0;

    for (uint32_t i = 0; i < count; i++) {
        encoder->side_positions[exception_count] = i;
        exception_count += ((values[i] ^ common_value) & mask) != 0;
    }
    for (uint32_t i = 0; i < exception_count; i++)
        encoder->side_values[i] = values[encoder->side_positions[i]];
    return (uint16_t)exception_count;
}

static char *write_planned(YzStreamEncoder *encoder, const StreamPlan *plan, const uint64_t *values,
                           uint32_t count, uint64_t max, int byte_width, char *output)
{
    assert(plan->encoding != YZ_STREAM_DELTA);

    int bit_width = yz_get_bit_width(max);

    *output++ = (char)plan->encoding;
    switch (plan->encoding) {
    case YZ_STREAM_RUNS:
        return write_side_arrays(encoder, collect_runs(encoder, values, count), byte_width,
                                 bit_width, output);
    case YZ_STREAM_SPARSE:
        output = write_bytes(output, &plan->common_value, sizeof(plan->common_value));
        return write_side_arrays(
            encoder, collect_exceptions(encoder, values, count, plan->common_value, UINT64_MAX),
            byte_width, bit_width, output);
    case YZ_STREAM_PATCHED:
        output = write_packed(encoder, values, count, byte_width, plan->patch_bit_width, output);
        return write_side_arrays(
            encoder,
            collect_exceptions(encoder, values, count, 0, ~yz_make_low_mask(plan->patch_bit_width)),
            byte_width, bit_width, output);
    default:
        return write_packed(encoder, values, count, byte_width, bit_width, output);
    }
}

size_t yz_stream_estimate_size(YzStreamEncoder *encoder, const uint64_t *values, uint32_t count,
                               uint64_t max)
{
    StreamPlan delta_plan = {};

    return plan_stream(encoder, values, count, max, &delta_plan).size;
}

char *yz_stream_write(YzStreamEncoder *encoder, const uint64_t *values, uint32_t count,
                      uint64_t max, char *output)
{
    StreamPlan delta_plan = {};
    StreamPlan plan = plan_stream(encoder, values, count, max, &delta_plan);
    int byte_width = yz_get_byte_width(max);

    if (plan.encoding != YZ_STREAM_DELTA)
        return write_planned(encoder, &plan, values, count, max, byte_width, output);
    *output++ = YZ_STREAM_DELTA;
    output = write_bytes(output, &values[0], sizeof(uint64_t));
    output = write_bytes(output, &encoder->min_delta, sizeof(uint64_t));
    return write_planned(encoder, &delta_plan, encoder->deltas, count, encoder->delta_range,
                         byte_width, output);
}
