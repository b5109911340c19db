/* The catalogs stripe and stripe_column, which hold the metadata of stripes and their blocks. */
#ifndef YZ_AM_CATALOG_STRIPES_H
#define YZ_AM_CATALOG_STRIPES_H

#include "catalog/xact_status.h"
#include "format/block.h"

/* A stripe's last_row - first_row is less than this, which bounds the index search for a row. */
constexpr int64 YZ_STRIPE_MAX_SPAN = INT64CONST(1) << 22;

/* The only column of an ao_row stripe; its values are row images. */
constexpr AttrNumber YZ_WHOLE_ROW_COLUMN = 0;

/* The fixed columns of yezzey.stripe. A row's position is its rank among the stripe's rows. */
typedef struct YzStripe {
    int64 storage;
    int64 first_row;
    int64 last_row;
    int64 id; /* random; only the delete bitmap of an id ever changes */
    int64 original_xid;
    int64 segment_offset;
    int64 bytes;     /* encoded */
    int64 raw_bytes; /* as row images */
    int32 segment;
    int32 row_count;
    int32 deleted_row_count;
    int32 block_count;
    int16 format;
    int16 column_count; /* of the table when the stripe was written */
    bool moved;         /* written by maintenance from rows that already existed */
} YzStripe;

/* The varlena columns of yezzey.stripe. Each is stored as a zstd frame, unless it is empty. */
typedef enum YzStripeAttribute {
    YZ_STRIPE_BLOCK_ENDS, /* uint32 per block: the position after its last row */
    YZ_STRIPE_ROW_MAP,    /* a bit per row number from first_row on; empty if dense */
    YZ_STRIPE_DELETED,    /* a bit per position; empty if none is set */
    YZ_STRIPE_ATTRIBUTE_COUNT
} YzStripeAttribute;

/* One version of a stripe's catalog tuple. */
typedef struct YzStripeTuple {
    YzStripe stripe;
    YzTupleXacts xacts;
    ItemPointerData tid;
} YzStripeTuple;

typedef struct YzStripeScan {
    YzStripeTuple tuple;
    YzCatalogScan catalog_scan;
} YzStripeScan;

/* Returns true if `stripe` has every row number from its first to its last. */
static inline bool yz_stripe_is_dense(const YzStripe *stripe)
{
    return stripe->last_row - stripe->first_row + 1 == stripe->row_count;
}

/*
 * Begins a scan of the stripes of `storage` by ascending first row. It returns every version that
 * some transaction may need; the caller checks `scan->tuple.xacts` for visibility.
 */
void yz_stripe_scan_begin(YzStripeScan *scan, int64 storage);

/*
 * Begins a scan like yz_stripe_scan_begin, but by descending first row and limited to the stripes
 * that may contain one of the rows [`first_row`, `last_row`].
 */
void yz_stripe_scan_begin_range(YzStripeScan *scan, int64 storage, int64 first_row, int64 last_row);

/* Advances `scan` and sets `scan->tuple`. Returns false at the end. */
bool yz_stripe_scan_next(YzStripeScan *scan);

/* Releases the resources of `scan`. */
void yz_stripe_scan_end(YzStripeScan *scan);

/*
 * Returns a palloc'd, decompressed copy of `attribute`, and sets `*size` to its bytes. The caller's
 * snapshot must keep `stripe_tuple` from being pruned.
 */
void *yz_stripe_read_attribute(const YzStripeTuple *stripe_tuple, YzStripeAttribute attribute,
                               size_t *size);

typedef struct YzBytes {
    const void *data;
    size_t size;
} YzBytes;

/* Inserts `stripe` with its uncompressed `attributes`, for command `cid`. */
void yz_stripe_insert(const YzStripe *stripe, const YzBytes attributes[YZ_STRIPE_ATTRIBUTE_COUNT],
                      CommandId cid);

/* Updates `stripe_tuple` to have `deleted_bitmap`, in which `deleted_row_count` bits are set. */
void yz_stripe_set_deleted(const YzStripeTuple *stripe_tuple, YzBytes deleted_bitmap,
                           int32 deleted_row_count);

/* Deletes `stripe_tuple` and its stripe_column rows. Does not release its chunk. */
void yz_stripe_delete(const YzStripeTuple *stripe_tuple);

/* Deletes the stripe and stripe_column rows of `storage`. */
void yz_stripes_delete_all(int64 storage);

/* Takes the locks of a stripe scan until the transaction ends. */
void yz_stripes_lock(void);

/* Copies `stripe_tuple` and its stripe_column rows to `storage`, as stripe `id`. */
void yz_stripe_copy(const YzStripeTuple *stripe_tuple, int64 storage, int64 id);

/* One block of one column, as stored in yezzey.stripe_column. */
typedef struct YzBlockEntry {
    YzBlockStats stats;
    uint32 offset; /* from the start of the stripe */
    uint32 size;
    uint32 bloom_offset;
    uint32 bloom_size;
} YzBlockEntry;

static_assert(sizeof(YzBlockEntry) == sizeof(YzBlockStats) + 4 * sizeof(uint32));

/* Inserts the block `entries` and the concatenated bloom filters `blooms` of `column`. */
void yz_stripe_column_insert(const YzStripe *stripe, AttrNumber column, YzBytes entries,
                             YzBytes blooms);

/* Returns a palloc'd entry per block of `column`, checked to be contiguous and within `stripe`. */
YzBlockEntry *yz_stripe_column_read_entries(const YzStripe *stripe, AttrNumber column);

/* Returns the concatenated bloom filters of `column`, palloc'd, and sets `*size` to their bytes. */
char *yz_stripe_column_read_blooms(const YzStripe *stripe, AttrNumber column, size_t *size);

#endif
