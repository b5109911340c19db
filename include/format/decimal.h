/* Converts between scaled integers and the floats and numerics that have few decimal digits. */
#ifndef YZ_FORMAT_DECIMAL_H
#define YZ_FORMAT_DECIMAL_H

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

constexpr int YZ_MAX_SCALE = 18;
constexpr int YZ_SCALED_NUMERIC_MAX_BYTES = 24;

extern const double yz_double_powers_of_ten[YZ_MAX_SCALE + 1];

/* Returns `scaled_value` / 10^`scale`. */
static inline double yz_scaled_to_double(int64_t scaled_value, int scale)
{
    assert(scale >= 0 && scale <= YZ_MAX_SCALE);

    return (double)scaled_value / yz_double_powers_of_ten[scale];
}

/*
 * Writes the numeric `scaled_value` / 10^`scale`, without a varlena header, to `bytes`, which must
 * have YZ_SCALED_NUMERIC_MAX_BYTES. Returns its length.
 */
size_t yz_scaled_to_numeric(int64_t scaled_value, int scale, char *bytes);

/*
 * Converts the numeric in `length` possibly unaligned `bytes` to `*scaled_value` and `*scale`.
 * Returns false unless yz_scaled_to_numeric would reproduce exactly these bytes.
 */
[[nodiscard]] bool yz_numeric_to_scaled(const char *bytes, size_t length, int64_t *scaled_value,
                                        int *scale);

#endif
