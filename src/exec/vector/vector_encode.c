/*
 * Re-encodes computed vectors with 16-bit codes, so that later operators can process each distinct
 * value once. Values in a narrow range get frame-of-reference encoding, and a few distinct values
 * in a wide range get a dictionary.
 */
#include "postgres.h"

#include "exec/vector/vector_ops.h"

static constexpr int MAX_DICTIONARY_SIZE = 512;
static constexpr int HASH_BITS = 12;

YZ_KERNEL static void encode_frame_of_reference(const int64 *values, uint32 row_count, uint64 base,
                                                uint16 max_code, uint16 *restrict codes)
{
    /* The value of a null row is arbitrary, so codes are clamped to `max_code`. */
    for (uint32 i = 0; i < row_count; i++) {
        uint16 code = (uint16)((uint64)values[i] - base);

        codes[i] = Min(code, max_code);
    }
}

/* Returns `vector` unchanged as soon as `values` proves to have too many distinct values. */
static const YzVector *try_encode_dictionary(YzArena *arena, const YzVector *vector,
                                             const int64 *values)
{
    const uint32 row_count = vector->row_count;
    const uint32 max_distinct_count = Min(MAX_DICTIONARY_SIZE, row_count / 16);
    const uint8 *nulls = vector->nulls;
    uint16 code_plus_one_by_bucket[1 << HASH_BITS] = {};
    int64 *dictionary = YZ_ARRAY(arena, int64, MAX_DICTIONARY_SIZE);
    uint16 *restrict codes = YZ_ARRAY(arena, uint16, row_count);
    uint32 distinct_count = 0;

    for (uint32 i = 0; i < row_count; i++) {
        const int64 value = values[i];
        Size bucket = ((uint64)value * UINT64CONST(0x9E3779B97F4A7C15)) >> (64 - HASH_BITS);

        if (nulls != nullptr && nulls[i]) {
            codes[i] = 0;
            continue;
        }
        while (code_plus_one_by_bucket[bucket] != 0 &&
               dictionary[code_plus_one_by_bucket[bucket] - 1] != value)
            bucket = (bucket + 1) % lengthof(code_plus_one_by_bucket);
        if (code_plus_one_by_bucket[bucket] == 0) {
            if (distinct_count == max_distinct_count)
                return vector;
            dictionary[distinct_count] = value;
            code_plus_one_by_bucket[bucket] = ++distinct_count;
        }
        codes[i] = code_plus_one_by_bucket[bucket] - 1;
    }
    if (distinct_count == 0)
        return vector;

    YzVector *encoded = yz_vector_shallow_copy(arena, vector);

    encoded->encoding = YZ_ENCODING_DICTIONARY;
    encoded->dictionary = dictionary;
    encoded->codes = codes;
    encoded->code_width = sizeof(uint16);
    encoded->max_code = distinct_count - 1;
    return encoded;
}

const YzVector *yz_vector_narrow(YzArena *arena, const YzVector *vector)
{
    int64 min;
    int64 max;

    if (vector->code_width != sizeof(int64))
        return vector;

    const int64 *values = yz_vector_get_int64s(arena, vector);

    if ((vector->kind != YZ_KIND_INT && !yz_vector_is_scaled(vector)) ||
        !yz_int64s_get_min_max(values, vector->nulls, vector->row_count, &min, &max) ||
        (uint64)max - (uint64)min > PG_UINT16_MAX)
        return vector->row_count < 256 ? vector : try_encode_dictionary(arena, vector, values);

    uint16 *codes = YZ_ARRAY(arena, uint16, vector->row_count);
    YzVector *encoded =
        yz_make_flat_vector(arena, vector->kind, vector->row_count, codes, vector->nulls);

    encoded->code_width = sizeof(uint16);
    encoded->max_code = max - min;
    encoded->base = min;
    encoded->scale = vector->scale;
    encode_frame_of_reference(values, vector->row_count, min, encoded->max_code, codes);
    return encoded;
}
