/*
 * Assigns a code to each row of a block.
 *
 * Values with an int64 form get frame-of-reference codes: (value - minimum) / step, where the step
 * is the greatest common divisor of those differences. A dictionary of the distinct codes replaces
 * them if it makes the block sufficiently smaller.
 *
 * Other values become the entries of a varlena dictionary. If the first rows are nearly all
 * distinct, deduplication stops, and each later row gets its own entry.
 */
#include "format/dictionary.h"

#include <assert.h>

#include "format/hash.h"
#include "format/to_int64.h"

/*
 * Kernels are faster on frame-of-reference codes, so a dictionary must shrink them to this
 * percentage.
 */
constexpr int DICTIONARY_PERCENT = 70;

/*
 * If the first SAMPLE_ROWS rows are nearly all distinct, the block is assumed to have few
 * duplicates.
 */
constexpr int SAMPLE_ROWS = 1024;
constexpr int SAMPLE_MAX_DISTINCT = SAMPLE_ROWS * 98 / 100;

/* An entry of up to this length is its own hash key. A longer one also needs a memcmp. */
constexpr int MAX_INLINE_KEY_BYTES = 7;

/* Clears enough buckets for a load factor of at most 1/4. Returns the bits in a bucket's index. */
static int clear_buckets(YzEncoder *encoder, uint32_t max_entry_count)
{
    assert(max_entry_count >= 1 && max_entry_count <= YZ_BLOCK_MAX_ROWS);

    int bits = 2 + yz_get_bit_width(max_entry_count - 1);

    memset(encoder->buckets, 0, sizeof(uint16_t) << bits);
    return bits;
}

YZ_INLINE uint64_t hash_to_bucket(uint64_t key, int bucket_bits)
{
    return ((key ^ key >> 32) * UINT64_C(0x9E3779B97F4A7C15)) >> (64 - bucket_bits);
}

uint32_t yz_encoder_build_dictionary(YzEncoder *encoder, const uint64_t *values, uint32_t count,
                                     uint32_t max_distinct_count, uint64_t *codes,
                                     uint64_t *distinct_values)
{
    int bucket_bits = clear_buckets(encoder, max_distinct_count);
    uint16_t *buckets = encoder->buckets;
    uint32_t distinct_count = 0;

    for (uint32_t i = 0; i < count; i++) {
        uint64_t value = values[i];
        uint64_t bucket = hash_to_bucket(value, bucket_bits);

        while (buckets[bucket] != 0 && distinct_values[buckets[bucket] - 1] != value)
            bucket = (bucket + 1) & yz_make_low_mask(bucket_bits);
        if (buckets[bucket] == 0) {
            if (distinct_count == max_distinct_count ||
                (max_distinct_count < count && distinct_count == SAMPLE_MAX_DISTINCT &&
                 i < SAMPLE_ROWS))
                return 0;
            distinct_values[distinct_count++] = value;
            buckets[bucket] = (uint16_t)distinct_count;
        }
        codes[i] = buckets[bucket] - 1;
    }
    return distinct_count;
}

YZ_KERNEL static void find_range(const int64_t *values, uint32_t row_count, int64_t *min,
                                 int64_t *max)
{
    int64_t min_value = INT64_MAX;
    int64_t max_value = INT64_MIN;

    for (uint32_t i = 0; i < row_count; i++) {
        min_value = values[i] < min_value ? values[i] : min_value;
        max_value = values[i] > max_value ? values[i] : max_value;
    }
    *min = min_value;
    *max = max_value;
}

YZ_KERNEL static void subtract_base(const int64_t *restrict values, uint32_t row_count,
                                    uint64_t base, uint64_t *restrict codes)
{
    for (uint32_t i = 0; i < row_count; i++)
        codes[i] = (uint64_t)values[i] - base;
}

static uint64_t compute_gcd(uint64_t left, uint64_t right)
{
    while (right != 0) {
        uint64_t remainder = left % right;

        left = right;
        right = remainder;
    }
    return left;
}

/*
 * Writes (value - `base`) / `step` to `codes`. Returns the first row where that has a remainder, or
 * `row_count`. Multiplying by the inverse of `step` modulo 2^64 gives the quotient of a multiple of
 * `step`, and a result above UINT64_MAX / `step` for any other number.
 */
