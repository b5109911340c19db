/* Boolean operations on masks, and conversions from bitmaps and to selection vectors. */
#include "postgres.h"

#include "exec/vector/mask.h"
#include "format/packing.h"
#include "format/vector.h"

/* Multiplying eight flags by this gathers them in the top byte, the first as the lowest bit. */
#ifdef WORDS_BIGENDIAN
static constexpr uint64 FLAGS_TO_BITS = UINT64CONST(0x8040201008040201);
#else
static constexpr uint64 FLAGS_TO_BITS = UINT64CONST(0x0102040810204080);
#endif

const uint8 *yz_mask_or(YzArena *arena, const uint8 *a, const uint8 *b, uint32 row_count)
{
    if (a == nullptr || b == nullptr)
        return a != nullptr ? a : b;

    uint8 *restrict result = YZ_ARRAY(arena, uint8, row_count);

    for (uint32 i = 0; i < row_count; i++)
        result[i] = a[i] | b[i];
    return result;
}

YZ_KERNEL uint8 *yz_mask_and(YzArena *arena, const uint8 *a, const uint8 *b, uint32 row_count)
{
    Assert(a != nullptr && b != nullptr);

    uint8 *restrict result = YZ_ARRAY(arena, uint8, row_count);

    for (uint32 i = 0; i < row_count; i++)
        result[i] = a[i] & b[i];
    return result;
}

uint8 *yz_mask_not(YzArena *arena, const uint8 *mask, uint32 row_count)
{
    Assert(mask != nullptr);

    uint8 *restrict inverse = YZ_ARRAY(arena, uint8, row_count);

    for (uint32 i = 0; i < row_count; i++)
        inverse[i] = mask[i] ^ 1;
    return inverse;
}

uint8 *yz_mask_fill(YzArena *arena, bool value, uint32 row_count)
{
    return memset(YZ_ARRAY(arena, uint8, row_count), value, row_count);
}

uint8 *yz_mask_from_bits(YzArena *arena, const uint64 *bits, uint32 row_count)
{
    static uint8 flags_by_byte[256][8];
    uint8 *mask = YZ_ARRAY(arena, uint8, TYPEALIGN(64, row_count));

    if (flags_by_byte[1][0] == 0) {
        for (int i = 0; i < 256 * 8; i++)
            flags_by_byte[i / 8][i % 8] = (i / 8) >> (i % 8) & 1;
    }
    for (Size row = 0; row < row_count; row += 64) {
        const uint64 packed_bits = bits[row / 64];

        for (int bit = 0; bit < 64; bit += 8)
            memcpy(mask + row + bit, flags_by_byte[(uint8)(packed_bits >> bit)], 8);
    }
    return mask;
}

YZ_KERNEL uint32 yz_mask_count(const uint8 *mask, uint32 row_count)
{
    uint32 count = 0;

    /* A 16-bit sum has twice as many SIMD lanes as a 32-bit one. */
    for (uint32 first = 0; first < row_count; first += YZ_BLOCK_MAX_ROWS) {
        const Size end = Min(row_count, first + YZ_BLOCK_MAX_ROWS);
        uint16 partial_count = 0;

        for (Size i = first; i < end; i++)
            partial_count += mask[i];
        count += partial_count;
    }
    return count;
}

typedef uint32 RowIndexVector __attribute__((vector_size(32), aligned(4)));

/* Returns a table with the indexes of the set bits of each byte value. */
static const RowIndexVector *get_bit_index_table(void)
{
    static RowIndexVector bit_indexes[256];

    for (int byte = bit_indexes[255][7] == 0 ? 0 : 256; byte < 256; byte++) {
        for (int bit = 0, set_count = 0; bit < BITS_PER_BYTE; bit++) {
            if ((byte >> bit) & 1)
                bit_indexes[byte][set_count++] = bit;
        }
    }
    return bit_indexes;
}

/*
 * Writes the indexes of the rows set in `mask`. Each step stores 8 indexes and advances by the
 * number of set rows, so `selection` needs 8 elements of padding.
 */
YZ_KERNEL static void write_selection(const uint8 *mask, uint32 row_count, uint32 *selection)
{
    const RowIndexVector *bit_indexes = get_bit_index_table();
    uint32 row = 0;

    for (; row + 8 <= row_count; row += 8) {
        uint64 flags;

        memcpy(&flags, mask + row, sizeof(flags));
        *(RowIndexVector *)selection = bit_indexes[(flags * FLAGS_TO_BITS) >> 56] + row;
        selection += (flags * UINT64CONST(0x0101010101010101)) >> 56;
    }
    for (; row < row_count; row++) {
        *selection = row;
        selection += mask[row];
    }
}

uint32 *yz_mask_to_selection(YzArena *arena, const uint8 *mask, uint32 row_count,
                             uint32 selected_count)
{
    Assert(selected_count == yz_mask_count(mask, row_count));

    uint32 *selection = YZ_ARRAY(arena, uint32, selected_count + 8);
    Size found_count = 0;

    if (selected_count >= row_count / 128) {
        write_selection(mask, row_count, selection);
        return selection;
    }

    /* memchr is faster on a sparse mask. */
    for (const uint8 *next = mask; found_count < selected_count; next++) {
        next = memchr(next, 1, mask + row_count - next);
        selection[found_count++] = next - mask;
    }
    return selection;
}
