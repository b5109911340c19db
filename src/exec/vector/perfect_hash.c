/*
 * A row's bucket is a mixed-radix number with one digit per vector: the row's code, or max_code + 1
 * for null. Creation takes three steps:
 *
 * 1. Compute the bucket of each row.
 * 2. Count the rows of each bucket, which identifies the used buckets.
 * 3. Split each used bucket's number into digits, which gives vectors with a row per used bucket.
 *
 * The caller computes on those short vectors, and expands the results to a row per input row.
 */
#include "postgres.h"

#include "exec/vector/batch_context.h"
#include "exec/vector/perfect_hash.h"

static constexpr int MAX_BUCKETS = 32768;

/* Up to this many buckets, one SIMD comparison pass per bucket is faster than a histogram. */
static constexpr int MAX_COMPARED_BUCKETS = 12;

/* Small histograms are replicated, to break the dependency chain between increments. */
static constexpr int MAX_REPLICATED_BUCKETS = 1024;
static constexpr int HISTOGRAM_COUNT = 4;

static uint32 get_radix(const YzVector *vector)
{
    return (uint32)Min(vector->max_code, MAX_BUCKETS) + 1 + (vector->nulls != nullptr);
}

/* Appends the codes of `vector` to `buckets` as the least significant digit. */
YZ_KERNEL static void append_digit(const YzVector *vector, uint16 *restrict buckets)
{
    const uint32 row_count = vector->row_count;
    const uint16 radix = get_radix(vector);
    const uint16 null_digit = radix - 1;
    const uint8 *restrict nulls = vector->nulls;

    if (vector->code_width == 0) {
        for (uint32 i = 0; i < row_count; i++)
            buckets[i] = (buckets[i] * radix) + (nulls != nullptr && nulls[i] ? null_digit : 0);
    } else if (nulls == nullptr) {
        YZ_FOR_CODE_WIDTH(vector, for (uint32 i = 0; i < row_count; i++) buckets[i] =
                                      (buckets[i] * radix) + (uint16)codes[i]);
    } else {
        YZ_FOR_CODE_WIDTH(
            vector, for (uint32 i = 0; i < row_count; i++) {
                uint16 code = (uint16)codes[i];
                uint16 min_digit = nulls[i] * null_digit;

                buckets[i] = (buckets[i] * radix) + Max(code, min_digit);
            });
    }
}

YZ_KERNEL static uint16 count_rows_in_bucket(const uint16 *buckets, uint32 row_count, uint16 bucket)
{
    uint16 count = 0;

    static_assert(YZ_BLOCK_MAX_ROWS <= PG_UINT16_MAX, "a batch's rows are counted in 16 bits");
    for (uint32 i = 0; i < row_count; i++)
        count += buckets[i] == bucket;
    return count;
}

/* Returns the histogram of `buckets`. If that is nullptr, every row is in bucket 0. */
static const uint32 *compute_bucket_sizes(YzArena *arena, const uint16 *buckets, uint32 row_count,
                                          Size bucket_count)
{
    uint32 *sizes = YZ_ZEROS(arena, uint32,
                             bucket_count <= MAX_REPLICATED_BUCKETS ? bucket_count * HISTOGRAM_COUNT
                                                                    : bucket_count);
    uint32 row = 0;

    if (buckets == nullptr || bucket_count <= MAX_COMPARED_BUCKETS) {
        sizes[0] = row_count;
        for (Size bucket = 1; buckets != nullptr && bucket < bucket_count; bucket++) {
            sizes[bucket] = count_rows_in_bucket(buckets, row_count, bucket);
            sizes[0] -= sizes[bucket];
        }
        return sizes;
    }
    if (bucket_count <= MAX_REPLICATED_BUCKETS) {
        for (; row + HISTOGRAM_COUNT <= row_count; row += HISTOGRAM_COUNT) {
            for (Size histogram = 0; histogram < HISTOGRAM_COUNT; histogram++)
                sizes[(histogram * bucket_count) + buckets[row + histogram]]++;
        }
        for (Size histogram = 1; histogram < HISTOGRAM_COUNT; histogram++) {
            for (Size bucket = 0; bucket < bucket_count; bucket++)
                sizes[bucket] += sizes[(histogram * bucket_count) + bucket];
        }
    }
    for (; row < row_count; row++)
        sizes[buckets[row]]++;
    return sizes;
}

/*
 * Removes the least significant digit from each of `buckets`, and returns those digits as a vector
 * with the dictionary of `vector`.
 */
