#include "format/vector_builder.h"

#include <assert.h>

#include "format/dictionary.h"

constexpr int ENTRY_ALIGNMENT = 8;
constexpr int FIXED_COPY_BYTES = 32;

void *yz_allocate_array(YzAllocator *allocator, size_t size)
{
    char *array = allocator->allocate(allocator->context, size + YZ_PADDING_BYTES);

    if (array != nullptr)
        memset(array + size, 0, YZ_PADDING_BYTES);
    return array;
}

static uint32_t make_varlena_header(size_t total_size)
{
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    return (uint32_t)total_size << 2;
#else
    return (uint32_t)total_size;
#endif
}

static size_t get_entry_size(size_t header_size, size_t length)
{
    return (header_size + length + ENTRY_ALIGNMENT - 1) & ~(size_t)(ENTRY_ALIGNMENT - 1);
}

const char *yz_vector_allocate_entries(YzVector *vector, const uint64_t *lengths,
                                       const char *const *addresses, const char *bytes,
                                       size_t byte_count, YzAllocator *allocator)
{
    assert(vector->max_code < YZ_BLOCK_MAX_ROWS);

    uint32_t entry_count = (uint32_t)vector->max_code + 1;
    size_t header_size = vector->kind == YZ_KIND_FIXED ? 0 : sizeof(uint32_t);
    size_t total_bytes = 0;

    for (uint32_t i = 0; i < entry_count; i++)
        total_bytes += get_entry_size(header_size, lengths[i]);

    uint32_t *offsets = yz_allocate_array(allocator, entry_count * sizeof(uint32_t));
    char *entries = yz_allocate_array(allocator, total_bytes);
    size_t offset = 0;

    if (offsets == nullptr || entries == nullptr)
        return YZ_OUT_OF_MEMORY;
    for (uint32_t i = 0; i < entry_count; i++) {
        size_t length = lengths[i];
        uint32_t header = make_varlena_header(header_size + length);
        char *body = entries + offset + header_size;

        /* If `header_size` is 0, the value overwrites this. */
        memcpy(entries + offset, &header, sizeof(header));
        if (addresses == nullptr) {
            /*
             * A constant-size copy is inlined. Its excess is overwritten by the next entry, or lies
             * in the padding.
             */
            if (length <= FIXED_COPY_BYTES && byte_count >= FIXED_COPY_BYTES)
                memcpy(body, bytes, FIXED_COPY_BYTES);
            else
                memcpy(body, bytes, length);
            bytes += length;
            byte_count -= length;
        } else if (addresses[i] != nullptr) {
            memcpy(body, addresses[i], length);
        } else {
            memset(body, 0, length);
        }
        offsets[i] = (uint32_t)offset;
        offset += get_entry_size(header_size, length);
    }
    vector->entries = entries;
    vector->entry_offsets = offsets;
    return nullptr;
}

static const char *copy_dictionary(const YzEncoderState *state, YzAllocator *allocator,
                                   YzVector *vector)
{
    int64_t *dictionary = yz_allocate_array(allocator, (state->max_code + 1) * sizeof(int64_t));

    if (dictionary == nullptr)
        return YZ_OUT_OF_MEMORY;
    for (uint64_t code = 0; code <= state->max_code; code++)
        dictionary[code] =
            (int64_t)((uint64_t)state->min_value + state->dictionary[code] * state->step);
    vector->dictionary = dictionary;
    return nullptr;
}

const char *yz_vector_from_values(const YzPlainValues *values, YzAllocator *allocator,
                                  YzVector *vector)
{
    YzEncoderState state;
    const char *error_message = yz_encoder_analyze(yz_get_process_encoder(), values, &state);

    if (error_message != nullptr)
        return error_message;
    *vector = (YzVector){.kind = values->kind,
                         .encoding = state.encoding,
                         .row_count = values->row_count,
                         .null_count = state.null_count,
                         .code_width = state.max_code == 0 ? 0 : yz_get_byte_width(state.max_code),
                         .max_code = state.max_code,
                         .base = state.min_value,
                         .step = (int64_t)state.step,
                         .scale = state.scale};

    void *codes = yz_allocate_array(allocator, (size_t)values->row_count * vector->code_width);
    if (codes == nullptr)
        return YZ_OUT_OF_MEMORY;
    if (vector->code_width > 0)
        yz_narrow_values(state.codes, values->row_count, vector->code_width, codes);
    vector->codes = codes;

    if (state.null_count > 0) {
        uint8_t *nulls = yz_allocate_array(allocator, values->row_count);

        if (nulls == nullptr)
            return YZ_OUT_OF_MEMORY;
        vector->nulls = memcpy(nulls, values->nulls, values->row_count);
    }
    if (state.encoding == YZ_ENCODING_DICTIONARY)
        return copy_dictionary(&state, allocator, vector);
    if (state.encoding == YZ_ENCODING_VARLENA_DICTIONARY)
        return yz_vector_allocate_entries(vector, state.entry_lengths, state.entries, "", 0,
                                          allocator);
    return nullptr;
}
