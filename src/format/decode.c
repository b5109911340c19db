/*
 * Decodes a block: verifies its checksum and header, decompresses the sections that are zstd
 * frames, and reads the null flags, the codes and the dictionary. Every length and code is checked,
 * so the resulting vector is safe to use even if corrupted bytes have a valid checksum.
 */
#include "format/decode.h"

#include <assert.h>
#include <zstd.h>

#include "format/decimal.h"
#include "format/dictionary.h"
#include "format/layout.h"
#include "format/stream_read.h"
#include "format/vector_builder.h"

/* The work arrays of decoding. Only `zstd_context` lasts from one block to the next. */
typedef struct Decoder {
    YzStreamDecoder stream_decoder;
    uint64_t narrow_values[YZ_BLOCK_MAX_ROWS + YZ_PADDING_BYTES];
    uint64_t entry_lengths[YZ_BLOCK_MAX_ROWS];
    ZSTD_DCtx *zstd_context; /* created on first use */
} Decoder;

static Decoder process_decoder;

/* Returns whether the encoding, scale and step of `header` are possible for its kind. */
static bool is_valid_encoding(const YzBlockHeader *header)
{
    int encoding = header->encoding;
    bool has_int64_values =
        encoding == YZ_ENCODING_FRAME_OF_REFERENCE || encoding == YZ_ENCODING_DICTIONARY;
    bool is_scaled = header->scale != YZ_UNSCALED;

    if (header->scale < YZ_UNSCALED || header->scale > YZ_MAX_SCALE ||
        (encoding != YZ_ENCODING_FRAME_OF_REFERENCE && header->max_code >= header->row_count) ||
        (has_int64_values && (header->step == 0 || header->step > INT64_MAX)))
        return false;
    switch (header->kind) {
    case YZ_KIND_INT:
        return has_int64_values && !is_scaled;
    case YZ_KIND_FLOAT4:
    case YZ_KIND_FLOAT8:
        return has_int64_values;
    case YZ_KIND_NUMERIC:
        return is_scaled ? has_int64_values : encoding == YZ_ENCODING_VARLENA_DICTIONARY;
    default:
        return encoding == YZ_ENCODING_VARLENA_DICTIONARY && !is_scaled;
    }
}

static const char *read_header(const char *data, size_t size, const YzBlockDesc *expected,
                               YzBlockHeader *header)
{
    if (size < sizeof(*header))
        return "block is shorter than its header";
    memcpy(header, data, sizeof(*header));
    if (header->checksum != yz_block_compute_checksum(data, size))
        return "block checksum does not match";
    if (header->version != YZ_FORMAT_VERSION)
        return "block has an unknown format version";
    if (header->kind != expected->kind || header->row_count != expected->row_count)
        return "block type or row count does not match the stripe metadata";
    if (header->row_count == 0 || header->row_count > YZ_BLOCK_MAX_ROWS ||
        header->null_count > header->row_count || !is_valid_encoding(header))
        return "block header is invalid";
    if ((uint64_t)header->streams.stored_size + header->bytes.stored_size !=
            size - sizeof(*header) ||
        header->streams.size > YZ_BLOCK_MAX_STREAMS * YZ_STREAM_MAX_BYTES ||
        header->bytes.size > YZ_MAX_BLOCK_BYTES)
        return "block sections have invalid sizes";
    return nullptr;
}

/* If `section` is compressed, decompresses it from `*contents` and points that to the result. */
static const char *decompress_section(Decoder *decoder, YzSection section, YzAllocator *scratch,
                                      const char **contents)
{

    if (section.stored_size == section.size)
        return nullptr;
    if (ZSTD_getFrameContentSize(*contents, section.stored_size) != section.size)
        return "compressed section has the wrong size";
    if (decoder->zstd_context == nullptr)
        decoder->zstd_context = ZSTD_createDCtx();

    char *decompressed = scratch->allocate(scratch->context, section.size);
    if (decoder->zstd_context == nullptr || decompressed == nullptr)
        return YZ_OUT_OF_MEMORY;
    if (ZSTD_decompressDCtx(decoder->zstd_context, decompressed, section.size, *contents,
                            section.stored_size) != section.size)
        return "compressed section is invalid";
    *contents = decompressed;
    return nullptr;
}

static const char *read_nulls(Decoder *decoder, YzByteReader *reader, YzAllocator *allocator,
                              YzVector *vector)
{
    if (vector->null_count == 0)
        return nullptr;

    uint8_t *nulls = yz_allocate_array(allocator, vector->row_count);
    if (nulls == nullptr)
        return YZ_OUT_OF_MEMORY;
    if (vector->null_count == vector->row_count)
        memset(nulls, 1, vector->row_count);
    else if (!yz_stream_read(&decoder->stream_decoder, reader, vector->row_count, 1, nulls) ||
             yz_count_nulls(nulls, vector->row_count) != vector->null_count)
        return "null flags are invalid";
    vector->nulls = nulls;
    return nullptr;
}

