/* Finds a row by its number, from the catalogs alone, and fetches its values. */
#ifndef YZ_AM_MVCC_ROW_LOOKUP_H
#define YZ_AM_MVCC_ROW_LOOKUP_H

#include "am/catalog/row_mark_cache.h"
#include "am/mvcc/row_location.h"
#include "am/stripe/block_cache.h"

/*
 * Returns the location of `row`, even if it has a tombstone. The kind is YZ_ROW_NOT_FOUND if the
 * row never existed or no snapshot can see it any more.
 */
YzRowLocation yz_row_lookup(Relation rel, int64 row);

/*
 * Returns the transaction that first inserted `row`. Its id is FrozenTransactionId if only moved
 * copies remain, which means that every snapshot sees the insertion.
 */
YzXactInfo yz_row_get_original_inserter(Relation rel, int64 row);

/* Returns the tombstone among `marks`. Its status is YZ_XACT_NONE if there is none. */
YzRowMark yz_find_tombstone(YzRowMarkList marks);

/* Returns the current tombstone of `row`. Its status is YZ_XACT_NONE if there is none. */
YzRowMark yz_row_get_tombstone(Relation rel, int64 row);

/*
 * Makes the row readable and updates `*location`. Flushes this backend's buffer, or waits for a
 * running inserter, whose buffer is private and whose uploads may be incomplete. Returns false if
 * the inserter aborted.
 */
bool yz_row_location_wait_readable(Relation rel, YzRowLocation *location);

/*
 * Fills in `request` from the row at `location`, with values in the current memory context. Sets
 * all columns to null if the inserter was running and has since aborted.
 */
void yz_row_location_fetch(Relation rel, YzRowLocation *location, const YzRowFetchRequest *request);

/* The parameters and results of yz_row_search_run. */
typedef struct YzRowSearch {
    Relation rel;
    int64 storage;
    Snapshot snapshot;         /* an MVCC snapshot whose copy to prefer, or nullptr */
    bool should_find_original; /* prefer the copy that the row was first inserted as */
    YzRowLocation location;
    bool is_visible; /* `snapshot` sees `location`, disregarding tombstones */
} YzRowSearch;

/*
 * Searches for `row`, and sets `storage`, `location` and `is_visible` in `*search`. Returns a
 * snapshot that it registered to give this backend an xmin, or nullptr. The caller unregisters it
 * after reading the row's marks.
 */
[[nodiscard]] Snapshot yz_row_search_run(YzRowSearch *search, int64 row);

#endif
