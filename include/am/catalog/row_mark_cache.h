/* Looks up the current marks of a row, and writes marks, through a per-transaction cache. */
#ifndef YZ_AM_CATALOG_ROW_MARK_CACHE_H
#define YZ_AM_CATALOG_ROW_MARK_CACHE_H

#include "am/catalog/row_mark.h"

/* A mark as it applies to one row. */
typedef struct YzRowMark {
    YzXactInfo xact;
    YzRowMarkKind kind;
    int64 next_version; /* or YZ_NO_ROW */
} YzRowMark;

typedef struct YzRowMarkList {
    const YzRowMark *items;
    int count;
} YzRowMarkList;

/* Requests the shared memory. Call from _PG_init. */
void yz_row_mark_cache_init(void);

/* Returns the current marks of `row` of `storage`. The list is valid until the next call. */
YzRowMarkList yz_row_mark_cache_lookup(int64 storage, int64 row);

/* Empties the cache. Call when a transaction or subtransaction ends. */
void yz_row_mark_cache_reset(void);

/*
 * Inserts `mark` into `storage` for command `cid`, and returns the catalog tuple's TID. With
 * `is_extensible`, yz_mark_add_row can add rows to it. Locks and reservations need not be deleted.
 */
ItemPointerData yz_mark_insert(int64 storage, const YzRowMarkRecord *mark, CommandId cid,
                               bool is_extensible);

/*
 * Adds `row` to the extensible mark `tid` of the same row range, which this subtransaction
 * inserted. Other backends see the change at once.
 */
void yz_mark_add_row(ItemPointerData tid, int64 storage, int64 row);

#endif
