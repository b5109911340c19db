/* Bitmaps as arrays of 64-bit words. Ranges include `from` and exclude `to`. */
#ifndef YZ_BASE_BITMAP_H
#define YZ_BASE_BITMAP_H

#include "postgres.h"

#include "port/pg_bitutils.h"

#include "format/packing.h"

/* Returns the size in bytes of a bitmap of `bit_count` bits. */
static inline size_t yz_bitmap_get_size(int64 bit_count)
{
    Assert(bit_count >= 0);
    return (size_t)(bit_count + 63) / 64 * sizeof(uint64);
}

/* Whether bit `bit_index` of `words` is set. */
static inline bool yz_bitmap_test(const uint64 *words, int64 bit_index)
{
    Assert(bit_index >= 0);
    return (words[bit_index >> 6] >> (bit_index & 63)) & 1;
}

/* Sets bit `bit_index` of `words`. */
static inline void yz_bitmap_set(uint64 *words, int64 bit_index)
{
    Assert(bit_index >= 0);
    words[bit_index >> 6] |= UINT64CONST(1) << (bit_index & 63);
}

/* Returns the index of the first set bit of `words` in [`from`, `to`), or `to` if there is none. */
static inline int64 yz_bitmap_next(const uint64 *words, int64 from, int64 to)
{
    Assert(from >= 0);
    while (from < to) {
        uint64 remaining_bits = words[from >> 6] >> (from & 63);

        if (remaining_bits != 0)
            return Min(from + pg_rightmost_one_pos64(remaining_bits), to);
        from = (from | 63) + 1;
    }
    return to;
}

/* Returns the number of set bits of `words` in [`from`, `to`). */
static inline int64 yz_bitmap_count(const uint64 *words, int64 from, int64 to)
{
    Assert(from >= 0);
    if (from >= to)
        return 0;

    size_t first_word = (size_t)from / 64;
    size_t last_word = (size_t)(to - 1) / 64;
    uint64 bits_before = words[first_word] & ((UINT64CONST(1) << (from & 63)) - 1);
    uint64 bits_after = words[last_word] >> ((to - 1) & 63) >> 1;

    return (int64)yz_count_ones(&words[first_word], last_word - first_word + 1) -
           pg_popcount64(bits_before) - pg_popcount64(bits_after);
}

/* Loops over the set bits of `words` in [`from`, `to`). Declares the int64 `bit_index`. */
#define YZ_FOR_EACH_BIT(bit_index, words, from, to)                                                \
    for (int64 bit_index = yz_bitmap_next(words, from, to); (bit_index) < (to);                    \
         (bit_index) = yz_bitmap_next(words, (bit_index) + 1, to))

#endif
