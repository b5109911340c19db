/*
 * The cache has two levels, because a uniqueness check or a single-row statement ends its scan
 * after one lookup, while a long index scan keeps one snapshot.
 *
 * The backend level is a direct-mapped array of the stripes in which rows were last found. It
 * serves any snapshot type, and leaves tombstones to the row mark cache. An entry is valid until
 * the subtransaction ends or the backend's xmin changes; until then its catalog tuple cannot be
 * pruned.
 *
 * The scan level holds what one MVCC snapshot sees: all stripes, and the tombstones and delta rows
 * of each row range that was probed. That never changes, so the level is rebuilt only for another
 * snapshot or when it exceeds MAX_CACHE_BYTES.
 */
#include "am/mvcc/visibility_cache.h"

#include "storage/proc.h"
#include "utils/memutils.h"

#include "am/base/row_number.h"
#include "am/catalog/row_mark_cache.h"
#include "am/mvcc/table_snapshot.h"
#include "am/stripe/block_cache.h"
#include "am/stripe/stripe_metadata.h"
#include "base/bitmap.h"

/*
 * The first lookup in a row range loads it only if it has fewer than FIRST_LOAD_ENTRY_LIMIT
 * tombstones and delta rows. Other ranges are loaded after FULL_LOAD_LOOKUP_COUNT more lookups.
 */
static constexpr int FIRST_LOAD_ENTRY_LIMIT = 16;
static constexpr int FULL_LOAD_LOOKUP_COUNT = 16;

static constexpr size_t MAX_CACHE_BYTES = (size_t)32 << 20;
static constexpr size_t BYTES_PER_LISTED_STRIPE = 512;

static constexpr int RECENT_STRIPE_COUNT = 1024;
static constexpr int ROWS_PER_RECENT_STRIPE = 65536;

/* An entry of the backend level. Valid while `epoch` and `xmin` equal the backend's. */
typedef struct RecentStripe {
    uint64 epoch;
    TransactionId xmin;
    YzStripeTuple tuple;
} RecentStripe;

typedef struct DeltaLocation {
    int64 row;
    YzXactInfo inserter;
    ItemPointerData tid;
} DeltaLocation;

typedef struct YzVisibleRange {
    int64 range_index; /* the hash key */
    int lookup_count;
    bool is_loaded;
    uint64 deleted_rows[YZ_ROW_RANGE_WORDS];
    DeltaLocation *delta_rows; /* by row number */
    int delta_row_count;
} YzVisibleRange;

static RecentStripe recent_stripes[RECENT_STRIPE_COUNT];
static uint64 current_epoch = 1;

void yz_visibility_cache_reset(void)
{
    current_epoch++;
    yz_row_mark_cache_reset();
}

static RecentStripe *get_recent_stripe(int64 storage, int64 row)
{
    Assert(row >= 0);
    return &recent_stripes[((uint64)storage + row / ROWS_PER_RECENT_STRIPE) % RECENT_STRIPE_COUNT];
}

bool yz_visibility_cache_find_stripe(int64 storage, int64 row, Snapshot snapshot,
                                     YzRowLocation *location)
{
    const RecentStripe *recent = get_recent_stripe(storage, row);

    /* A snapshot that sees the inserter of any copy of a row also sees the original inserter. */
    if (recent->epoch != current_epoch || recent->xmin != MyProc->xmin ||
        recent->tuple.stripe.storage != storage ||
        (snapshot && !yz_xact_is_visible(&recent->tuple.xacts.inserter, snapshot)))
        return false;

    int32 position = yz_block_cache_find_position(&recent->tuple, row);
    if (position == YZ_NO_POSITION)
        return false;
    yz_row_location_set_stripe(location, &recent->tuple, row, position);
    return true;
}

void yz_visibility_cache_add_stripe(const YzRowLocation *location)
{
    Assert(location->kind == YZ_ROW_IN_STRIPE);
    Assert(location->inserter.status != YZ_XACT_RUNNING);
    *get_recent_stripe(location->stripe.stripe.storage, location->row) =
        (RecentStripe){current_epoch, MyProc->xmin, location->stripe};
}