static const YzVector *extract_digit(YzArena *arena, const YzVector *vector, uint32 *buckets,
                                     uint32 used_count)
{
    const uint32 radix = get_radix(vector);
    YzVector *values = yz_vector_shallow_copy(arena, vector);
    uint16 *codes = YZ_ARRAY(arena, uint16, used_count);
    uint8 *nulls = YZ_ARRAY(arena, uint8, used_count);

    /* Exact for dividends and divisors below 2^16. */
    const uint64 reciprocal = (PG_UINT32_MAX / radix) + UINT64CONST(1);

    for (uint32 i = 0; i < used_count; i++) {
        uint32 quotient = (buckets[i] * reciprocal) >> 32;
        uint32 digit = buckets[i] - (quotient * radix);

        buckets[i] = quotient;
        nulls[i] = digit > vector->max_code;
        codes[i] = nulls[i] ? 0 : digit;
    }
    values->row_count = used_count;
    values->codes = codes;
    values->code_width = vector->code_width == 0 ? 0 : sizeof(uint16);
    values->nulls = vector->nulls != nullptr ? nulls : nullptr;
    return values;
}

static const uint16 *compute_buckets(YzArena *arena, const YzVector *const *vectors,
                                     int vector_count, uint32 row_count)
{
    if (vector_count == 1 && vectors[0]->code_width == sizeof(uint16) &&
        vectors[0]->nulls == nullptr)
        return vectors[0]->codes;

    uint16 *bucket_by_row = YZ_ZEROS(arena, uint16, row_count);

    for (int i = 0; i < vector_count; i++) {
        if (get_radix(vectors[i]) > 1)
            append_digit(vectors[i], bucket_by_row);
    }
    return bucket_by_row;
}

const YzPerfectHash *yz_perfect_hash_create(YzArena *arena, const YzVector *const *vectors,
                                            int vector_count, uint32 row_count)
{
    Assert(row_count > 0 && row_count <= YZ_BLOCK_MAX_ROWS);

    const uint64 max_buckets = Min(MAX_BUCKETS, (uint64)row_count * 2);
    uint64 bucket_count = 1;

    for (int i = 0; i < vector_count; i++) {
        Assert(vectors[i]->row_count == row_count);
        if (vectors[i]->max_code >= max_buckets)
            return nullptr;
        bucket_count *= get_radix(vectors[i]);
        if (bucket_count > max_buckets)
            return nullptr;
    }

    YzPerfectHash *perfect_hash = YZ_ZEROS(arena, YzPerfectHash, 1);
    uint32 *used_buckets = YZ_ARRAY(arena, uint32, bucket_count + 1);
    uint32 used_count = 0;

    perfect_hash->row_count = row_count;
    perfect_hash->bucket_count = bucket_count;
    if (bucket_count > 1)
        perfect_hash->bucket_by_row = compute_buckets(arena, vectors, vector_count, row_count);

    /* A vector from yz_perfect_hash_expand may have the previous hash's buckets as its codes. */
    const YzPerfectHash *previous = yz_get_batch_context(arena)->last_perfect_hash;
    bool has_same_buckets =
        previous != nullptr && previous->bucket_by_row == perfect_hash->bucket_by_row &&
        previous->row_count == row_count && previous->bucket_count == bucket_count;

    perfect_hash->bucket_sizes =
        has_same_buckets
            ? previous->bucket_sizes
            : compute_bucket_sizes(arena, perfect_hash->bucket_by_row, row_count, bucket_count);
    yz_get_batch_context(arena)->last_perfect_hash = perfect_hash;
    for (uint32 bucket = 0; bucket < bucket_count; bucket++) {
        used_buckets[used_count] = bucket;
        used_count += perfect_hash->bucket_sizes[bucket] != 0;
    }
    perfect_hash->used_buckets = used_buckets;
    perfect_hash->used_bucket_count = used_count;

    uint32 *remaining_digits =
        memcpy(YZ_ARRAY(arena, uint32, used_count), used_buckets, sizeof(uint32) * used_count);

    perfect_hash->values = YZ_ARRAY(arena, const YzVector *, vector_count);
    for (int i = vector_count - 1; i >= 0; i--)
        perfect_hash->values[i] = extract_digit(arena, vectors[i], remaining_digits, used_count);
    return perfect_hash;
}

const YzPerfectHash *yz_perfect_hash_select(YzArena *arena, const YzPerfectHash *perfect_hash,
                                            const uint32 *selection, uint32 selected_count)
{
    YzPerfectHash *selected = YZ_ARRAY(arena, YzPerfectHash, 1);

    *selected = *perfect_hash;
    selected->row_count = selected_count;
    if (perfect_hash->bucket_by_row != nullptr) {
        uint16 *restrict bucket_by_row = YZ_ARRAY(arena, uint16, selected_count);

        for (uint32 i = 0; i < selected_count; i++)
            bucket_by_row[i] = perfect_hash->bucket_by_row[selection[i]];
        selected->bucket_by_row = bucket_by_row;
    }
    selected->bucket_sizes = compute_bucket_sizes(arena, selected->bucket_by_row, selected_count,
                                                  perfect_hash->bucket_count);
    return selected;
}