static uint32_t divide_exactly(const int64_t *values, uint32_t row_count, uint64_t base,
                               uint64_t step, uint64_t *codes)
{
    assert(step > 1);

    int trailing_zeros = __builtin_ctzll(step);
    uint64_t odd_factor = step >> trailing_zeros;
    uint64_t inverse = odd_factor;
    uint64_t max_quotient = UINT64_MAX / step;

    for (int correct_bits = 3; correct_bits < 64; correct_bits *= 2)
        inverse *= 2 - odd_factor * inverse;
    for (uint32_t row = 0; row < row_count; row++) {
        uint64_t product = ((uint64_t)values[row] - base) * inverse;
        uint64_t quotient = product >> trailing_zeros | product << (-trailing_zeros & 63);

        if (quotient > max_quotient)
            return row;
        codes[row] = quotient;
    }
    return row_count;
}

/* Fills `codes` for `values`, which are from `base` to `base` + `range`. Returns their step. */
static uint64_t assign_frame_of_reference_codes(const int64_t *values, uint32_t row_count,
                                                uint64_t base, uint64_t range, uint64_t *codes)
{
    uint64_t step = range;

    while (step > 1 && step <= INT64_MAX) {
        uint32_t indivisible_row = divide_exactly(values, row_count, base, step, codes);

        if (indivisible_row == row_count)
            return step;
        step = compute_gcd(step, (uint64_t)values[indivisible_row] - base);
    }
    subtract_base(values, row_count, base, codes);
    return 1;
}

/* Replaces the frame-of-reference codes of `state` with a dictionary, if that is smaller. */
static void try_dictionary(YzEncoder *encoder, YzEncoderState *state)
{
    uint32_t row_count = state->values->row_count;
    int bits = yz_get_bit_width(state->max_code);
    int max_code_bits = bits * DICTIONARY_PERCENT / 100;
    uint32_t max_distinct_count = max_code_bits >= 13 ? YZ_BLOCK_MAX_ROWS : 1U << max_code_bits;

    if (max_distinct_count > row_count / 2)
        max_distinct_count = row_count / 2;
    if (bits < 4 || max_distinct_count < 2)
        return;

    uint32_t entry_count =
        yz_encoder_build_dictionary(encoder, encoder->plain_codes, row_count, max_distinct_count,
                                    encoder->dictionary_codes, encoder->dictionary);
    if (entry_count == 0)
        return;

    YzStreamEncoder *stream_encoder = &encoder->stream_encoder;
    size_t dictionary_size = yz_stream_estimate_size(stream_encoder, encoder->dictionary_codes,
                                                     row_count, entry_count - 1) +
                             (size_t)entry_count * bits / 8;
    size_t plain_size =
        yz_stream_estimate_size(stream_encoder, encoder->plain_codes, row_count, state->max_code);

    if (dictionary_size * 100 > plain_size * DICTIONARY_PERCENT)
        return;
    state->encoding = YZ_ENCODING_DICTIONARY;
    state->codes = encoder->dictionary_codes;
    state->max_code = entry_count - 1;
    state->dictionary = encoder->dictionary;
}

static void assign_int64_codes(YzEncoder *encoder, YzEncoderState *state, const int64_t *values)
{
    uint32_t row_count = state->values->row_count;

    find_range(values, row_count, &state->min_value, &state->max_value);

    uint64_t range = (uint64_t)state->max_value - (uint64_t)state->min_value;

    state->encoding = YZ_ENCODING_FRAME_OF_REFERENCE;
    state->step = assign_frame_of_reference_codes(values, row_count, (uint64_t)state->min_value,
                                                  range, encoder->plain_codes);
    state->codes = encoder->plain_codes;
    state->max_code = range / state->step;
    try_dictionary(encoder, state);
}

YZ_INLINE uint64_t make_entry_key(const char *bytes, uint32_t length)
{
    uint64_t key = length;

    if (length > MAX_INLINE_KEY_BYTES)
        return yz_hash_bytes(bytes, length);
    for (uint32_t i = 0; i < length; i++)
        key = key << 8 | (uint8_t)bytes[i];
    return key;
}

