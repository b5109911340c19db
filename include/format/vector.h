/* One block of one column, before encoding and after decoding. */
#ifndef YZ_FORMAT_VECTOR_H
#define YZ_FORMAT_VECTOR_H

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

constexpr int YZ_BLOCK_MAX_ROWS = 16384;

/* The physical type of a column. The numbers are stored in block headers. */
typedef enum YzValueKind : int32_t {
    YZ_KIND_INT,     /* any pass-by-value type, sign-extended to 64 bits */
    YZ_KIND_FLOAT4,  /* IEEE bits in the low 32 bits */
    YZ_KIND_FLOAT8,  /* IEEE bits */
    YZ_KIND_NUMERIC, /* the bytes of a numeric, without its varlena header */
    YZ_KIND_FIXED,   /* pass-by-reference values of one length */
    YZ_KIND_BYTES    /* varlena values, without their header */
} YzValueKind;

/* The encoder's input. The `data` and `lengths` of null rows are ignored. */
typedef struct YzPlainValues {
    YzValueKind kind;
    uint32_t row_count;
    uint32_t fixed_width;    /* YZ_KIND_FIXED only */
    const uint8_t *nulls;    /* 0 or 1 per row; may be nullptr when no row is null */
    const uint64_t *data;    /* per row: the value, or the address of its bytes */
    const uint32_t *lengths; /* per row, for YZ_KIND_NUMERIC and YZ_KIND_BYTES */
} YzPlainValues;

/* How a code maps to a value. The numbers are stored in block headers. */
typedef enum YzVectorEncoding : int32_t {
    YZ_ENCODING_FRAME_OF_REFERENCE, /* the int64 value is base + code * step, wrapping */
    YZ_ENCODING_DICTIONARY,         /* the int64 value is dictionary[code] */
    YZ_ENCODING_VARLENA_DICTIONARY  /* the value is at entries + entry_offsets[code] */
} YzVectorEncoding;

constexpr int YZ_UNSCALED = -1;

/*
 * A decoded block. Every row has a code of the narrowest width that fits, so kernels can work on
 * codes and evaluate each distinct value once. The code of a null row is arbitrary, but at most
 * `max_code` and safe to look up. Arrays may be read up to 64 bytes past their end.
 */
typedef struct YzVector {
    YzValueKind kind;
    YzVectorEncoding encoding;
    uint32_t row_count;
    uint32_t null_count;
    const uint8_t *nulls; /* 0 or 1 per row; nullptr when null_count is 0 */

    uint8_t code_width; /* 1, 2, 4 or 8 bytes, unsigned; 0 when every code is 0 */
    const void *codes;
    uint64_t max_code; /* no code is larger */

    int64_t base;
    int64_t step;
    const int64_t *dictionary; /* max_code + 1 values */

    /*
     * If this is 0 or more, the int64 value is the SQL value times 10^scale: a float is exactly
     * (type) ((double) value / 10^scale), and a numeric has that display scale. If it is
     * YZ_UNSCALED, int64 values are as in YzPlainValues, and numerics are varlena entries.
     */
    int scale;

    /* Entries are 8-byte aligned. Those of variable length start with a 4-byte varlena header. */
    const char *entries;
    const uint32_t *entry_offsets; /* max_code + 1 offsets */
} YzVector;

/* Returns whether `row` of `vector` is null. */
static inline bool yz_vector_is_null(const YzVector *vector, uint32_t row)
{
    return vector->nulls != nullptr && vector->nulls[row] != 0;
}

/* Returns the code of `row` of `vector`. */
static inline uint64_t yz_vector_get_code(const YzVector *vector, uint32_t row)
{
    switch (vector->code_width) {
    case 0:
        return 0;
    case 1:
        return ((const uint8_t *)vector->codes)[row];
    case 2:
        return ((const uint16_t *)vector->codes)[row];
    case 4:
        return ((const uint32_t *)vector->codes)[row];
    default:
        return ((const uint64_t *)vector->codes)[row];
    }
}

/* Returns the value of `code` in `vector`, which must not be a varlena dictionary. */
static inline int64_t yz_vector_code_to_int64(const YzVector *vector, uint64_t code)
{
    assert(vector->encoding != YZ_ENCODING_VARLENA_DICTIONARY);

    if (vector->encoding == YZ_ENCODING_DICTIONARY)
        return vector->dictionary[code];
    return (int64_t)((uint64_t)vector->base + code * (uint64_t)vector->step);
}

/* Returns the entry for `code` in `vector`, which must be a varlena dictionary. */
static inline const char *yz_vector_get_entry(const YzVector *vector, uint64_t code)
{
    assert(vector->encoding == YZ_ENCODING_VARLENA_DICTIONARY);

    return vector->entries + vector->entry_offsets[code];
}

#endif
