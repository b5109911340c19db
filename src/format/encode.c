/*
 * Encodes a block:
 *
 * 1. dictionary.c assigns a code to each row.
 * 2. The null flags, the codes and the dictionary are written as streams.
 * 3. The streams and the bytes of any varlena entries form two sections. Each is compressed with
 *    zstd if that saves enough.
 * 4. The checksum, the zone map and the optional Bloom filter are computed.
 */
#include "format/encode.h"

#include <assert.h>
#include <zstd.h>

#include "format/bloom.h"
#include "format/dictionary.h"
#include "format/stats.h"

/*
 * zstd decodes much more slowly than packed codes, so it must shrink a section to these
 * percentages. A level of MIN_HIGH_LEVEL or more indicates that size matters more than speed.
 */
constexpr int STREAMS_PERCENT = 50;
constexpr int BYTES_PERCENT = 80;
constexpr int HIGH_LEVEL_PERCENT = 95;
constexpr int MIN_HIGH_LEVEL = 5;

constexpr int MIN_STREAMS_TO_COMPRESS = 1024;
constexpr int MIN_BYTES_TO_COMPRESS = 128;
constexpr int SAMPLE_BYTES = 2048;

/* Returns the size of the zstd frame written to `output`, or 0 if it exceeds `capacity`. */
static size_t compress_bytes(YzEncoder *encoder, const char *data, size_t size, int level,
                             char *output, size_t capacity)
{

    if (encoder->zstd_context == nullptr)
        encoder->zstd_context = ZSTD_createCCtx();
    if (encoder->zstd_context == nullptr)
        return 0;

    size_t result = ZSTD_compressCCtx(encoder->zstd_context, output, capacity, data, size, level);
    return ZSTD_isError(result) ? 0 : result;
}

/*
 * Writes `data` to `output`, compressed if `level` is not 0 and that shrinks it to `max_percent`.
 * Writes at most `size` bytes.
 */
static YzSection write_section(YzEncoder *encoder, const char *data, size_t size, int level,
                               int max_percent, char *output)
{
    size_t stored_size = 0;

    if (level >= MIN_HIGH_LEVEL)
        max_percent = HIGH_LEVEL_PERCENT;
    if (level != 0)
        stored_size = compress_bytes(encoder, data, size, level, output,
                                     (size_t)((uint64_t)size * max_percent / 100));
    if (stored_size == 0) {
        memcpy(output, data, size);
        stored_size = size;
    }
    return (YzSection){(uint32_t)size, (uint32_t)stored_size};
}

/*
 * Returns `level`, or 0 if the `size` bytes of streams should not be compressed. Packed codes are
 * usually incompressible, so a sample is compressed first, to `output`.
 */
static int choose_streams_level(YzEncoder *encoder, size_t size, int level, char *output)
{
    if (level == 0 || size < MIN_STREAMS_TO_COMPRESS)
        return 0;
    if (level >= MIN_HIGH_LEVEL || size < 2 * (size_t)SAMPLE_BYTES)
        return level;
    return compress_bytes(encoder, encoder->streams + size / 4, SAMPLE_BYTES, 1, output,
                          SAMPLE_BYTES * 3 / 4) > 0
               ? level
               : 0;
}

/* Writes the streams of `state` to `encoder->streams`, and returns their total size. */
static size_t write_streams(YzEncoder *encoder, const YzEncoderState *state,
                            uint64_t max_dictionary_value)
{
    const YzPlainValues *values = state->values;
    uint32_t entry_count = (uint32_t)state->max_code + 1;
    char *output = encoder->streams;

    if (state->null_count > 0 && state->null_count < values->row_count) {
        for (uint32_t row = 0; row < values->row_count; row++)
            encoder->null_flags[row] = values->nulls[row] != 0;
        output = yz_stream_write(&encoder->stream_encoder, encoder->null_flags, values->row_count,
                                 1, output);
    }
    if (state->max_code > 0)
        output = yz_stream_write(&encoder->stream_encoder, state->codes, values->row_count,
                                 state->max_code, output);
    if (state->encoding == YZ_ENCODING_DICTIONARY)
        output = yz_stream_write(&encoder->stream_encoder, state->dictionary, entry_count,
                                 max_dictionary_value, output);
    else if (state->encoding == YZ_ENCODING_VARLENA_DICTIONARY && values->kind != YZ_KIND_FIXED)
        output = yz_stream_write(&encoder->stream_encoder, state->entry_lengths, entry_count,
                                 max_dictionary_value, output);
    assert(output <= encoder->streams + sizeof(encoder->streams));
    return output - encoder->streams;
}

