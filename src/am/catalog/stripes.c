#include "am/catalog/stripes.h"

#include <zstd.h>

#include "access/heapam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "storage/bufmgr.h"

#include "base/compat.h"
#include "catalog/snapshot_age.h"

static constexpr int FIXED_COLUMN_COUNT = 15;

/* Negative levels skip entropy coding, which would make dense bitmaps slow to decompress. */
static constexpr int ATTRIBUTE_ZSTD_LEVEL = -1;
static constexpr size_t STRIPE_FIXED_SIZE = offsetof(YzStripe, moved) + sizeof(bool);

static_assert(STRIPE_FIXED_SIZE == 85);

/* Attribute numbers in yezzey.stripe_column. */
enum {
    COLUMN_ATTNUM = 3,
    COLUMN_ENTRIES,
    COLUMN_BLOOMS
};

static YzCatalog stripe_catalog = {
    "stripe", {"stripe_by_row"}, FIXED_COLUMN_COUNT + YZ_STRIPE_ATTRIBUTE_COUNT};
static YzCatalog column_catalog = {"stripe_column", {"stripe_column_by_stripe"}, COLUMN_BLOOMS};

static Datum make_bytea(YzBytes bytes)
{
    bytea *value = palloc(VARHDRSZ + bytes.size);

    SET_VARSIZE(value, VARHDRSZ + bytes.size);
    if (bytes.size > 0)
        memcpy(VARDATA(value), bytes.data, bytes.size);
    return PointerGetDatum(value);
}

static void *copy_bytea_data(Datum datum, size_t *size)
{
    bytea *value = DatumGetByteaPCopy(datum);

    *size = VARSIZE(value) - VARHDRSZ;
    return memmove(value, VARDATA(value), *size);
}

/* Every scan reads a stripe's bitmaps, and TOAST decompression is slower than zstd's. */
static Datum compress_attribute(YzBytes attribute)
{
    if (attribute.size == 0)
        return make_bytea(attribute);

    size_t capacity = ZSTD_compressBound(attribute.size);
    bytea *value = palloc(VARHDRSZ + capacity);
    size_t size = ZSTD_compress(VARDATA(value), capacity, attribute.data, attribute.size,
                                ATTRIBUTE_ZSTD_LEVEL);

    if (ZSTD_isError(size))
        elog(ERROR, "could not compress stripe metadata: %s", ZSTD_getErrorName(size));
    SET_VARSIZE(value, VARHDRSZ + size);
    return PointerGetDatum(value);
}

/* Returns false unless `stored` decompresses to exactly `size` bytes. */
[[nodiscard]] static bool decompress_attribute(Datum stored, void *data, size_t size)
{
    static ZSTD_DCtx *context;

    if (context == nullptr && (context = ZSTD_createDCtx()) == nullptr)
        ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));

    bytea *value = DatumGetByteaPP(stored);
    size_t decompressed_size =
        ZSTD_decompressDCtx(context, data, size, VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value));

    if (PointerGetDatum(value) != stored)
        pfree(value);
    return decompressed_size == size;
}

/* On a standby, missing metadata means that replay has pruned it: a recovery conflict. */
[[noreturn]] static void report_corruption(const YzStripe *stripe)
{
    yz_check_snapshot_age(stripe->storage, nullptr);
    ereport(
        ERROR,
        errcode(RecoveryInProgress() ? ERRCODE_T_R_SERIALIZATION_FAILURE : ERRCODE_DATA_CORRUPTED),
        errmsg("metadata of stripe %lld of storage %lld is missing or corrupted",
               (long long)stripe->id, (long long)stripe->storage));
}

void yz_stripe_scan_begin(YzStripeScan *scan, int64 storage)
{
    YzCatalogScanKey key = YZ_KEY_EQ(1, Int64GetDatum(storage));

    yz_catalog_scan_begin(&scan->catalog_scan, &stripe_catalog, 0, nullptr, &key, 1);
}

void yz_stripe_scan_begin_range(YzStripeScan *scan, int64 storage, int64 first_row, int64 last_row)
{
    YzCatalogScanKey keys[] = {YZ_KEY_EQ(1, Int64GetDatum(storage)),
                               YZ_KEY_GE(2, Int64GetDatum(first_row - YZ_STRIPE_MAX_SPAN)),
                               YZ_KEY_LE(2, Int64GetDatum(last_row))};

    yz_catalog_scan_begin(&scan->catalog_scan, &stripe_catalog, 0, nullptr, keys, lengthof(keys));
    scan->catalog_scan.direction = BackwardScanDirection;
}

bool yz_stripe_scan_next(YzStripeScan *scan)
{
    if (!yz_catalog_scan_next(&scan->catalog_scan))
        return false;

    YzStripe *stripe = &scan->tuple.stripe;

    memcpy(stripe, GETSTRUCT(scan->catalog_scan.tuple), STRIPE_FIXED_SIZE);
    if (stripe->format != YZ_FORMAT_VERSION)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("stripe %lld has format version %d, but this yezzey reads version %d",
                       (long long)stripe->id, stripe->format, YZ_FORMAT_VERSION),
                errhint("Install the release of yezzey that wrote the table, or a later one."));
    scan->tuple.xacts = yz_get_tuple_xacts(&scan->catalog_scan, stripe->original_xid);
    scan->tuple.tid = scan->catalog_scan.tuple->t_self;
    return true;
}

