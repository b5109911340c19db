/* Accessors for the rows of a YzPlainValues. Private to the format layer. */
#ifndef YZ_FORMAT_PLAIN_VALUES_H
#define YZ_FORMAT_PLAIN_VALUES_H

#include <assert.h>
#include <string.h>

#include "format/vector.h"

/* Returns whether `row` of `values` is null. */
static inline bool yz_values_is_null(const YzPlainValues *values, uint32_t row)
{
    assert(row < values->row_count);
    return values->nulls != nullptr && values->nulls[row] != 0;
}

/* Returns the bytes of `row` of `values`, whose kind must be passed by reference. */
static inline const char *yz_values_get_address(const YzPlainValues *values, uint32_t row)
{
    assert(row < values->row_count && values->kind >= YZ_KIND_NUMERIC);
    return (const char *)(uintptr_t)values->data[row];
}

/*
 * Returns the float of `kind`, YZ_KIND_FLOAT4 or YZ_KIND_FLOAT8, whose IEEE representation is
 * `bits`.
 */
static inline double yz_bits_to_double(YzValueKind kind, uint64_t bits)
{
    uint32_t low_bits = (uint32_t)bits;
    float float_value = 0;
    double double_value = 0;

    memcpy(&float_value, &low_bits, sizeof(float_value));
    memcpy(&double_value, &bits, sizeof(double_value));
    return kind == YZ_KIND_FLOAT4 ? float_value : double_value;
}

/*
 * Returns the IEEE representation of `value` as a float of `kind`, YZ_KIND_FLOAT4 or
 * YZ_KIND_FLOAT8.
 */
static inline uint64_t yz_double_to_bits(YzValueKind kind, double value)
{
    float float_value = (float)value;
    uint32_t low_bits = 0;
    uint64_t bits = 0;

    memcpy(&low_bits, &float_value, sizeof(low_bits));
    memcpy(&bits, &value, sizeof(bits));
    return kind == YZ_KIND_FLOAT4 ? low_bits : bits;
}

#endif
