#include "am/catalog/row_mark.h"

#include "access/heapam.h"
#include "storage/procarray.h"

#include "base/bitmap.h"
#include "base/compat.h"
#include "base/internals/inplace_update.h"
#include "catalog/snapshot_age.h"

/* The index keys of a row range are adjacent: one for its bitmap marks, then one for each row. */
static constexpr int64 KEYS_PER_RANGE = 2 * (int64)YZ_ROW_RANGE_ROWS;

/* The bitmap is too long for a short varlena header and too short to be toasted. */
typedef struct MarkBitmap {
    int32 header;
    char bits[YZ_ROW_RANGE_ROWS / 8];
} MarkBitmap;

/* A tuple of yezzey.row_mark, as stored. */
typedef struct MarkTuple {
    int64 storage;
    int64 key;
    int64 original_xid;
    int64 next_version;
    int32 kind;
    MarkBitmap bitmap; /* empty in the mark of a single row */
} MarkTuple;

static_assert(offsetof(MarkTuple, bitmap) == 36);
static_assert(sizeof(MarkBitmap) == VARHDRSZ + 128);

static YzCatalog catalog = {"row_mark", {"row_mark_by_key"}, .column_count = 6};

/* Returns the key of the bitmap marks in the range of `row`. */
static int64 get_range_key(int64 row)
{
    return row / YZ_ROW_RANGE_ROWS * KEYS_PER_RANGE;
}

/* Returns the key of the single-row marks of `row`. */
static int64 get_row_key(int64 row)
{
    return get_range_key(row) + 1 + row % YZ_ROW_RANGE_ROWS;
}

void yz_mark_scan_begin(YzRowMarkScan *scan, int64 storage, int64 first_row, int64 last_row)
{
    YzCatalogScanKey keys[] = {
        YZ_KEY_EQ(1, Int64GetDatum(storage)), YZ_KEY_GE(2, Int64GetDatum(get_range_key(first_row))),
        YZ_KEY_LE(2, Int64GetDatum(get_range_key(last_row) + KEYS_PER_RANGE - 1))};

    scan->only_row = YZ_NO_ROW;
    yz_catalog_scan_begin(&scan->catalog_scan, &catalog, 0, nullptr, keys, lengthof(keys));
}

void yz_mark_scan_begin_row(YzRowMarkScan *scan, int64 storage, int64 row)
{
    YzCatalogScanKey keys[] = {YZ_KEY_EQ(1, Int64GetDatum(storage)),
                               YZ_KEY_EQ(2, Int64GetDatum(get_row_key(row)))};

    scan->storage = storage;
    scan->only_row = row;
    scan->is_scanning_bitmaps = false;
    yz_catalog_scan_begin(&scan->catalog_scan, &catalog, 0, nullptr, keys, lengthof(keys));
}

static bool fetch_next_tuple(YzRowMarkScan *scan)
{
    if (yz_catalog_scan_next(&scan->catalog_scan))
        return true;
    if (scan->only_row == YZ_NO_ROW || scan->is_scanning_bitmaps)
        return false;

    YzCatalogScanKey keys[] = {YZ_KEY_EQ(1, Int64GetDatum(scan->storage)),
                               YZ_KEY_EQ(2, Int64GetDatum(get_range_key(scan->only_row)))};

    scan->is_scanning_bitmaps = true;
    yz_catalog_scan_restart(&scan->catalog_scan, keys, lengthof(keys));
    return yz_catalog_scan_next(&scan->catalog_scan);
}

/*
 * A bit may be set in the bitmap while it is copied. Callers that need an exact result hold the row
 * range's lock.
 */
static void read_mark(YzRowMarkScan *scan)
{
    const MarkTuple *stored = (const MarkTuple *)GETSTRUCT(scan->catalog_scan.tuple);
    int64 key_in_range = stored->key % KEYS_PER_RANGE;
    YzRowMarkRecord *mark = &scan->mark;

    scan->is_single_row = key_in_range != 0;
    mark->kind = (YzRowMarkKind)stored->kind;
    mark->row_range = stored->key / KEYS_PER_RANGE;
    mark->next_version = stored->next_version;
    mark->original_xid = stored->original_xid;
    if (!scan->is_single_row) {
        memcpy(mark->row_bitmap, stored->bitmap.bits, sizeof(mark->row_bitmap));
    } else {
        memset(mark->row_bitmap, 0, sizeof(mark->row_bitmap));
        yz_bitmap_set(mark->row_bitmap, key_in_range - 1);
    }
}

/* Returns the owner of a lock that an update copied to the row's next version. */
static YzXactInfo get_inherited_lock_owner(int64 original_xid)
{
    TransactionId xid = yz_narrow_xid(original_xid);

    /* The commit log may have been truncated past an owner that has finished. */
    if (!TransactionIdIsNormal(xid) || !TransactionIdIsInProgress(xid))
        return (YzXactInfo){YZ_XACT_COMMITTED, xid, FirstCommandId};
    return yz_get_xact_info(xid);
}

