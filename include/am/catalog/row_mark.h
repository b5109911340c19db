/*
 * The row_mark catalog: tombstones, row locks, and reservations of row numbers that are still in a
 * write buffer. A mark is in effect unless its inserter aborted.
 *
 * Row numbers are divided into row ranges of YZ_ROW_RANGE_ROWS. A single-row mark covers one row; a
 * bitmap mark covers any rows of one range.
 */
#ifndef YZ_AM_CATALOG_ROW_MARK_H
#define YZ_AM_CATALOG_ROW_MARK_H

#include "catalog/xact_status.h"

constexpr int64 YZ_NO_ROW = -1;

constexpr int YZ_ROW_RANGE_ROWS = 1024;
constexpr int YZ_ROW_RANGE_WORDS = YZ_ROW_RANGE_ROWS / 64;

/* Adds the rows of `other` to `bitmap`. Both have YZ_ROW_RANGE_WORDS words. */
static inline void yz_row_range_bitmap_or(uint64 *bitmap, const uint64 *other)
{
    for (int word = 0; word < YZ_ROW_RANGE_WORDS; word++)
        bitmap[word] |= other[word];
}

/* The numbers are stored. Those of the lock kinds equal LockTupleMode's. */
typedef enum YzRowMarkKind : uint32 {
    YZ_MARK_KEY_SHARE_LOCK,
    YZ_MARK_SHARE_LOCK,
    YZ_MARK_NO_KEY_EXCLUSIVE_LOCK,
    YZ_MARK_EXCLUSIVE_LOCK,
    YZ_MARK_RESERVATION,
    YZ_MARK_UPDATED,
    YZ_MARK_KEY_UPDATED,
    YZ_MARK_DELETED,
    YZ_MARK_CHANGED_PARTITION
} YzRowMarkKind;

/* Returns true if a mark of `kind` records a delete or an update. */
static inline bool yz_mark_is_tombstone(YzRowMarkKind kind)
{
    return kind >= YZ_MARK_UPDATED;
}

/* Returns true if a mark of `kind` records an update within the same table. */
static inline bool yz_mark_has_next_version(YzRowMarkKind kind)
{
    return kind == YZ_MARK_UPDATED || kind == YZ_MARK_KEY_UPDATED;
}

typedef struct YzRowMarkRecord {
    YzRowMarkKind kind;
    int64 row_range; /* row number / YZ_ROW_RANGE_ROWS */
    uint64 row_bitmap[YZ_ROW_RANGE_WORDS];
    int64 next_version; /* of the first row; those of the other rows are consecutive */
    int64 original_xid; /* the real deleter, or the owner of an inherited lock */
} YzRowMarkRecord;

/* A scan of marks. The first four fields describe the current mark. */
typedef struct YzRowMarkScan {
    YzRowMarkRecord mark;
    bool is_single_row; /* as opposed to a bitmap mark */
    YzXactInfo xact;    /* the transaction that deleted, locked or reserved the rows */
    YzTupleXacts xacts; /* of the catalog tuple */
    YzCatalogScan catalog_scan;
    int64 storage;
    int64 only_row;           /* or YZ_NO_ROW */
    bool is_scanning_bitmaps; /* the single-row marks of only_row are exhausted */
} YzRowMarkScan;

/* Begins a scan of the marks of `storage` in the ranges that overlap [`first_row`, `last_row`]. */
void yz_mark_scan_begin(YzRowMarkScan *scan, int64 storage, int64 first_row, int64 last_row);

/* Begins a scan of the marks that cover `row`. yz_row_mark_cache_lookup is usually faster. */
void yz_mark_scan_begin_row(YzRowMarkScan *scan, int64 storage, int64 row);

/* Advances `scan` to the next mark whose inserter has not aborted. Returns false at the end. */
bool yz_mark_scan_next(YzRowMarkScan *scan);

/* Releases the resources of `scan`. */
void yz_mark_scan_end(YzRowMarkScan *scan);

/* Returns a mark of `kind` that covers only `row`. */
YzRowMarkRecord yz_make_row_mark(YzRowMarkKind kind, int64 row);

/*
 * Inserts `mark` for command `cid`, as a single-row mark if `is_single_row`, and returns the
 * tuple's TID. Use yz_mark_insert, which also maintains the row mark cache.
 */
ItemPointerData yz_mark_insert_tuple(int64 storage, const YzRowMarkRecord *mark, CommandId cid,
                                     bool is_single_row);

/*
 * Adds `row` to the bitmap mark `tid` in place. Use yz_mark_add_row, which also maintains the row
 * mark cache.
 */
void yz_mark_add_row_to_tuple(ItemPointerData tid, int64 row);

/* Deletes the catalog tuple `tid`. */
void yz_mark_delete(ItemPointerData tid);

/* Deletes all marks of `storage`. */
void yz_marks_delete_all(int64 storage);

/* Takes the locks of a mark scan until the transaction ends. */
void yz_marks_lock(void);

/*
 * Returns the oldest transaction id that some snapshot, here or on a standby, may see as running.
 */
TransactionId yz_marks_get_xid_horizon(void);

/* Returns true if every snapshot sees `xact` as committed. Cheap; may return a false negative. */
bool yz_xact_is_all_visible(const YzXactInfo *xact);

#endif
