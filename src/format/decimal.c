#include "format/decimal.h"

#include <assert.h>
#include <stdckdint.h>

#include "format/numeric.h"

constexpr int DECIMALS_PER_DIGIT = 4;
constexpr int MAX_SCALED_DIGITS = 6;

const double yz_double_powers_of_ten[YZ_MAX_SCALE + 1] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,
                                                          1e7,  1e8,  1e9,  1e10, 1e11, 1e12, 1e13,
                                                          1e14, 1e15, 1e16, 1e17, 1e18};

static const uint32_t small_powers[DECIMALS_PER_DIGIT + 1] = {1, 10, 100, 1000, YZ_NUMERIC_BASE};

size_t yz_scaled_to_numeric(int64_t scaled_value, int scale, char *bytes)
{
    assert(scale >= 0 && scale <= YZ_MAX_SCALE);

    uint64_t magnitude = scaled_value < 0 ? -(uint64_t)scaled_value : (uint64_t)scaled_value;
    uint16_t digits[MAX_SCALED_DIGITS];
    int partial_decimal_count = scale % DECIMALS_PER_DIGIT;
    int first = MAX_SCALED_DIGITS;
    int end = MAX_SCALED_DIGITS;

    if (partial_decimal_count != 0 && magnitude != 0) {
        digits[--first] = (uint16_t)(magnitude % small_powers[partial_decimal_count] *
                                     small_powers[DECIMALS_PER_DIGIT - partial_decimal_count]);
        magnitude /= small_powers[partial_decimal_count];
    }
    for (; magnitude != 0; magnitude /= YZ_NUMERIC_BASE)
        digits[--first] = (uint16_t)(magnitude % YZ_NUMERIC_BASE);

    int fraction_digit_count = (scale + DECIMALS_PER_DIGIT - 1) / DECIMALS_PER_DIGIT;
    int weight = scaled_value == 0 ? 0 : end - first - 1 - fraction_digit_count;
    uint16_t header = YZ_NUMERIC_SHORT | (scaled_value < 0 ? YZ_NUMERIC_SHORT_NEGATIVE : 0) |
                      scale << YZ_NUMERIC_SHORT_SCALE_SHIFT |
                      (weight & (YZ_NUMERIC_SHORT_WEIGHT_SIGN | YZ_NUMERIC_SHORT_WEIGHT_MASK));

    while (end > first && digits[end - 1] == 0)
        end--;
    memcpy(bytes, &header, sizeof(header));
    memcpy(bytes + sizeof(header), digits + first, (end - first) * sizeof(uint16_t));
    return (1 + end - first) * sizeof(uint16_t);
}

/* Sets `*magnitude` to `*magnitude` * `factor` + `decimals`. Returns false on overflow. */
static bool append_decimals(uint64_t *magnitude, uint32_t factor, uint32_t decimals)
{
    return !ckd_mul(magnitude, *magnitude, factor) && !ckd_add(magnitude, *magnitude, decimals);
}

bool yz_numeric_to_scaled(const char *bytes, size_t length, int64_t *scaled_value, int *scale)
{
    YzNumeric numeric = yz_numeric_parse(bytes, length);
    size_t digit_count = numeric.digit_count;

    if (!numeric.is_short || numeric.scale > YZ_MAX_SCALE || length % sizeof(uint16_t) != 0)
        return false;
    *scale = numeric.scale;
    *scaled_value = 0;
    if (digit_count == 0)
        return !numeric.is_negative && numeric.weight == 0;
    if (yz_numeric_get_digit(&numeric, 0) == 0 ||
        yz_numeric_get_digit(&numeric, digit_count - 1) == 0)
        return false;

    uint64_t magnitude = 0;
    size_t index = 0;

    for (int remaining_decimals = (numeric.weight + 1) * DECIMALS_PER_DIGIT + numeric.scale;
         remaining_decimals > 0; remaining_decimals -= DECIMALS_PER_DIGIT, index++) {
        uint32_t digit = index < digit_count ? yz_numeric_get_digit(&numeric, index) : 0;
        uint32_t factor = YZ_NUMERIC_BASE;

        if (digit >= YZ_NUMERIC_BASE)
            return false;
        if (remaining_decimals < DECIMALS_PER_DIGIT) {
            uint32_t excess_factor = small_powers[DECIMALS_PER_DIGIT - remaining_decimals];

            if (digit % excess_factor != 0)
                return false;
            digit /= excess_factor;
            factor = small_powers[remaining_decimals];
        }
        if (!append_decimals(&magnitude, factor, digit))
            return false;
    }
    if (index < digit_count || magnitude > INT64_MAX)
        return false;
    *scaled_value = numeric.is_negative ? -(int64_t)magnitude : (int64_t)magnitude;
    return true;
}
