/* Masks: one byte for each row of a batch, 0 or 1. Results are allocated in `arena`. */
#ifndef YZ_EXEC_VECTOR_MASK_H
#define YZ_EXEC_VECTOR_MASK_H

#include "postgres.h"

#include "base/arena.h"

/* Returns `a` OR `b`, which may be one of the two. nullptr, in or out, means all zeros. */
const uint8 *yz_mask_or(YzArena *arena, const uint8 *a, const uint8 *b, uint32 row_count);

/* Returns the complement of `mask`, which must not be nullptr. */
uint8 *yz_mask_not(YzArena *arena, const uint8 *mask, uint32 row_count);

/* Returns a mask with `value` in each of `row_count` rows. */
uint8 *yz_mask_fill(YzArena *arena, bool value, uint32 row_count);

/* Expands the first `row_count` bits of the bitmap `bits` to a mask. */
uint8 *yz_mask_from_bits(YzArena *arena, const uint64 *bits, uint32 row_count);

/* Returns `a` AND `b`. Neither may be nullptr. */
uint8 *yz_mask_and(YzArena *arena, const uint8 *a, const uint8 *b, uint32 row_count);

/* Returns the number of rows that are set in `mask`. */
uint32 yz_mask_count(const uint8 *mask, uint32 row_count);

/* Returns the ascending indexes of the rows set in `mask`, of which there are `selected_count`. */
uint32 *yz_mask_to_selection(YzArena *arena, const uint8 *mask, uint32 row_count,
                             uint32 selected_count);

#endif
