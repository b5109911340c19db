/* Speculative insertions that logical decoding does not see. */
#ifndef YZ_BASE_INTERNALS_SPECULATIVE_INSERT_H
#define YZ_BASE_INTERNALS_SPECULATIVE_INSERT_H

#include "postgres.h"

#include "storage/itemptr.h"
#include "utils/relcache.h"

/*
 * Like heap_finish_speculative, but with a WAL record that logical decoding ignores. Use it if the
 * tuple `tid` was inserted with HEAP_INSERT_NO_LOGICAL: decoding fails on a confirmation without
 * its insertion.
 */
void yz_heap_confirm_without_decoding(Relation heap, ItemPointerData tid);

#endif
