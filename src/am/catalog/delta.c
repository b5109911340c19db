#include "am/catalog/delta.h"

#include "access/heapam.h"
#include "access/xlog.h"
#include "storage/bufmgr.h"

#include "base/internals/speculative_insert.h"
#include "catalog/snapshot_age.h"

/* The fixed columns of yezzey.delta, as stored. */
typedef struct DeltaTuple {
    int64 storage;
    int64 row;
    int64 original_xid;
} DeltaTuple;

static_assert(sizeof(DeltaTuple) == 24);

static YzCatalog catalog = {"delta", {"delta_by_row"}, .column_count = 4};

#define RANGE_KEYS(storage, first_row, last_row)                                                   \
    {YZ_KEY_EQ(1, Int64GetDatum(storage)), YZ_KEY_GE(2, Int64GetDatum(first_row)),                 \
     YZ_KEY_LE(2, Int64GetDatum(last_row))}

void yz_delta_scan_begin(YzDeltaScan *scan, int64 storage, int64 first_row, int64 last_row)
{
    YzCatalogScanKey keys[] = RANGE_KEYS(storage, first_row, last_row);

    scan->storage = storage;
    yz_catalog_scan_begin(&scan->catalog_scan, &catalog, 0, nullptr, keys, lengthof(keys));
}

void yz_delta_scan_restart(YzDeltaScan *scan, int64 first_row, int64 last_row)
{
    YzCatalogScanKey keys[] = RANGE_KEYS(scan->storage, first_row, last_row);

    yz_catalog_scan_restart(&scan->catalog_scan, keys, lengthof(keys));
}

bool yz_delta_scan_next(YzDeltaScan *scan)
{
    if (!yz_catalog_scan_next(&scan->catalog_scan))
        return false;

    const DeltaTuple *stored = (const DeltaTuple *)GETSTRUCT(scan->catalog_scan.tuple);

    scan->row = stored->row;
    scan->xacts = yz_get_tuple_xacts(&scan->catalog_scan, stored->original_xid);
    return true;
}

void yz_delta_scan_end(YzDeltaScan *scan)
{
    yz_catalog_scan_end(&scan->catalog_scan);
}

/* The image follows the fixed columns, which leave it aligned. */
static Datum get_packed_image(HeapTuple tuple)
{
    return PointerGetDatum((const DeltaTuple *)GETSTRUCT(tuple) + 1);
}

Datum yz_delta_scan_get_packed_image(const YzDeltaScan *scan)
{
    return get_packed_image(scan->catalog_scan.tuple);
}

uint32 yz_delta_scan_get_speculative_token(const YzDeltaScan *scan)
{
    Buffer buffer = ((BufferHeapTupleTableSlot *)scan->catalog_scan.slot)->buffer;
    HeapTupleHeader header = scan->catalog_scan.tuple->t_data;

    LockBuffer(buffer, BUFFER_LOCK_SHARE);
    uint32 token =
        HeapTupleHeaderIsSpeculative(header) ? HeapTupleHeaderGetSpeculativeToken(header) : 0;
    LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
    return token;
}

YzRowImage *yz_delta_fetch(ItemPointerData tid, int64 storage, int64 row)
{
    Relation heap = yz_catalog_open(&catalog, AccessShareLock);
    HeapTupleData tuple = {.t_self = tid};
    YzRowImage *image = nullptr;
    Buffer buffer;

    if (heap_fetch(heap, SnapshotAny, &tuple, &buffer, false)) {
        const DeltaTuple *stored = (const DeltaTuple *)GETSTRUCT(&tuple);

        if (stored->storage == storage && stored->row == row)
            image = yz_delta_image_unpack(get_packed_image(&tuple));
        ReleaseBuffer(buffer);
    }
    table_close(heap, NoLock);
    return image;
}

ItemPointerData yz_delta_insert(int64 storage, int64 row, int64 original_xid,
                                const YzRowImage *image, CommandId cid, uint32 speculative_token)
{
    Assert(row >= 0);
    Assert(VARATT_IS_4B_U(image));

    Datum values[] = {Int64GetDatum(storage), Int64GetDatum(row), Int64GetDatum(original_xid),
                      PointerGetDatum(image)};

    yz_record_storage_change(storage, YZ_CHANGE_WRITE);
    return yz_catalog_insert_with_cid(&catalog, values, nullptr, cid, speculative_token);
}

void yz_delta_end_speculation(ItemPointerData tid, bool succeeded)
{
    Assert(ItemPointerIsValid(&tid));

    Relation heap = yz_catalog_open(&catalog, RowExclusiveLock);

    if (succeeded && XLogLogicalInfoActive())
        yz_heap_confirm_without_decoding(heap, tid);
    else if (succeeded)
        heap_finish_speculative(heap, &tid);
    else
        heap_abort_speculative(heap, &tid);
    table_close(heap, NoLock);
}

void yz_delta_delete(ItemPointerData tid)
{
    yz_catalog_delete(&catalog, &tid);
}

void yz_delta_lock(void)
{
    yz_catalog_lock(&catalog);
}

void yz_delta_delete_all(int64 storage)
{
    YzCatalogScanKey key = YZ_KEY_EQ(1, Int64GetDatum(storage));

    yz_catalog_delete_matching(&catalog, 0, &key, 1);
}