bool yz_mark_scan_next(YzRowMarkScan *scan)
{
    YzRowMarkRecord *mark = &scan->mark;

    while (fetch_next_tuple(scan)) {
        read_mark(scan);
        if (scan->only_row != YZ_NO_ROW &&
            !yz_bitmap_test(mark->row_bitmap, scan->only_row % YZ_ROW_RANGE_ROWS))
            continue;

        bool is_tombstone = yz_mark_is_tombstone(mark->kind);

        scan->xacts = yz_get_tuple_xacts(&scan->catalog_scan,
                                         is_tombstone ? mark->original_xid : YZ_NO_ORIGINAL_XID);
        scan->xact = scan->xacts.inserter;
        if (scan->xact.status == YZ_XACT_NONE)
            continue;
        if (!is_tombstone && mark->original_xid != YZ_NO_ORIGINAL_XID)
            scan->xact = get_inherited_lock_owner(mark->original_xid);
        else if (mark->kind < YZ_MARK_RESERVATION && scan->xact.status == YZ_XACT_COMMITTED)
            yz_catalog_scan_kill_entry(&scan->catalog_scan); /* the lock was released */
        return true;
    }
    return false;
}

void yz_mark_scan_end(YzRowMarkScan *scan)
{
    yz_catalog_scan_end(&scan->catalog_scan);
}

YzRowMarkRecord yz_make_row_mark(YzRowMarkKind kind, int64 row)
{
    Assert(row >= 0);

    YzRowMarkRecord mark = {.kind = kind, .row_range = row / YZ_ROW_RANGE_ROWS};

    yz_bitmap_set(mark.row_bitmap, row % YZ_ROW_RANGE_ROWS);
    return mark;
}

/*
 * Locks and reservations end with their transaction. A tuple that its inserter also deleted is
 * pruned like any dead tuple after that, so they need no other cleanup.
 */
static void delete_inserted_tuple(ItemPointer tid, CommandId cid)
{
    Relation heap = yz_catalog_open(&catalog, RowExclusiveLock);
    TM_FailureData failure;

    if (yz_heap_delete(heap, tid, cid + 1, &failure) != TM_Ok)
        elog(ERROR, "could not delete newly inserted row mark (%u,%u)",
             ItemPointerGetBlockNumber(tid), ItemPointerGetOffsetNumber(tid));
    table_close(heap, NoLock);
}

ItemPointerData yz_mark_insert_tuple(int64 storage, const YzRowMarkRecord *mark, CommandId cid,
                                     bool is_single_row)
{
    Assert(!is_single_row || yz_bitmap_count(mark->row_bitmap, 0, YZ_ROW_RANGE_ROWS) == 1);

    int64 first_row = mark->row_range * YZ_ROW_RANGE_ROWS +
                      yz_bitmap_next(mark->row_bitmap, 0, YZ_ROW_RANGE_ROWS);
    MarkBitmap bitmap;

    SET_VARSIZE(&bitmap, is_single_row ? VARHDRSZ : sizeof(bitmap));
    memcpy(bitmap.bits, mark->row_bitmap, sizeof(bitmap.bits));

    Datum values[] = {
        Int64GetDatum(storage),
        Int64GetDatum(is_single_row ? get_row_key(first_row) : get_range_key(first_row)),
        Int64GetDatum(mark->original_xid),
        Int64GetDatum(mark->next_version),
        Int32GetDatum(mark->kind),
        PointerGetDatum(&bitmap)};
    ItemPointerData tid = yz_catalog_insert_with_cid(&catalog, values, nullptr, cid, 0);

    if (yz_mark_is_tombstone(mark->kind))
        yz_record_storage_change(storage, YZ_CHANGE_WRITE);
    else if (mark->original_xid == YZ_NO_ORIGINAL_XID)
        delete_inserted_tuple(&tid, cid);
    return tid;
}

void yz_mark_add_row_to_tuple(ItemPointerData tid, int64 row)
{
    Assert(ItemPointerIsValid(&tid));
    Assert(row >= 0);

    Relation heap = yz_catalog_open(&catalog, RowExclusiveLock);
    const Size bit_index = row % YZ_ROW_RANGE_ROWS;

    yz_heap_set_bits_in_place(heap, tid,
                              offsetof(MarkTuple, bitmap.bits) + bit_index / 64 * sizeof(uint64),
                              UINT64CONST(1) << (bit_index % 64));
    table_close(heap, NoLock);
}

void yz_mark_delete(ItemPointerData tid)
{
    yz_catalog_delete(&catalog, &tid);
}

void yz_marks_lock(void)
{
    yz_catalog_lock(&catalog);
}

void yz_marks_delete_all(int64 storage)
{
    YzCatalogScanKey key = YZ_KEY_EQ(1, Int64GetDatum(storage));

    yz_catalog_delete_matching(&catalog, 0, &key, 1);
}

TransactionId yz_marks_get_xid_horizon(void)
{
    Relation heap = yz_catalog_open(&catalog, AccessShareLock);
    TransactionId horizon = GetOldestNonRemovableTransactionId(heap);

    table_close(heap, NoLock);
    return horizon;
}

bool yz_xact_is_all_visible(const YzXactInfo *xact)
{
    if (xact->status != YZ_XACT_COMMITTED)
        return false;
    if (!TransactionIdIsNormal(xact->xid))
        return true;

    Relation heap = yz_catalog_open(&catalog, AccessShareLock);
    bool is_all_visible = GlobalVisCheckRemovableXid(heap, xact->xid);

    table_close(heap, NoLock);
    return is_all_visible;
}
