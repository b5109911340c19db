/* A filter is one byte with the number of probes, followed by the bit array. */
#include "format/bloom.h"

#include <math.h>

#include "format/dictionary.h"
#include "format/hash.h"
#include "format/numeric.h"

/* These give a false positive rate of about 1 in 300. */
constexpr int BITS_PER_VALUE = 12;
constexpr int PROBE_COUNT = 8;
constexpr int MIN_BYTES = 8;

uint64_t yz_bloom_hash_int(int64_t value)
{
    return yz_hash_bytes(&value, sizeof(value));
}

uint64_t yz_bloom_hash_float(double value)
{
    if (isnan(value))
        return yz_bloom_hash_int(-1);
    return value == 0 ? yz_bloom_hash_int(0) : yz_hash_bytes(&value, sizeof(value));
}

/* PostgreSQL stores no leading or trailing zero digit, so equal values have the same digits. */
uint64_t yz_bloom_hash_numeric(const char *bytes, size_t length)
{
    YzNumeric numeric = yz_numeric_parse(bytes, length);

    if (numeric.digit_count == 0)
        return yz_bloom_hash_int(numeric.special);
    return yz_hash_bytes(numeric.digits, numeric.digit_count * sizeof(uint16_t)) ^
           yz_bloom_hash_int((int64_t)numeric.weight * 2 + numeric.is_negative);
}

uint64_t yz_bloom_hash_bytes(const char *bytes, size_t length)
{
    return yz_hash_bytes(bytes, length);
}

static uint64_t hash_row(const YzPlainValues *values, uint32_t row)
{
    switch (values->kind) {
    case YZ_KIND_INT:
        return yz_bloom_hash_int((int64_t)values->data[row]);
    case YZ_KIND_FLOAT4:
    case YZ_KIND_FLOAT8:
        return yz_bloom_hash_float(yz_bits_to_double(values->kind, values->data[row]));
    case YZ_KIND_NUMERIC:
        return yz_bloom_hash_numeric(yz_values_get_address(values, row), values->lengths[row]);
    case YZ_KIND_FIXED:
        return yz_bloom_hash_bytes(yz_values_get_address(values, row), values->fixed_width);
    default:
        return yz_bloom_hash_bytes(yz_values_get_address(values, row), values->lengths[row]);
    }
}

/* Double hashing, with a multiplication instead of a division to reduce the result to the range. */
static size_t get_probe_bit_index(uint64_t hash, uint32_t probe, size_t byte_count)
{
    uint32_t mixed = (uint32_t)hash + probe * (uint32_t)(hash >> 32);

    return (size_t)(((uint64_t)mixed * (uint32_t)(byte_count * 8)) >> 32);
}

const char *yz_bloom_build_filter(YzEncoder *encoder, const YzPlainValues *values,
                                  YzAllocator *allocator, YzEncodedBlock *block)
{
    uint32_t hash_count = 0;

    for (uint32_t row = 0; row < values->row_count; row++) {
        if (!yz_values_is_null(values, row))
            encoder->hashes[hash_count++] = hash_row(values, row);
    }
    if (hash_count > 0)
        hash_count = yz_encoder_build_dictionary(encoder, encoder->hashes, hash_count, hash_count,
                                                 encoder->hashes, encoder->distinct_hashes);

    size_t byte_count = (size_t)hash_count * BITS_PER_VALUE / 8 + MIN_BYTES;
    uint8_t *filter = allocator->allocate(allocator->context, 1 + byte_count);

    if (filter == nullptr)
        return YZ_OUT_OF_MEMORY;
    filter[0] = PROBE_COUNT;
    memset(filter + 1, 0, byte_count);
    for (uint32_t i = 0; i < hash_count; i++) {
        for (uint32_t probe = 0; probe < PROBE_COUNT; probe++) {
            size_t bit_index = get_probe_bit_index(encoder->distinct_hashes[i], probe, byte_count);

            filter[1 + bit_index / 8] |= 1U << (bit_index % 8);
        }
    }
    block->bloom = (const char *)filter;
    block->bloom_size = 1 + byte_count;
    return nullptr;
}

bool yz_bloom_may_contain(const char *filter, size_t size, uint64_t hash)
{
    if (size <= MIN_BYTES || filter[0] != PROBE_COUNT)
        return true;
    for (uint32_t probe = 0; probe < PROBE_COUNT; probe++) {
        size_t bit_index = get_probe_bit_index(hash, probe, size - 1);

        if (((uint8_t)filter[1 + bit_index / 8] & (1U << (bit_index % 8))) == 0)
            return false;
    }
    return true;
}
