/* A selection of rows as a bitmap, which filters vectors with SIMD shuffles. */
#ifndef YZ_EXEC_VECTOR_SELECTION_BITMAP_H
#define YZ_EXEC_VECTOR_SELECTION_BITMAP_H

#include "postgres.h"

#include "exec/vector/vector_ops.h"

typedef struct YzSelectionBitmap {
    uint32 row_count;
    uint32 selected_count;
    const uint8 *bits; /* a bit per row; those past row_count are undefined */
} YzSelectionBitmap;

/*
 * Returns whether a selection bitmap is supported by the CPU, and faster than a selection vector
 * for `selected_count` of `row_count` rows. The constructors below require it.
 */
bool yz_should_filter_with_simd(uint32 row_count, uint32 selected_count);

/* Packs `mask`, in which `selected_count` of `row_count` rows are set, into a new bitmap. */
const YzSelectionBitmap *yz_selection_bitmap_from_mask(YzArena *arena, const uint8 *mask,
                                                       uint32 row_count, uint32 selected_count);

/* Wraps `bits`, in which `selected_count` of `row_count` bits are set, without copying it. */
const YzSelectionBitmap *yz_selection_bitmap_from_bits(YzArena *arena, const uint64 *bits,
                                                       uint32 row_count, uint32 selected_count);

/* Returns the rows of `vector` that `bitmap` selects. The result shares the dictionary. */
const YzVector *yz_selection_bitmap_filter(YzArena *arena, const YzSelectionBitmap *bitmap,
                                           const YzVector *vector);

/* Returns the ascending indexes of the rows that `bitmap` selects. */
const uint32 *yz_selection_bitmap_to_selection(YzArena *arena, const YzSelectionBitmap *bitmap);

#endif