void yz_stripe_scan_end(YzStripeScan *scan)
{
    yz_catalog_scan_end(&scan->catalog_scan);
}

static size_t get_attribute_size(const YzStripe *stripe, YzStripeAttribute attribute)
{
    if (attribute == YZ_STRIPE_BLOCK_ENDS)
        return stripe->block_count * sizeof(uint32);
    if (attribute == YZ_STRIPE_ROW_MAP)
        return yz_stripe_is_dense(stripe)
                   ? 0
                   : ((stripe->last_row - stripe->first_row) / 64 + 1) * sizeof(uint64);
    return stripe->deleted_row_count == 0 ? 0 : (stripe->row_count + 63) / 64 * sizeof(uint64);
}

void *yz_stripe_read_attribute(const YzStripeTuple *stripe_tuple, YzStripeAttribute attribute,
                               size_t *size)
{
    Assert(attribute < YZ_STRIPE_ATTRIBUTE_COUNT);

    Relation heap = yz_catalog_open(&stripe_catalog, AccessShareLock);
    HeapTupleData tuple = {.t_self = stripe_tuple->tid};
    Buffer buffer;
    bool isnull;

    /* If the tuple was pruned, even a later version of the same stripe may have its TID. */
    if (!heap_fetch(heap, SnapshotAny, &tuple, &buffer, false) ||
        ((const YzStripe *)GETSTRUCT(&tuple))->id != stripe_tuple->stripe.id ||
        ((const YzStripe *)GETSTRUCT(&tuple))->deleted_row_count !=
            stripe_tuple->stripe.deleted_row_count)
        report_corruption(&stripe_tuple->stripe);

    *size = get_attribute_size(&stripe_tuple->stripe, attribute);

    void *data = palloc(*size);

    if (!decompress_attribute(heap_getattr(&tuple, FIXED_COLUMN_COUNT + 1 + (int)attribute,
                                           RelationGetDescr(heap), &isnull),
                              data, *size))
        report_corruption(&stripe_tuple->stripe);
    ReleaseBuffer(buffer);
    table_close(heap, NoLock);
    return data;
}

static void read_attributes(const YzStripeTuple *stripe_tuple,
                            YzBytes attributes[YZ_STRIPE_ATTRIBUTE_COUNT])
{
    for (int attribute = 0; attribute < YZ_STRIPE_ATTRIBUTE_COUNT; attribute++)
        attributes[attribute].data =
            yz_stripe_read_attribute(stripe_tuple, attribute, &attributes[attribute].size);
}

typedef struct StripeValues {
    Datum values[FIXED_COLUMN_COUNT + YZ_STRIPE_ATTRIBUTE_COUNT];
} StripeValues;

static StripeValues make_stripe_values(const YzStripe *stripe,
                                       const YzBytes attributes[YZ_STRIPE_ATTRIBUTE_COUNT])
{
    return (StripeValues){
        {Int64GetDatum(stripe->storage), Int64GetDatum(stripe->first_row),
         Int64GetDatum(stripe->last_row), Int64GetDatum(stripe->id),
         Int64GetDatum(stripe->original_xid), Int64GetDatum(stripe->segment_offset),
         Int64GetDatum(stripe->bytes), Int64GetDatum(stripe->raw_bytes),
         Int32GetDatum(stripe->segment), Int32GetDatum(stripe->row_count),
         Int32GetDatum(stripe->deleted_row_count), Int32GetDatum(stripe->block_count),
         Int16GetDatum(stripe->format), Int16GetDatum(stripe->column_count),
         BoolGetDatum(stripe->moved), compress_attribute(attributes[YZ_STRIPE_BLOCK_ENDS]),
         compress_attribute(attributes[YZ_STRIPE_ROW_MAP]),
         compress_attribute(attributes[YZ_STRIPE_DELETED])}};
}

void yz_stripe_insert(const YzStripe *stripe, const YzBytes attributes[YZ_STRIPE_ATTRIBUTE_COUNT],
                      CommandId cid)
{
    StripeValues inserted = make_stripe_values(stripe, attributes);

    yz_record_storage_change(stripe->storage, YZ_CHANGE_WRITE);
    yz_catalog_insert_with_cid(&stripe_catalog, inserted.values, nullptr, cid, 0);
}

