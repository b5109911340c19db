/*
 * Decodes streams. Every length, position and value is checked, since the bytes may be corrupted.
 */
#include "format/stream_read.h"

#include <assert.h>

static bool read_bytes(YzByteReader *reader, void *data, size_t size)
{
    if ((size_t)(reader->end - reader->next) < size)
        return false;
    memcpy(data, reader->next, size);
    reader->next += size;
    return true;
}

YZ_KERNEL static uint64_t find_max(const void *values, uint32_t count, int byte_width)
{
    uint64_t result = 0;

    YZ_WITH_CODE_TYPE(byte_width, {
        const Code *codes = values;
        Code max = 0;

        for (uint32_t i = 0; i < count; i++)
            max = codes[i] > max ? codes[i] : max;
        result = max;
    });
    return result;
}

static bool read_packed(YzByteReader *reader, uint32_t count, int byte_width, uint64_t max,
                        void *values)
{
    uint8_t bit_width = 0;

    if (!read_bytes(reader, &bit_width, 1) || bit_width > 8 * byte_width)
        return false;

    size_t size = yz_get_packed_size(count, byte_width, bit_width);
    if ((size_t)(reader->end - reader->next) < size)
        return false;
    yz_unpack_bits(reader->next, count, byte_width, bit_width, values);
    reader->next += size;
    return yz_make_low_mask(bit_width) <= max || find_max(values, count, byte_width) <= max;
}

/* Reads `*entry_count`, and that many side values and side positions into `decoder`. */
static bool read_side_arrays(YzStreamDecoder *decoder, YzByteReader *reader, int byte_width,
                             uint64_t max, uint32_t max_position, uint16_t *entry_count)
{
    return read_bytes(reader, entry_count, sizeof(*entry_count)) &&
           *entry_count <= YZ_BLOCK_MAX_ROWS &&
           read_packed(reader, *entry_count, byte_width, max, decoder->side_values) &&
           read_packed(reader, *entry_count, sizeof(uint16_t), max_position,
                       decoder->side_positions);
}

static bool read_runs(YzStreamDecoder *decoder, YzByteReader *reader, uint32_t count,
                      int byte_width, uint64_t max, void *values)
{
    uint16_t run_count = 0;
    uint32_t total_length = 0;

    if (!read_side_arrays(decoder, reader, byte_width, max, count, &run_count))
        return false;
    for (uint32_t i = 0; i < run_count; i++)
        total_length += decoder->side_positions[i];
    if (total_length != count)
        return false;
    yz_fill_runs(decoder->side_values, decoder->side_positions, run_count, byte_width, values);
    return true;
}

static bool fill_common_value(YzStreamDecoder *decoder, YzByteReader *reader, uint32_t count,
                              int byte_width, uint64_t max, void *values)
{
    uint64_t common_value = 0;
    uint16_t length = (uint16_t)count;

    if (!read_bytes(reader, &common_value, sizeof(common_value)) || common_value > max)
        return false;
    yz_narrow_values(&common_value, 1, byte_width, decoder->side_values);
    yz_fill_runs(decoder->side_values, &length, 1, byte_width, values);
    return true;
}

static bool apply_exceptions(YzStreamDecoder *decoder, YzByteReader *reader, uint32_t count,
                             int byte_width, uint64_t max, void *values)
{
    uint16_t entry_count = 0;

    if (!read_side_arrays(decoder, reader, byte_width, max, count - 1, &entry_count))
        return false;
    YZ_WITH_CODE_TYPE(byte_width, {
        for (uint32_t i = 0; i < entry_count; i++)
            ((Code *)values)[decoder->side_positions[i]] = ((const Code *)decoder->side_values)[i];
    });
    return true;
}

static bool read_without_delta(YzStreamDecoder *decoder, YzByteReader *reader, uint32_t count,
                               int byte_width, uint64_t max, void *values)
{
    uint8_t encoding = 0;

    if (!read_bytes(reader, &encoding, 1))
        return false;
    switch (encoding) {
    case YZ_STREAM_PACKED:
        return read_packed(reader, count, byte_width, max, values);
    case YZ_STREAM_RUNS:
        return read_runs(decoder, reader, count, byte_width, max, values);
    case YZ_STREAM_SPARSE:
        return fill_common_value(decoder, reader, count, byte_width, max, values) &&
               apply_exceptions(decoder, reader, count, byte_width, max, values);
    case YZ_STREAM_PATCHED:
        return read_packed(reader, count, byte_width, max, values) &&
               apply_exceptions(decoder, reader, count, byte_width, max, values);
    default:
        return false;
    }
}

/* Replaces `values`, which are deltas minus `min_delta`, with their prefix sums. */
static void accumulate_deltas(void *values, uint32_t count, int byte_width, uint64_t first_value,
                              uint64_t min_delta)
{
    YZ_WITH_CODE_TYPE(byte_width, {
        Code *codes = values;
        Code sum = (Code)(first_value - min_delta);

        _Pragma("GCC unroll 8") for (uint32_t i = 0; i < count; i++)
        {
            Code delta = (Code)(codes[i] + min_delta);

            /*
             * Prevents the compiler from putting both additions on the dependency chain of `sum`.
             */
            __asm__("" : "+r"(delta));
            sum += delta;
            codes[i] = sum;
        }
    });
}

bool yz_stream_read(YzStreamDecoder *decoder, YzByteReader *reader, uint32_t count, uint64_t max,
                    void *values)
{
    assert(count >= 1 && count <= YZ_BLOCK_MAX_ROWS);
    assert(reader->next <= reader->end);

    int byte_width = yz_get_byte_width(max);
    uint64_t first_value = 0;
    uint64_t min_delta = 0;

    if (reader->next == reader->end || *reader->next != YZ_STREAM_DELTA)
        return read_without_delta(decoder, reader, count, byte_width, max, values);
    reader->next++;
    if (!read_bytes(reader, &first_value, sizeof(first_value)) ||
        !read_bytes(reader, &min_delta, sizeof(min_delta)) ||
        !read_without_delta(decoder, reader, count, byte_width, UINT64_MAX, values))
        return false;
    accumulate_deltas(values, count, byte_width, first_value, min_delta);
    return find_max(values, count, byte_width) <= max;
}
