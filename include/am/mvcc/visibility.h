/* Tests the visibility of one row under any type of snapshot. */
#ifndef YZ_AM_MVCC_VISIBILITY_H
#define YZ_AM_MVCC_VISIBILITY_H

#include "am/mvcc/row_lookup.h"
#include "am/mvcc/visibility_cache.h"

/*
 * Returns true if `snapshot` sees `row`, and then sets `*location`. Like
 * HeapTupleSatisfiesVisibility it sets the outputs of a dirty snapshot; it also takes predicate
 * locks. Unless `all_dead` is nullptr, sets it to whether no snapshot can see the row.
 */
bool yz_row_is_visible(Relation rel, int64 row, Snapshot snapshot, YzRowLocation *location,
                       bool *all_dead);

/*
 * Has the contract of yz_row_is_visible for `cache->rel`, and is faster for many rows under one
 * MVCC `snapshot`.
 */
bool yz_row_is_visible_cached(YzVisibilityCache *cache, int64 row, Snapshot snapshot,
                              YzRowLocation *location, bool *all_dead);

/* Returns true if `row` does not exist, or its deleter committed and precedes `horizon`. */
bool yz_row_is_dead_to_all(Relation rel, int64 row, TransactionId horizon);

#endif