/*
 * Returns the code of the entry that equals `bytes`, or else inserts `next_code` for it and returns
 * that. `encoder->dictionary` holds the hash key of each code.
 */
YZ_INLINE uint32_t find_or_insert_entry(YzEncoder *encoder, const char *bytes, uint32_t length,
                                        int bucket_bits, uint32_t next_code)
{
    uint64_t key = make_entry_key(bytes, length);
    uint64_t bucket = hash_to_bucket(key, bucket_bits);

    for (; encoder->buckets[bucket] != 0; bucket = (bucket + 1) & yz_make_low_mask(bucket_bits)) {
        uint32_t code = encoder->buckets[bucket] - 1;

        if (encoder->dictionary[code] == key && encoder->entry_lengths[code] == length &&
            (length <= MAX_INLINE_KEY_BYTES || memcmp(encoder->entries[code], bytes, length) == 0))
            return code;
    }
    encoder->buckets[bucket] = (uint16_t)(next_code + 1);
    encoder->dictionary[next_code] = key;
    return next_code;
}

static const char *assign_entry_codes(YzEncoder *encoder, YzEncoderState *state)
{
    const YzPlainValues *values = state->values;
    int bucket_bits = clear_buckets(encoder, values->row_count);
    uint32_t entry_count = 0;
    uint32_t non_null_count = 0;
    uint32_t code = 0;
    bool should_deduplicate = true;

    for (uint32_t row = 0; row < values->row_count; row++) {
        if (!yz_values_is_null(values, row)) {
            const char *bytes = yz_values_get_address(values, row);
            uint32_t length =
                values->kind == YZ_KIND_FIXED ? values->fixed_width : values->lengths[row];

            if (non_null_count++ == SAMPLE_ROWS && entry_count >= SAMPLE_MAX_DISTINCT)
                should_deduplicate = false;
            code = should_deduplicate
                       ? find_or_insert_entry(encoder, bytes, length, bucket_bits, entry_count)
                       : entry_count;
            if (code == entry_count) {
                encoder->entries[entry_count] = bytes;
                encoder->entry_lengths[entry_count++] = length;
            }
        }
        encoder->plain_codes[row] = code;
    }
    if (entry_count == 0) {
        encoder->entries[entry_count] = nullptr;
        encoder->entry_lengths[entry_count++] =
            values->kind == YZ_KIND_FIXED ? values->fixed_width : 0;
    }
    for (uint32_t i = 0; i < entry_count; i++) {
        state->entry_bytes += encoder->entry_lengths[i];
        if (encoder->entry_lengths[i] > state->max_entry_length)
            state->max_entry_length = encoder->entry_lengths[i];
    }
    state->encoding = YZ_ENCODING_VARLENA_DICTIONARY;
    state->codes = encoder->plain_codes;
    state->max_code = entry_count - 1;
    state->entries = encoder->entries;
    state->entry_lengths = encoder->entry_lengths;
    if (state->max_entry_length > YZ_MAX_VALUE_BYTES || state->entry_bytes > YZ_MAX_BLOCK_BYTES)
        return "values are too large for one block";
    return nullptr;
}

YZ_KERNEL uint32_t yz_count_nulls(const uint8_t *nulls, uint32_t row_count)
{
    assert(row_count <= UINT16_MAX);

    uint16_t null_count = 0;

    for (uint32_t row = 0; row < row_count; row++)
        null_count += nulls[row] != 0;
    return null_count;
}

const char *yz_encoder_analyze(YzEncoder *encoder, const YzPlainValues *values,
                               YzEncoderState *state)
{
    if (values->row_count == 0 || values->row_count > YZ_BLOCK_MAX_ROWS)
        return "row count is out of range";
    *state = (YzEncoderState){.values = values, .scale = YZ_UNSCALED};
    if (values->nulls != nullptr)
        state->null_count = yz_count_nulls(values->nulls, values->row_count);

    const int64_t *int64_values = yz_encoder_get_int64s(encoder, state);
    if (int64_values == nullptr)
        return assign_entry_codes(encoder, state);
    assign_int64_codes(encoder, state, int64_values);
    return nullptr;
}
