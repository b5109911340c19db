/* PostgreSQL's stored form of numeric, which pg_upgrade keeps stable. Private to this layer. */
#ifndef YZ_FORMAT_NUMERIC_H
#define YZ_FORMAT_NUMERIC_H

#include <assert.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

constexpr int YZ_NUMERIC_BASE = 10000;

/* The fields of the 16-bit header. */
constexpr int YZ_NUMERIC_FORM_MASK = 0xC000;
constexpr int YZ_NUMERIC_NEGATIVE = 0x4000;
constexpr int YZ_NUMERIC_SHORT = 0x8000;
constexpr int YZ_NUMERIC_SPECIAL = 0xC000;
constexpr int YZ_NUMERIC_NAN = 0xC000;
constexpr int YZ_NUMERIC_MINUS_INFINITY = 0xF000;
constexpr int YZ_NUMERIC_LONG_SCALE_MASK = 0x3FFF;
constexpr int YZ_NUMERIC_SHORT_SCALE_MASK = 0x3F;
constexpr int YZ_NUMERIC_SHORT_NEGATIVE = 0x2000;
constexpr int YZ_NUMERIC_SHORT_SCALE_SHIFT = 7;
constexpr int YZ_NUMERIC_SHORT_WEIGHT_SIGN = 0x40;
constexpr int YZ_NUMERIC_SHORT_WEIGHT_MASK = 0x3F;

/* A parsed numeric. Its magnitude is the sum of digit[i] * YZ_NUMERIC_BASE^(weight - i). */
typedef struct YzNumeric {
    uint16_t special; /* the header of NaN or an infinity; otherwise 0 */
    bool is_short;
    bool is_negative;
    int weight;
    int scale;
    size_t digit_count;
    const char *digits;
} YzNumeric;

/*
 * Parses the `length` `bytes` after a numeric's varlena header. The result points into `bytes`. A
 * truncated header is parsed as NaN.
 */
static inline YzNumeric yz_numeric_parse(const char *bytes, size_t length)
{
    YzNumeric numeric = {.digits = bytes};
    uint16_t header = YZ_NUMERIC_NAN;
    size_t header_size = sizeof(header);

    if (length >= sizeof(header))
        memcpy(&header, bytes, sizeof(header));
    if ((header & YZ_NUMERIC_FORM_MASK) == YZ_NUMERIC_SPECIAL) {
        numeric.special = header;
        return numeric;
    }
    if ((header & YZ_NUMERIC_FORM_MASK) == YZ_NUMERIC_SHORT) {
        numeric.is_short = true;
        numeric.is_negative = (header & YZ_NUMERIC_SHORT_NEGATIVE) != 0;
        numeric.scale = (header >> YZ_NUMERIC_SHORT_SCALE_SHIFT) & YZ_NUMERIC_SHORT_SCALE_MASK;
        numeric.weight =
            (header & YZ_NUMERIC_SHORT_WEIGHT_MASK) - (header & YZ_NUMERIC_SHORT_WEIGHT_SIGN);
    } else {
        int16_t weight = 0;

        header_size += sizeof(weight);
        if (length < header_size) {
            numeric.special = YZ_NUMERIC_NAN;
            return numeric;
        }
        memcpy(&weight, bytes + sizeof(header), sizeof(weight));
        numeric.is_negative = (header & YZ_NUMERIC_FORM_MASK) == YZ_NUMERIC_NEGATIVE;
        numeric.scale = header & YZ_NUMERIC_LONG_SCALE_MASK;
        numeric.weight = weight;
    }
    numeric.digits = bytes + header_size;
    numeric.digit_count = (length - header_size) / sizeof(uint16_t);
    return numeric;
}

/* Returns the digit of `numeric` at `index`, where 0 is the most significant. */
static inline uint16_t yz_numeric_get_digit(const YzNumeric *numeric, size_t index)
{
    assert(index < numeric->digit_count);

    uint16_t digit = 0;

    memcpy(&digit, numeric->digits + index * sizeof(digit), sizeof(digit));
    return digit;
}

/* Sets `*low` and `*high` to bounds of the numeric in `length` `bytes`. Both are NaN for NaN. */
void yz_numeric_get_double_bounds(const char *bytes, size_t length, double *low, double *high);

#endif
