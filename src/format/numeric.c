#include "format/numeric.h"

#include <math.h>

/* Powers of YZ_NUMERIC_BASE up to this one, and a few more, are normal doubles. */
constexpr int MAX_DOUBLE_WEIGHT = 70;

/* Later digits are below the precision of a double. */
constexpr size_t MAX_SIGNIFICANT_DIGITS = 6;

static void get_magnitude_bounds(const YzNumeric *numeric, double *low, double *high)
{
    /* Much larger than the relative error of the arithmetic below and of the omitted digits. */
    constexpr double margin = 1e-13;
    double value = 0;
    double unit = 1;

    if (numeric->weight > MAX_DOUBLE_WEIGHT) {
        *low = 1e280;
        *high = INFINITY;
        return;
    }
    if (numeric->weight < -MAX_DOUBLE_WEIGHT) {
        *low = 0;
        *high = 1e-276;
        return;
    }
    for (int weight = 0; weight < numeric->weight; weight++)
        unit *= YZ_NUMERIC_BASE;
    for (int weight = 0; weight > numeric->weight; weight--)
        unit /= YZ_NUMERIC_BASE;
    for (size_t i = 0; i < numeric->digit_count && i < MAX_SIGNIFICANT_DIGITS; i++) {
        value += unit * yz_numeric_get_digit(numeric, i);
        unit /= YZ_NUMERIC_BASE;
    }
    *low = value * (1 - margin);
    *high = value * (1 + margin);
}

void yz_numeric_get_double_bounds(const char *bytes, size_t length, double *low, double *high)
{
    YzNumeric numeric = yz_numeric_parse(bytes, length);

    if (numeric.special == YZ_NUMERIC_NAN) {
        *low = *high = NAN;
    } else if (numeric.special != 0) {
        *low = *high = numeric.special == YZ_NUMERIC_MINUS_INFINITY ? -INFINITY : INFINITY;
    } else if (numeric.is_negative) {
        get_magnitude_bounds(&numeric, high, low);
        *low = -*low;
        *high = -*high;
    } else {
        get_magnitude_bounds(&numeric, low, high);
    }
}
