/*
 * Filters arrays with AVX2. Each byte of the bitmap indexes a table of shuffle controls, and one
 * shuffle moves the selected values of those 8 rows to the front. A scalar loop handles the last
 * rows and 64-bit values.
 */
#include "postgres.h"

#include "exec/vector/selection_bitmap.h"

/* Shuffles are faster than a gather from this row count, if at least a quarter is selected. */
static constexpr int MIN_ROWS = 256;
static constexpr int MIN_SELECTED_DIVISOR = 4;

/* Each step stores this many values, even if fewer are selected, so outputs need padding. */
static constexpr int STEP_ROWS = 8;

/*
 * For each byte of a bitmap: the indexes of its set bits, the byte offsets of the 16-bit values at
 * those indexes, and their count.
 */
static uint8 selected_indexes[256][STEP_ROWS];
static uint8 selected_byte_pairs[256][2 * STEP_ROWS];
static uint8 selected_counts[256];

static void init_shuffle_tables(void)
{
    for (int bits = 0; bits < 256; bits++) {
        for (int index = 0; index < STEP_ROWS; index++) {
            if (!(bits >> index & 1))
                continue;

            Size next = selected_counts[bits]++;
            selected_indexes[bits][next] = index;
            selected_byte_pairs[bits][2 * next] = 2 * index;
            selected_byte_pairs[bits][(2 * next) + 1] = (2 * index) + 1;
        }
    }
}

/* Copies the selected values of `input`, from `first_row` on, to `output`. */
static void filter_scalar(const YzSelectionBitmap *bitmap, uint32 first_row, const char *input,
                          Size value_size, char *output)
{
    for (uint32 row = first_row; row < bitmap->row_count; row++) {
        if (value_size == sizeof(uint64))
            memcpy(output, input + (row * sizeof(uint64)), sizeof(uint64));
        else
            memcpy(output, input + (row * value_size), value_size);
        output += value_size * (bitmap->bits[row / STEP_ROWS] >> (row % STEP_ROWS) & 1);
    }
}

#ifdef __x86_64__

#include <immintrin.h>

static bool has_avx2(void)
{
    return __builtin_cpu_supports("avx2");
}

/* Packs `mask` into `bits`, 32 rows at a time. Returns the number of rows processed. */
__attribute__((target("avx2"))) static uint32 pack_mask(const uint8 *mask, uint32 row_count,
                                                        uint8 *bits)
{
    uint32 row = 0;

    for (; row + 32 <= row_count; row += 32) {
        int packed = _mm256_movemask_epi8(
            _mm256_slli_epi16(_mm256_loadu_si256((const void *)(mask + row)), 7));

        memcpy(bits + (row / STEP_ROWS), &packed, sizeof(packed));
    }
    return row;
}

/*
 * Copies the selected values of `input` to `*end`, which it advances. Returns the number of rows
 * processed.
 */
__attribute__((target("avx2"))) static uint32
filter_simd(const YzSelectionBitmap *bitmap, const char *input, Size value_size, char **end)
{
    const uint32 step_count = value_size == sizeof(uint64) ? 0 : bitmap->row_count / STEP_ROWS;
    const uint8 *all_bits = bitmap->bits;
    char *output = *end;

#pragma GCC unroll 4
    for (uint32 step = 0; step < step_count; step++, input += STEP_ROWS * value_size) {
        const uint8 bits = all_bits[step];

        if (value_size == sizeof(uint8))
            _mm_storel_epi64(
                (void *)output,
                _mm_shuffle_epi8(_mm_loadl_epi64((const void *)input),
                                 _mm_loadl_epi64((const void *)selected_indexes[bits])));
        else if (value_size == sizeof(uint16))
            _mm_storeu_si128(
                (void *)output,
                _mm_shuffle_epi8(_mm_loadu_si128((const void *)input),
                                 _mm_loadu_si128((const void *)selected_byte_pairs[bits])));
        else
            _mm256_storeu_si256(
                (void *)output,
                _mm256_permutevar8x32_epi32(
                    _mm256_loadu_si256((const void *)input),
                    _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)selected_indexes[bits]))));
        output += selected_counts[bits] * value_size;
    }
    *end = output;
    return step_count * STEP_ROWS;
}

#else

#define has_avx2() false
#define pack_mask(mask, row_count, bits) 0
#define filter_simd(bitmap, input, value_size, end) 0

#endif

bool yz_should_filter_with_simd(uint32 row_count, uint32 selected_count)
{
    return row_count >= MIN_ROWS && selected_count >= row_count / MIN_SELECTED_DIVISOR &&
           has_avx2();
}

/* CPUs with AVX2 are little-endian, so the uint64 elements of `bits` can be read as bytes. */
const YzSelectionBitmap *yz_selection_bitmap_from_bits(YzArena *arena, const uint64 *bits,
                                                       uint32 row_count, uint32 selected_count)
{
    Assert(yz_should_filter_with_simd(row_count, selected_count));

    YzSelectionBitmap *bitmap = YZ_ARRAY(arena, YzSelectionBitmap, 1);

    if (selected_counts[1] == 0)
        init_shuffle_tables();
    *bitmap = (YzSelectionBitmap){row_count, selected_count, (const uint8 *)bits};
    return bitmap;
}

const YzSelectionBitmap *yz_selection_bitmap_from_mask(YzArena *arena, const uint8 *mask,
                                                       uint32 row_count, uint32 selected_count)
{
    uint8 *bits = YZ_ZEROS(arena, uint8, (row_count / STEP_ROWS) + 1);

    for (uint32 row = pack_mask(mask, row_count, bits); row < row_count; row++)
        bits[row / STEP_ROWS] |= mask[row] << (row % STEP_ROWS);
    return yz_selection_bitmap_from_bits(arena, (const uint64 *)bits, row_count, selected_count);
}

static const void *filter_array(YzArena *arena, const YzSelectionBitmap *bitmap, const void *values,
                                Size value_size)
{
    char *result = YZ_ARRAY(arena, char, (bitmap->selected_count + STEP_ROWS) * value_size);
    char *end = result;
    uint32 processed_count = filter_simd(bitmap, values, value_size, &end);

    filter_scalar(bitmap, processed_count, values, value_size, end);
    return result;
}

const YzVector *yz_selection_bitmap_filter(YzArena *arena, const YzSelectionBitmap *bitmap,
                                           const YzVector *vector)
{
    Assert(vector->row_count == bitmap->row_count);

    YzVector *result = yz_vector_shallow_copy(arena, vector);

    result->row_count = bitmap->selected_count;
    if (vector->code_width > 0)
        result->codes = filter_array(arena, bitmap, vector->codes, vector->code_width);
    if (vector->nulls != nullptr) {
        const uint8 *nulls = filter_array(arena, bitmap, vector->nulls, sizeof(uint8));

        result->nulls = memchr(nulls, 1, bitmap->selected_count) != nullptr ? nulls : nullptr;
    }
    return result;
}

const uint32 *yz_selection_bitmap_to_selection(YzArena *arena, const YzSelectionBitmap *bitmap)
{
    uint32 *selection = YZ_ARRAY(arena, uint32, bitmap->selected_count + STEP_ROWS);
    uint32 *next = selection;

    for (uint32 row = 0; row < bitmap->row_count; row += STEP_ROWS) {
        const uint8 bits = bitmap->bits[row / STEP_ROWS];
        uint8 indexes[STEP_ROWS];

        memcpy(indexes, selected_indexes[bits], STEP_ROWS);
        for (int i = 0; i < STEP_ROWS; i++)
            next[i] = row + indexes[i];
        next += selected_counts[bits];
    }
    return selection;
}