static const char *read_codes(Decoder *decoder, YzByteReader *reader, YzAllocator *allocator,
                              YzVector *vector)
{
    void *codes = yz_allocate_array(allocator, (size_t)vector->row_count * vector->code_width);

    if (codes == nullptr)
        return YZ_OUT_OF_MEMORY;
    if (vector->max_code > 0 && !yz_stream_read(&decoder->stream_decoder, reader, vector->row_count,
                                                vector->max_code, codes))
        return "codes are invalid";
    vector->codes = codes;
    return nullptr;
}

/* Reads a stream with one value per code, and writes `base` + `step` * value to `output`. */
static bool read_dictionary_stream(Decoder *decoder, YzByteReader *reader,
                                   const YzBlockHeader *header, uint64_t base, uint64_t step,
                                   uint64_t *output)
{
    assert(header->max_code < YZ_BLOCK_MAX_ROWS);

    uint32_t entry_count = (uint32_t)header->max_code + 1;

    if (!yz_stream_read(&decoder->stream_decoder, reader, entry_count, header->max_dictionary_value,
                        decoder->narrow_values))
        return false;
    YZ_WITH_CODE_TYPE(yz_get_byte_width(header->max_dictionary_value), {
        for (uint32_t i = 0; i < entry_count; i++)
            output[i] = base + step * ((const Code *)decoder->narrow_values)[i];
    });
    return true;
}

static const char *read_dictionary(Decoder *decoder, YzByteReader *reader,
                                   const YzBlockHeader *header, YzAllocator *allocator,
                                   YzVector *vector)
{
    uint64_t *dictionary = yz_allocate_array(allocator, (header->max_code + 1) * sizeof(uint64_t));

    if (dictionary == nullptr)
        return YZ_OUT_OF_MEMORY;
    if (!read_dictionary_stream(decoder, reader, header, (uint64_t)header->base, header->step,
                                dictionary))
        return "dictionary is invalid";
    vector->dictionary = (const int64_t *)dictionary;
    return nullptr;
}

static bool read_entry_lengths(Decoder *decoder, YzByteReader *reader, const YzBlockHeader *header,
                               const YzBlockDesc *expected)
{
    uint64_t total_length = 0;

    if (header->max_dictionary_value > YZ_MAX_VALUE_BYTES)
        return false;
    if (expected->kind == YZ_KIND_FIXED) {
        for (uint64_t code = 0; code <= header->max_code; code++)
            decoder->entry_lengths[code] = expected->fixed_width;
    } else if (!read_dictionary_stream(decoder, reader, header, 0, 1, decoder->entry_lengths)) {
        return false;
    }
    for (uint64_t code = 0; code <= header->max_code; code++)
        total_length += decoder->entry_lengths[code];
    return total_length == header->bytes.size;
}

const char *yz_block_decode(const char *data, size_t size, const YzBlockDesc *expected,
                            YzAllocator *allocator, YzAllocator *scratch, YzVector *vector)
{
    Decoder *decoder = &process_decoder;
    YzBlockHeader header;
    const char *error_message = read_header(data, size, expected, &header);

    if (error_message != nullptr)
        return error_message;
    *vector =
        (YzVector){.kind = expected->kind,
                   .encoding = (YzVectorEncoding)header.encoding,
                   .row_count = header.row_count,
                   .null_count = header.null_count,
                   .code_width = header.max_code == 0 ? 0 : yz_get_byte_width(header.max_code),
                   .max_code = header.max_code,
                   .base = header.base,
                   .step = (int64_t)header.step,
                   .scale = header.scale};

    const char *streams = data + sizeof(header);
    const char *bytes = streams + header.streams.stored_size;

    error_message = decompress_section(decoder, header.streams, scratch, &streams);
    if (error_message != nullptr)
        return error_message;

    YzByteReader reader = {streams, streams + header.streams.size};

    error_message = read_nulls(decoder, &reader, allocator, vector);
    if (error_message == nullptr)
        error_message = read_codes(decoder, &reader, allocator, vector);
    if (error_message != nullptr || vector->encoding == YZ_ENCODING_FRAME_OF_REFERENCE)
        return error_message;
    if (vector->encoding == YZ_ENCODING_DICTIONARY)
        return read_dictionary(decoder, &reader, &header, allocator, vector);
    if (!read_entry_lengths(decoder, &reader, &header, expected))
        return "value lengths are invalid";
    error_message = decompress_section(decoder, header.bytes, scratch, &bytes);
    if (error_message != nullptr)
        return error_message;
    return yz_vector_allocate_entries(vector, decoder->entry_lengths, nullptr, bytes,
                                      header.bytes.size, allocator);
}