void yz_visibility_cache_init(YzVisibilityCache *cache, Relation rel)
{
    *cache = (YzVisibilityCache){.rel = rel, .parent_context = CurrentMemoryContext};
}

void yz_visibility_cache_release(YzVisibilityCache *cache)
{
    if (cache->context)
        MemoryContextDelete(cache->context);
    cache->context = nullptr;
    cache->ranges = nullptr;
    cache->last_range = nullptr;
}

static bool is_built_for_snapshot(const YzVisibilityCache *cache, Snapshot snapshot)
{
    return cache->ranges && cache->snapshot_key.xip == snapshot->xip &&
           cache->snapshot_key.xmin == snapshot->xmin &&
           cache->snapshot_key.xmax == snapshot->xmax &&
           cache->snapshot_key.xcnt == snapshot->xcnt &&
           cache->snapshot_key.curcid == snapshot->curcid;
}

static void rebuild_cache(YzVisibilityCache *cache, Snapshot snapshot)
{
    YzTableSnapshot table_snapshot = yz_make_table_snapshot(cache->rel, snapshot);

    yz_visibility_cache_release(cache);
    cache->context = AllocSetContextCreate(cache->parent_context, "yezzey visibility cache",
                                           ALLOCSET_DEFAULT_SIZES);
    cache->snapshot_key = *snapshot;

    MemoryContext old_context = MemoryContextSwitchTo(cache->context);
    HASHCTL control = {
        .keysize = sizeof(int64), .entrysize = sizeof(YzVisibleRange), .hcxt = cache->context};

    cache->stripes = yz_table_snapshot_list_stripes(&table_snapshot);
    cache->ranges =
        hash_create("yezzey visibility cache", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
    MemoryContextSwitchTo(old_context);
}

/* Leaves `range` unloaded if it has `entry_limit` or more tombstones and delta rows. */
static void load_range(YzVisibilityCache *cache, Snapshot snapshot, YzVisibleRange *range,
                       int entry_limit)
{
    YzTableSnapshot table_snapshot = {cache->rel, yz_storage_get_id(cache->rel), snapshot, false};
    int64 first_row = range->range_index * YZ_ROW_RANGE_ROWS;
    DeltaLocation delta_rows[YZ_ROW_RANGE_ROWS];
    int delta_row_count = 0;
    YzRowMarkScan mark_scan;
    YzDeltaScan delta_scan;

    yz_mark_scan_begin(&mark_scan, table_snapshot.storage, first_row, first_row);
    for (; entry_limit > 0 && yz_table_snapshot_next_tombstone(&table_snapshot, &mark_scan);
         entry_limit--)
        yz_row_range_bitmap_or(range->deleted_rows, mark_scan.mark.row_bitmap);
    yz_mark_scan_end(&mark_scan);

    yz_delta_scan_begin(&delta_scan, table_snapshot.storage, first_row,
                        first_row + YZ_ROW_RANGE_ROWS - 1);
    for (; entry_limit > 0 && yz_table_snapshot_next_delta(&table_snapshot, &delta_scan);
         entry_limit--)
        delta_rows[delta_row_count++] = (DeltaLocation){delta_scan.row, delta_scan.xacts.inserter,
                                                        delta_scan.catalog_scan.tuple->t_self};
    yz_delta_scan_end(&delta_scan);

    if (entry_limit == 0)
        return;
    range->delta_rows =
        memcpy(MemoryContextAlloc(cache->context, delta_row_count * sizeof(DeltaLocation)),
               delta_rows, delta_row_count * sizeof(DeltaLocation));
    range->delta_row_count = delta_row_count;
    range->is_loaded = true;
}

static YzVisibleRange *get_range(YzVisibilityCache *cache, Snapshot snapshot, int64 range_index)
{
    YzVisibleRange *range = cache->last_range;

    if (range == nullptr || range->range_index != range_index) {
        bool found;

        range = hash_search(cache->ranges, &range_index, HASH_ENTER, &found);
        if (!found)
            *range = (YzVisibleRange){.range_index = range_index};
        cache->last_range = range;
    }
    if (!range->is_loaded && range->lookup_count++ % FULL_LOAD_LOOKUP_COUNT == 0)
        load_range(cache, snapshot, range,
                   range->lookup_count == 1 ? FIRST_LOAD_ENTRY_LIMIT : PG_INT32_MAX);
    return range;
}

static int compare_to_delta_row(const void *key, const void *element)
{
    int64 row = *(const int64 *)key;
    int64 other_row = ((const DeltaLocation *)element)->row;

    return (row > other_row) - (row < other_row);
}

/* Stripes may overlap, so this tries all that start within YZ_STRIPE_MAX_SPAN before `row`. */
static bool find_in_stripes(const YzVisibilityCache *cache, int64 row, YzRowLocation *location)
{
    int stripe_index = 0;

    for (int end = list_length(cache->stripes); stripe_index < end;) {
        int middle = (stripe_index + end) / 2;

        if (((const YzStripeTuple *)list_nth(cache->stripes, middle))->stripe.first_row > row)
            end = middle;
        else
            stripe_index = middle + 1;
    }
    while (stripe_index-- > 0) {
        const YzStripeTuple *stripe = list_nth(cache->stripes, stripe_index);
        int32 position = yz_block_cache_find_position(stripe, row);

        if (position != YZ_NO_POSITION) {
            yz_row_location_set_stripe(location, stripe, row, position);
            return true;
        }
        if (row - stripe->stripe.first_row >= YZ_STRIPE_MAX_SPAN)
            break;
    }
    return false;
}

static bool find_in_range(const YzVisibilityCache *cache, const YzVisibleRange *range, int64 row,
                          YzRowLocation *location)
{
    Assert(range->is_loaded && range->range_index == row / YZ_ROW_RANGE_ROWS);
    if (yz_bitmap_test(range->deleted_rows, row % YZ_ROW_RANGE_ROWS))
        return false;

    const DeltaLocation *delta_row = bsearch(&row, range->delta_rows, range->delta_row_count,
                                             sizeof(DeltaLocation), compare_to_delta_row);
    if (delta_row == nullptr)
        return find_in_stripes(cache, row, location);
    *location = (YzRowLocation){.kind = YZ_ROW_IN_DELTA,
                                .row = row,
                                .inserter = delta_row->inserter,
                                .delta_tid = delta_row->tid};
    return true;
}

/* The stripe list is exempt from the limit, because a rebuild would not shrink it. */
static bool exceeds_memory_limit(const YzVisibilityCache *cache)
{
    return MemoryContextMemAllocated(cache->context, true) >
           MAX_CACHE_BYTES + list_length(cache->stripes) * BYTES_PER_LISTED_STRIPE;
}

YzCachedVisibility yz_visibility_cache_probe(YzVisibilityCache *cache, int64 row, Snapshot snapshot,
                                             YzRowLocation *location)
{
    Assert(row >= 0);
    Assert(snapshot->snapshot_type == SNAPSHOT_MVCC);
    cache->lookup_count++;
    if (!is_built_for_snapshot(cache, snapshot) ||
        (cache->lookup_count % YZ_ROW_RANGE_ROWS == 0 && exceeds_memory_limit(cache)))
        rebuild_cache(cache, snapshot);

    const YzVisibleRange *range = get_range(cache, snapshot, row / YZ_ROW_RANGE_ROWS);

    if (!range->is_loaded)
        return YZ_VISIBILITY_UNKNOWN;
    return find_in_range(cache, range, row, location) ? YZ_VISIBILITY_VISIBLE
                                                      : YZ_VISIBILITY_INVISIBLE;
}