/* Returns the concatenated entries of `state`, or nullptr if `allocator` is out of memory. */
static const char *concatenate_entries(const YzEncoderState *state, YzAllocator *allocator)
{
    if (state->max_code == 0 && state->entries[0] != nullptr)
        return state->entries[0];

    char *concatenated = allocator->allocate(allocator->context, state->entry_bytes);
    char *next = concatenated;

    for (uint64_t code = 0; concatenated != nullptr && code <= state->max_code; code++) {
        size_t length = state->entry_lengths[code];

        if (state->entries[code] != nullptr)
            memcpy(next, state->entries[code], length);
        else
            memset(next, 0, length);
        next += length;
    }
    return concatenated;
}

static YzBlockHeader make_header(const YzEncoderState *state)
{
    YzBlockHeader header = {.version = YZ_FORMAT_VERSION,
                            .kind = (uint8_t)state->values->kind,
                            .encoding = (uint8_t)state->encoding,
                            .scale = (int8_t)state->scale,
                            .row_count = (uint16_t)state->values->row_count,
                            .null_count = (uint16_t)state->null_count,
                            .max_code = state->max_code,
                            .base = state->min_value,
                            .step = state->step,
                            .max_dictionary_value = state->max_entry_length};

    if (state->encoding == YZ_ENCODING_DICTIONARY)
        header.max_dictionary_value =
            ((uint64_t)state->max_value - (uint64_t)state->min_value) / state->step;
    return header;
}

const char *yz_block_encode(const YzPlainValues *values, const YzEncodeOptions *options,
                            YzAllocator *allocator, YzEncodedBlock *block)
{
    YzEncoder *encoder = yz_get_process_encoder();
    YzEncoderState state;
    const char *error_message = yz_encoder_analyze(encoder, values, &state);

    if (error_message != nullptr)
        return error_message;

    YzBlockHeader header = make_header(&state);
    size_t stream_bytes = write_streams(encoder, &state, header.max_dictionary_value);
    char *data =
        allocator->allocate(allocator->context, sizeof(header) + stream_bytes + state.entry_bytes);

    if (data == nullptr)
        return YZ_OUT_OF_MEMORY;

    char *output = data + sizeof(header);
    int level = choose_streams_level(encoder, stream_bytes, options->zstd_level, output);

    header.streams =
        write_section(encoder, encoder->streams, stream_bytes, level, STREAMS_PERCENT, output);
    output += header.streams.stored_size;
    if (state.entry_bytes > 0) {
        const char *concatenated = concatenate_entries(&state, allocator);

        if (concatenated == nullptr)
            return YZ_OUT_OF_MEMORY;
        level = state.entry_bytes < MIN_BYTES_TO_COMPRESS ? 0 : options->zstd_level;
        header.bytes =
            write_section(encoder, concatenated, state.entry_bytes, level, BYTES_PERCENT, output);
        output += header.bytes.stored_size;
    }

    *block = (YzEncodedBlock){.data = data, .size = output - data};
    memcpy(data, &header, sizeof(header));
    header.checksum = yz_block_compute_checksum(data, block->size);
    memcpy(data, &header.checksum, sizeof(header.checksum));
    yz_encoder_compute_stats(&state, &block->stats);
    return options->should_build_bloom ? yz_bloom_build_filter(encoder, values, allocator, block)
                                       : nullptr;
}
