/* The delta store: rows that are not in a stripe yet, by row number. */
#ifndef YZ_AM_CATALOG_DELTA_H
#define YZ_AM_CATALOG_DELTA_H

#include "base/compat.h"
#include "catalog/xact_status.h"

/* A MinimalTuple without toasted values whose length word is a varlena header. */
typedef struct varlena YzRowImage;

/* A scan in row number order. `row` and `xacts` describe the current row. */
typedef struct YzDeltaScan {
    int64 row;
    YzTupleXacts xacts;
    YzCatalogScan catalog_scan;
    int64 storage;
} YzDeltaScan;

/*
 * Begins a scan of the rows [`first_row`, `last_row`] of `storage`. It returns every row that some
 * transaction may need; the caller checks `scan->xacts` for visibility.
 */
void yz_delta_scan_begin(YzDeltaScan *scan, int64 storage, int64 first_row, int64 last_row);

/* Restarts `scan` on the rows [`first_row`, `last_row`]. */
void yz_delta_scan_restart(YzDeltaScan *scan, int64 first_row, int64 last_row);

/* Advances `scan` to the next row. Returns false at the end. */
bool yz_delta_scan_next(YzDeltaScan *scan);

/* Releases the resources of `scan`. */
void yz_delta_scan_end(YzDeltaScan *scan);

/* Returns the current row's image, which may be toasted or unaligned, until `scan` advances. */
Datum yz_delta_scan_get_packed_image(const YzDeltaScan *scan);

/* Returns a detoasted, aligned copy of `packed_image` in the current memory context. */
static inline YzRowImage *yz_delta_image_unpack(Datum packed_image)
{
    return PG_DETOAST_DATUM_COPY(packed_image);
}

/* Returns the current row's token while its speculative insertion is in progress, or 0. */
uint32 yz_delta_scan_get_speculative_token(const YzDeltaScan *scan);

/*
 * Returns a copy of the image of `row` of `storage` from the catalog tuple `tid`, or nullptr if
 * that has been pruned. The caller's snapshot prevents pruning unless the inserter aborts.
 */
YzRowImage *yz_delta_fetch(ItemPointerData tid, int64 storage, int64 row);

/*
 * Inserts `image` as `row` of `storage` for command `cid`, and returns the catalog tuple's TID.
 * `original_xid` may be YZ_NO_ORIGINAL_XID. A nonzero `speculative_token` makes the insertion
 * speculative.
 */
ItemPointerData yz_delta_insert(int64 storage, int64 row, int64 original_xid,
                                const YzRowImage *image, CommandId cid, uint32 speculative_token);

/* Confirms the speculatively inserted catalog tuple `tid` if `succeeded`, or else kills it. */
void yz_delta_end_speculation(ItemPointerData tid, bool succeeded);

/* Deletes the catalog tuple `tid`. */
void yz_delta_delete(ItemPointerData tid);

/* Deletes all delta rows of `storage`. */
void yz_delta_delete_all(int64 storage);

/* Takes the locks of a delta scan until the transaction ends. */
void yz_delta_lock(void);

#endif
