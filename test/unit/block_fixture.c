#include "block_fixture.h"

#include <stdlib.h>

#include "format/decimal.h"
#include "format/hash.h"
#include "format/plain_values.h"

/* Keeps the compiler from dropping reads. */
static volatile uint64_t sink;

typedef struct Allocation {
    struct Allocation *next;
    uint64_t data[];
} Allocation;

typedef struct Arena {
    Allocation *allocations;
    size_t max_allocation_size;
} Arena;

static void *allocate_memory(void *context, size_t size)
{
    Arena *arena = context;
    Allocation *allocation =
        size > arena->max_allocation_size ? nullptr : malloc(sizeof(Allocation) + size);

    if (allocation == nullptr)
        return nullptr;
    allocation->next = arena->allocations;
    arena->allocations = allocation;
    return allocation->data;
}

YzAllocator yz_test_create_allocator(size_t max_allocation_size)
{
    Arena *arena = malloc(sizeof(Arena));

    if (arena == nullptr)
        abort();
    *arena = (Arena){.max_allocation_size = max_allocation_size};
    return (YzAllocator){allocate_memory, arena};
}

void yz_test_free_allocator(YzAllocator *allocator)
{
    Allocation *next = ((Arena *)allocator->context)->allocations;

    while (next != nullptr) {
        Allocation *allocation = next;

        next = allocation->next;
        free(allocation);
    }
    free(allocator->context);
}

static const char *get_entry_bytes(const YzVector *vector, uint64_t code, uint32_t fixed_width,
                                   size_t *length)
{
    const char *entry = yz_vector_get_entry(vector, code);
    uint32_t header = 0;

    *length = fixed_width;
    if (vector->kind == YZ_KIND_FIXED)
        return entry;
    memcpy(&header, entry, sizeof(header));
    *length = (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? header >> 2 : header) - sizeof(header);
    return entry + sizeof(header);
}

static bool is_int64_equal(const YzVector *vector, int64_t value, uint64_t expected)
{
    if (vector->scale == YZ_UNSCALED)
        return (uint64_t)value == expected;

    union {
        double double_value;
        float float_value;
        uint64_t all_bits;
        uint32_t low_bits;
    } bits = {.double_value = yz_scaled_to_double(value, vector->scale)};

    if (vector->kind == YZ_KIND_FLOAT8)
        return bits.all_bits == expected;
    bits.float_value = (float)bits.double_value;
    return bits.low_bits == (uint32_t)expected;
}

static bool is_row_equal(const YzVector *vector, const YzPlainValues *values, uint32_t row)
{
    uint64_t code = yz_vector_get_code(vector, row);
    char numeric[YZ_SCALED_NUMERIC_MAX_BYTES];
    const char *bytes = numeric;
    size_t length = 0;

    if (vector->encoding == YZ_ENCODING_VARLENA_DICTIONARY)
        bytes = get_entry_bytes(vector, code, values->fixed_width, &length);
    else if (vector->kind == YZ_KIND_NUMERIC)
        length =
            yz_scaled_to_numeric(yz_vector_code_to_int64(vector, code), vector->scale, numeric);
    else
        return is_int64_equal(vector, yz_vector_code_to_int64(vector, code), values->data[row]);
    return length == (values->kind == YZ_KIND_FIXED ? values->fixed_width : values->lengths[row]) &&
           memcmp(bytes, yz_values_get_address(values, row), length) == 0;
}

bool yz_test_vector_has_values(const YzVector *vector, const YzPlainValues *values)
{
    if (vector->row_count != values->row_count || vector->kind != values->kind)
        return false;
    for (uint32_t row = 0; row < values->row_count; row++) {
        bool is_null = yz_values_is_null(values, row);

        if (yz_vector_is_null(vector, row) != is_null ||
            (!is_null && !is_row_equal(vector, values, row)))
            return false;
    }
    return true;
}

bool yz_test_vector_is_valid(const YzVector *vector, uint32_t fixed_width)
{

    uint32_t null_count = 0;

    for (uint32_t row = 0; row < vector->row_count; row++) {
        if (yz_vector_get_code(vector, row) > vector->max_code)
            return false;
        null_count += vector->nulls != nullptr ? vector->nulls[row] : 0;
    }
    for (uint64_t code = 0;
         vector->encoding != YZ_ENCODING_FRAME_OF_REFERENCE && code <= vector->max_code; code++) {
        size_t length = 0;

        if (vector->encoding == YZ_ENCODING_DICTIONARY) {
            sink ^= (uint64_t)yz_vector_code_to_int64(vector, code);
            continue;
        }
        if ((uintptr_t)yz_vector_get_entry(vector, code) % sizeof(uint64_t) != 0)
            return false;

        const char *bytes = get_entry_bytes(vector, code, fixed_width, &length);
        sink ^= yz_hash_bytes(bytes, length);
    }
    return null_count == vector->null_count && (null_count > 0) == (vector->nulls != nullptr) &&
           vector->scale >= YZ_UNSCALED && vector->scale <= YZ_MAX_SCALE;
}
