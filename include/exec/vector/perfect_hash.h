/*
 * A perfect hash over the codes of some vectors of one batch, so that work is done once per
 * combination of codes instead of once per row. Rows in one bucket have identical values; rows in
 * different buckets may too.
 */
#ifndef YZ_EXEC_VECTOR_PERFECT_HASH_H
#define YZ_EXEC_VECTOR_PERFECT_HASH_H

#include "postgres.h"

#include "exec/vector/vector_ops.h"

typedef struct YzPerfectHash {
    uint32 row_count;
    uint32 bucket_count;
    const uint16 *bucket_by_row; /* nullptr when bucket_count is 1 */
    const uint32 *bucket_sizes;  /* the row count of each bucket */

    uint32 used_bucket_count;
    const uint32 *used_buckets; /* the buckets that have rows, ascending */

    const YzVector **values; /* for each input vector, a row per used bucket */
} YzPerfectHash;

/*
 * Hashes `row_count` rows by the codes of `vectors`. Returns nullptr if there are too many
 * combinations of codes for that row count. The result is allocated in `arena`.
 */
const YzPerfectHash *yz_perfect_hash_create(YzArena *arena, const YzVector *const *vectors,
                                            int vector_count, uint32 row_count);

/*
 * Restricts `perfect_hash` to the `selected_count` rows in `selection`. The result has the same
 * used buckets, so some of them may have size 0.
 */
const YzPerfectHash *yz_perfect_hash_select(YzArena *arena, const YzPerfectHash *perfect_hash,
                                            const uint32 *selection, uint32 selected_count);

/* Expands the vector `values`, which has a row per used bucket, to a row per hashed row. */
const YzVector *yz_perfect_hash_expand(YzArena *arena, const YzPerfectHash *perfect_hash,
                                       const YzVector *values);

/* Expands `values`, which has an element per used bucket, to an element per row. */
uint32 *yz_perfect_hash_expand_uint32s(YzArena *arena, const YzPerfectHash *perfect_hash,
                                       const uint32 *values);

/* Expands `mask`, which has a flag per used bucket, to a flag per row. */
uint8 *yz_perfect_hash_expand_mask(YzArena *arena, const YzPerfectHash *perfect_hash,
                                   const uint8 *mask);

#endif
