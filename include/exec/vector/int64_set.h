/* Sorted arrays of int64 values, for IN lists and join keys. */
#ifndef YZ_EXEC_VECTOR_INT64_SET_H
#define YZ_EXEC_VECTOR_INT64_SET_H

#include "postgres.h"

#include "am/read/reader.h"

/* `values` must be sorted by yz_int64_set_sort before a search. Duplicates are allowed. */
typedef struct YzInt64Set {
    int64 *values;
    Size count;
} YzInt64Set;

/* Sorts the values of `set` in ascending order. */
void yz_int64_set_sort(YzInt64Set *set);

/* Returns whether `set` has a value from `min` to `max`, inclusive. */
bool yz_int64_set_overlaps(const YzInt64Set *set, int64 min, int64 max);

/*
 * Returns false only if the statistics or the Bloom filter of `block` prove that column `attribute`
 * has no value of `set`.
 */
bool yz_int64_set_may_match_block(const YzInt64Set *set, const YzBlock *block,
                                  AttrNumber attribute);

#endif