/* Copies `input`, which has an element per used bucket, to `output`, which has one per row. */
#define EXPAND_TO_ROWS(type, arena, perfect_hash, input, output)                                   \
    do {                                                                                           \
        const uint16 *bucket_by_row = (perfect_hash)->bucket_by_row;                               \
        const uint32 row_count = (perfect_hash)->row_count;                                        \
        typedef type Element;                                                                      \
        Element *value_by_bucket = YZ_ARRAY(arena, Element, (perfect_hash)->bucket_count);         \
                                                                                                   \
        for (uint32 i = 0; i < (perfect_hash)->used_bucket_count; i++)                             \
            value_by_bucket[(perfect_hash)->used_buckets[i]] = (input)[i];                         \
        if ((perfect_hash)->used_bucket_count == 1) {                                              \
            for (uint32 i = 0; i < row_count; i++)                                                 \
                (output)[i] = (input)[0];                                                          \
        } else {                                                                                   \
            for (uint32 i = 0; i < row_count; i++)                                                 \
                (output)[i] = value_by_bucket[bucket_by_row[i]];                                   \
        }                                                                                          \
    } while (0)

uint32 *yz_perfect_hash_expand_uint32s(YzArena *arena, const YzPerfectHash *perfect_hash,
                                       const uint32 *values)
{
    uint32 *restrict result = YZ_ARRAY(arena, uint32, perfect_hash->row_count);

    EXPAND_TO_ROWS(uint32, arena, perfect_hash, values, result);
    return result;
}

uint8 *yz_perfect_hash_expand_mask(YzArena *arena, const YzPerfectHash *perfect_hash,
                                   const uint8 *mask)
{
    uint32 set_count = yz_mask_count(mask, perfect_hash->used_bucket_count);

    if (set_count == 0 || set_count == perfect_hash->used_bucket_count)
        return yz_mask_fill(arena, set_count > 0, perfect_hash->row_count);

    uint8 *restrict result = YZ_ARRAY(arena, uint8, perfect_hash->row_count);

    EXPAND_TO_ROWS(uint8, arena, perfect_hash, mask, result);
    return result;
}

const YzVector *yz_perfect_hash_expand(YzArena *arena, const YzPerfectHash *perfect_hash,
                                       const YzVector *values)
{
    Assert(values->row_count == perfect_hash->used_bucket_count);

    const uint8 *nulls = nullptr;

    if (values->nulls != nullptr && yz_mask_count(values->nulls, values->row_count) > 0)
        nulls = yz_perfect_hash_expand_mask(arena, perfect_hash, values->nulls);

    YzVector *result = yz_vector_shallow_copy(arena, values);

    result->row_count = perfect_hash->row_count;
    result->nulls = nulls;
    if (values->code_width == 0)
        return result;
    if (values->code_width == 1 && values->max_code == 1) {
        result->codes = yz_perfect_hash_expand_mask(arena, perfect_hash, values->codes);
        return result;
    }

    /*
     * A smaller code range gives later hashes fewer buckets, which is worth a pass over the rows.
     */
    if (values->max_code < perfect_hash->bucket_count / 2) {
        uint16 *codes = YZ_ARRAY(arena, uint16, values->row_count);
        uint16 *restrict expanded_codes = YZ_ARRAY(arena, uint16, perfect_hash->row_count);

        for (uint32 i = 0; i < values->row_count; i++)
            codes[i] = yz_vector_get_code(values, i);
        EXPAND_TO_ROWS(uint16, arena, perfect_hash, codes, expanded_codes);
        result->code_width = sizeof(uint16);
        result->codes = expanded_codes;
        return result;
    }

    const int64 *int64s = yz_vector_get_int64s(arena, values);
    int64 *dictionary = YZ_ZEROS(arena, int64, perfect_hash->bucket_count);

    for (uint32 i = 0; i < perfect_hash->used_bucket_count; i++)
        dictionary[perfect_hash->used_buckets[i]] = int64s[i];
    result->encoding = YZ_ENCODING_DICTIONARY;
    result->dictionary = dictionary;
    result->code_width = perfect_hash->bucket_by_row != nullptr ? sizeof(uint16) : 0;
    result->codes = perfect_hash->bucket_by_row;
    result->max_code = perfect_hash->bucket_count - 1;
    return result;
}