void yz_stripe_set_deleted(const YzStripeTuple *stripe_tuple, YzBytes deleted_bitmap,
                           int32 deleted_row_count)
{
    Assert(deleted_row_count >= 0);

    YzStripe stripe = stripe_tuple->stripe;
    YzBytes attributes[YZ_STRIPE_ATTRIBUTE_COUNT];
    ItemPointerData tid = stripe_tuple->tid;

    read_attributes(stripe_tuple, attributes);
    attributes[YZ_STRIPE_DELETED] = deleted_bitmap;
    stripe.deleted_row_count = deleted_row_count;
    stripe.original_xid = YZ_NO_ORIGINAL_XID;
    stripe.moved = true;

    StripeValues updated = make_stripe_values(&stripe, attributes);
    yz_catalog_update(&stripe_catalog, &tid, updated.values, nullptr);
}

void yz_stripe_delete(const YzStripeTuple *stripe_tuple)
{
    YzCatalogScanKey keys[] = {YZ_KEY_EQ(1, Int64GetDatum(stripe_tuple->stripe.storage)),
                               YZ_KEY_EQ(2, Int64GetDatum(stripe_tuple->stripe.id))};
    ItemPointerData tid = stripe_tuple->tid;

    yz_catalog_delete_matching(&column_catalog, 0, keys, lengthof(keys));
    yz_catalog_delete(&stripe_catalog, &tid);
}

void yz_stripes_lock(void)
{
    yz_catalog_lock(&stripe_catalog);
}

void yz_stripes_delete_all(int64 storage)
{
    YzCatalogScanKey key = YZ_KEY_EQ(1, Int64GetDatum(storage));

    yz_catalog_delete_matching(&column_catalog, 0, &key, 1);
    yz_catalog_delete_matching(&stripe_catalog, 0, &key, 1);
}

void yz_stripe_copy(const YzStripeTuple *stripe_tuple, int64 storage, int64 id)
{
    YzCatalogScanKey keys[] = {YZ_KEY_EQ(1, Int64GetDatum(stripe_tuple->stripe.storage)),
                               YZ_KEY_EQ(2, Int64GetDatum(stripe_tuple->stripe.id))};
    YzStripe copy = stripe_tuple->stripe;
    YzBytes attributes[YZ_STRIPE_ATTRIBUTE_COUNT];
    YzCatalogScan scan;

    copy.storage = storage;
    copy.id = id;
    copy.original_xid = YZ_NO_ORIGINAL_XID;
    copy.moved = false;
    read_attributes(stripe_tuple, attributes);
    yz_stripe_insert(&copy, attributes, GetCurrentCommandId(true));

    yz_catalog_scan_begin(&scan, &column_catalog, 0, nullptr, keys, lengthof(keys));
    while (yz_catalog_scan_next(&scan)) {
        Datum values[] = {Int64GetDatum(storage), Int64GetDatum(id),
                          yz_catalog_scan_get_column(&scan, COLUMN_ATTNUM),
                          yz_catalog_scan_get_column(&scan, COLUMN_ENTRIES),
                          yz_catalog_scan_get_column(&scan, COLUMN_BLOOMS)};

        yz_catalog_insert(&column_catalog, values, nullptr);
    }
    yz_catalog_scan_end(&scan);
}

void yz_stripe_column_insert(const YzStripe *stripe, AttrNumber column, YzBytes entries,
                             YzBytes blooms)
{
    Assert(entries.size == stripe->block_count * sizeof(YzBlockEntry));

    Datum values[] = {Int64GetDatum(stripe->storage), Int64GetDatum(stripe->id),
                      Int16GetDatum(column), make_bytea(entries), make_bytea(blooms)};

    yz_catalog_insert(&column_catalog, values, nullptr);
}

static void *read_column_field(const YzStripe *stripe, AttrNumber column, AttrNumber field,
                               size_t *size)
{
    YzCatalogScanKey keys[] = {YZ_KEY_EQ(1, Int64GetDatum(stripe->storage)),
                               YZ_KEY_EQ(2, Int64GetDatum(stripe->id)),
                               YZ_KEY_EQ(3, Int16GetDatum(column))};
    YzCatalogScan scan;

    yz_catalog_scan_begin(&scan, &column_catalog, 0, nullptr, keys, lengthof(keys));
    if (!yz_catalog_scan_next(&scan))
        report_corruption(stripe);

    void *data = copy_bytea_data(yz_catalog_scan_get_column(&scan, field), size);
    yz_catalog_scan_end(&scan);
    return data;
}

YzBlockEntry *yz_stripe_column_read_entries(const YzStripe *stripe, AttrNumber column)
{
    size_t size;
    YzBlockEntry *entries = read_column_field(stripe, column, COLUMN_ENTRIES, &size);

    if (size != stripe->block_count * sizeof(YzBlockEntry))
        report_corruption(stripe);

    int64 end = entries[0].offset;
    for (int block = 0; block < stripe->block_count; block++) {
        if (entries[block].offset != end)
            report_corruption(stripe);
        end += entries[block].size;
    }
    if (end > stripe->bytes)
        report_corruption(stripe);
    return entries;
}

char *yz_stripe_column_read_blooms(const YzStripe *stripe, AttrNumber column, size_t *size)
{
    return read_column_field(stripe, column, COLUMN_BLOOMS, size);
}
