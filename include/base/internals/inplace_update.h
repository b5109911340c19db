/* Non-transactional changes of a heap tuple. */
#ifndef YZ_BASE_INTERNALS_INPLACE_UPDATE_H
#define YZ_BASE_INTERNALS_INPLACE_UPDATE_H

#include "postgres.h"

#include "storage/itemptr.h"
#include "utils/relcache.h"

/*
 * ORs `mask` into the possibly unaligned uint64 at `offset` in the data of the tuple `tid` of
 * `heap`, and logs that. Rollback does not undo it. The caller must keep the tuple from being
 * pruned, and the word must belong to a column that is neither indexed nor compressed.
 */
void yz_heap_set_bits_in_place(Relation heap, ItemPointerData tid, Size offset, uint64 mask);

#endif
