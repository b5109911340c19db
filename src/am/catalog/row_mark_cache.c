/*
 * The cache holds all marks of the row ranges that the transaction has looked up.
 *
 * Invalidation: each range hashes to a version counter in shared memory. A writer increments the
 * counter after it has written a mark. A reader saves the counter before it loads the range, and
 * uses the range only while the counter is unchanged. A writer whose copy was current applies its
 * own change instead of reloading. WAL replay increments no counter, so standbys bypass the cache.
 *
 * The status of another running transaction can change without a new mark, so the rows that it has
 * marked are always looked up in the catalog. Tombstones that compaction has since applied and
 * deleted may stay cached, because their rows remain deleted.
 *
 * Loading a range is amortized: each lookup that the cache cannot serve adds MARKS_PER_SEARCH to
 * the range's `read_budget`, and the range is loaded once that reaches `read_cost`.
 */
#include "am/catalog/row_mark_cache.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "common/hashfn.h"
#include "port/atomics.h"

#include "base/bitmap.h"
#include "base/shmem.h"

static constexpr int VERSION_COUNTER_COUNT = 65536;
static constexpr size_t MAX_CACHE_BYTES = (size_t)16 << 20;

/* Reading this many marks of a range costs about as much as one single-row catalog lookup. */
static constexpr int MARKS_PER_SEARCH = 8;

/* Single-row marks are hashed by row into this many chains. One more chain has the bitmap marks. */
static constexpr int ROW_CHAIN_COUNT = 16;

typedef struct CachedMark {
    struct CachedMark *next;
    YzRowMark first_row_mark; /* the mark as it applies to first_row */
    int16 first_row;
    ItemPointerData tid;
    uint64 row_bitmap[FLEXIBLE_ARRAY_MEMBER]; /* omitted for a single-row mark */
} CachedMark;

typedef struct RangeKey {
    int64 storage;
    int64 range_index;
} RangeKey;

typedef struct CachedRange {
    int read_budget; /* how many marks the next load may read */
    int read_cost;   /* the estimated number of marks in the range */

    bool is_complete;
    uint64 version;
    uint64 marked_rows[YZ_ROW_RANGE_WORDS];
    uint64 in_progress_rows[YZ_ROW_RANGE_WORDS]; /* marked by a running transaction */
    CachedMark *chains[ROW_CHAIN_COUNT + 1];
} CachedRange;

typedef struct RangeEntry {
    RangeKey key;
    CachedRange *range;
    char status;
} RangeEntry;

#define SH_PREFIX range_table
#define SH_ELEMENT_TYPE RangeEntry
#define SH_KEY_TYPE RangeKey
#define SH_KEY key
#define SH_HASH_KEY(table, key) murmurhash32((uint32)((key).storage + (key).range_index))
#define SH_EQUAL(table, a, b) ((a).storage == (b).storage && (a).range_index == (b).range_index)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static pg_atomic_uint64 *version_counters;

static MemoryContext cache_context;
static range_table_hash *cached_ranges;

/* The array that yz_row_mark_cache_lookup returns. */
static YzRowMark *result_marks;
static int result_count;
static int result_capacity;

void yz_row_mark_cache_init(void)
{
    yz_shmem_request_counters("yezzey row marks", VERSION_COUNTER_COUNT, &version_counters);
    cache_context =
        AllocSetContextCreate(TopMemoryContext, "yezzey row marks", ALLOCSET_DEFAULT_SIZES);
    result_marks = MemoryContextAlloc(TopMemoryContext, 0);
}

void yz_row_mark_cache_reset(void)
{
    if (cached_ranges)
        MemoryContextReset(cache_context);
    cached_ranges = nullptr;
}

static pg_atomic_uint64 *get_version_counter(RangeKey key)
{
    return &version_counters[(uint64)(key.storage ^ key.range_index) % VERSION_COUNTER_COUNT];
}

static YzRowMark get_mark_for_row(const YzRowMarkRecord *mark, YzXactInfo xact, int row_in_range)
{
    return (YzRowMark){xact, mark->kind,
                       yz_mark_has_next_version(mark->kind)
                           ? mark->next_version + yz_bitmap_count(mark->row_bitmap, 0, row_in_range)
                           : YZ_NO_ROW};
}

static void add_cached_mark(CachedRange *range, const YzRowMarkRecord *mark, bool is_single_row,
                            YzXactInfo xact, ItemPointerData tid)
{
    int first_row = (int)yz_bitmap_next(mark->row_bitmap, 0, YZ_ROW_RANGE_ROWS);
    size_t bitmap_size = is_single_row ? 0 : sizeof(mark->row_bitmap);
    CachedMark **chain =
        &range->chains[is_single_row ? first_row % ROW_CHAIN_COUNT : ROW_CHAIN_COUNT];
    CachedMark *cached = MemoryContextAlloc(cache_context, sizeof(CachedMark) + bitmap_size);

    *cached = (CachedMark){*chain, get_mark_for_row(mark, xact, first_row), (int16)first_row, tid};
    memcpy(cached->row_bitmap, mark->row_bitmap, bitmap_size);
    *chain = cached;
    yz_row_range_bitmap_or(range->marked_rows, mark->row_bitmap);
}

static void clear_range(CachedRange *range)
{
    range->is_complete = false;
    for (int i = 0; i <= ROW_CHAIN_COUNT; i++) {
        while (range->chains[i]) {
            CachedMark *cached = range->chains[i];

            range->chains[i] = cached->next;
            pfree(cached);
        }
    }
    memset(range->marked_rows, 0, sizeof(range->marked_rows));
    memset(range->in_progress_rows, 0, sizeof(range->in_progress_rows));
}

/* Leaves `range` incomplete if it has more marks than its `read_budget`. */
static void load_range(CachedRange *range, RangeKey key)
{
    YzRowMarkScan scan;
    int mark_count = 0;

    clear_range(range);
    range->version = pg_atomic_read_u64(get_version_counter(key));
    pg_read_barrier();
    yz_mark_scan_begin(&scan, key.storage, key.range_index * YZ_ROW_RANGE_ROWS,
                       key.range_index * YZ_ROW_RANGE_ROWS);
    while (yz_mark_scan_next(&scan) && ++mark_count <= range->read_budget) {
        if (scan.xact.status == YZ_XACT_RUNNING || scan.xacts.inserter.status == YZ_XACT_RUNNING)
            yz_row_range_bitmap_or(range->in_progress_rows, scan.mark.row_bitmap);
        else
            add_cached_mark(range, &scan.mark, scan.is_single_row, scan.xact,
                            scan.catalog_scan.tuple->t_self);
    }
    yz_mark_scan_end(&scan);
    range->is_complete = mark_count <= range->read_budget;
    range->read_cost = range->is_complete ? mark_count : 2 * mark_count;
    range->read_budget = 0;
}

static CachedRange *get_or_create_range(RangeKey key)
{
    bool found;

    if (MemoryContextMemAllocated(cache_context, false) > MAX_CACHE_BYTES)
        yz_row_mark_cache_reset();
    if (cached_ranges == nullptr)
        cached_ranges = range_table_create(cache_context, 8, nullptr);

    const RangeEntry *entry = range_table_lookup(cached_ranges, key);
    if (entry)
        return entry->range;

    CachedRange *range = MemoryContextAllocZero(cache_context, sizeof(CachedRange));

    return range_table_insert(cached_ranges, key, &found)->range = range;
}

/* Returns the range of `key` if all its current marks are cached or can be loaded, or nullptr. */
static const CachedRange *get_valid_range(RangeKey key)
{
    if (RecoveryInProgress())
        return nullptr;

    CachedRange *range = get_or_create_range(key);

    if (range->is_complete && range->version == pg_atomic_read_u64(get_version_counter(key)))
        return range;
    range->is_complete = false;
    range->read_budget += MARKS_PER_SEARCH;
    if (range->read_budget >= range->read_cost)
        load_range(range, key);
    return range->is_complete ? range : nullptr;
}

static void append_result(YzRowMark mark)
{
    if (result_count == result_capacity) {
        result_marks = repalloc(result_marks, (result_capacity * 2 + 8) * sizeof(YzRowMark));
        result_capacity = result_capacity * 2 + 8;
    }
    result_marks[result_count++] = mark;
}

static void collect_catalog_marks(int64 storage, int64 row)
{
    YzRowMarkScan scan;

    yz_mark_scan_begin_row(&scan, storage, row);
    while (yz_mark_scan_next(&scan))
        append_result(get_mark_for_row(&scan.mark, scan.xact, (int)(row % YZ_ROW_RANGE_ROWS)));
    yz_mark_scan_end(&scan);
}

static void collect_cached_marks(const CachedRange *range, int row_in_range)
{
    for (const CachedMark *cached = range->chains[row_in_range % ROW_CHAIN_COUNT]; cached;
         cached = cached->next) {
        if (cached->first_row == row_in_range)
            append_result(cached->first_row_mark);
    }
    for (const CachedMark *cached = range->chains[ROW_CHAIN_COUNT]; cached; cached = cached->next) {
        YzRowMark mark = cached->first_row_mark;

        if (!yz_bitmap_test(cached->row_bitmap, row_in_range))
            continue;
        if (mark.next_version != YZ_NO_ROW)
            mark.next_version += yz_bitmap_count(cached->row_bitmap, 0, row_in_range);
        append_result(mark);
    }
}

YzRowMarkList yz_row_mark_cache_lookup(int64 storage, int64 row)
{
    const CachedRange *range = get_valid_range((RangeKey){storage, row / YZ_ROW_RANGE_ROWS});
    int row_in_range = (int)(row % YZ_ROW_RANGE_ROWS);

    result_count = 0;
    if (range == nullptr || yz_bitmap_test(range->in_progress_rows, row_in_range))
        collect_catalog_marks(storage, row);
    else if (yz_bitmap_test(range->marked_rows, row_in_range))
        collect_cached_marks(range, row_in_range);
    return (YzRowMarkList){result_marks, result_count};
}

/*
 * Invalidates all copies of the range of `key`. Returns this backend's copy if it was valid until
 * now, or nullptr. The caller may then apply its change and increment the copy's `version`.
 */
static CachedRange *increment_version(RangeKey key)
{
    uint64 previous_version = pg_atomic_fetch_add_u64(get_version_counter(key), 1);
    const RangeEntry *entry = cached_ranges ? range_table_lookup(cached_ranges, key) : nullptr;

    return entry && entry->range->is_complete && entry->range->version == previous_version
               ? entry->range
               : nullptr;
}

ItemPointerData yz_mark_insert(int64 storage, const YzRowMarkRecord *mark, CommandId cid,
                               bool is_extensible)
{
    bool is_single_row =
        !is_extensible && yz_bitmap_count(mark->row_bitmap, 0, YZ_ROW_RANGE_ROWS) == 1;
    ItemPointerData tid = yz_mark_insert_tuple(storage, mark, cid, is_single_row);
    CachedRange *range = increment_version((RangeKey){storage, mark->row_range});

    if (range && mark->original_xid == YZ_NO_ORIGINAL_XID) {
        add_cached_mark(range, mark, is_single_row,
                        (YzXactInfo){YZ_XACT_CURRENT, GetCurrentTransactionId(), cid}, tid);
        range->version++;
    }
    return tid;
}

void yz_mark_add_row(ItemPointerData tid, int64 storage, int64 row)
{
    yz_mark_add_row_to_tuple(tid, row);

    CachedRange *range = increment_version((RangeKey){storage, row / YZ_ROW_RANGE_ROWS});

    for (CachedMark *cached = range ? range->chains[ROW_CHAIN_COUNT] : nullptr; cached;
         cached = cached->next) {
        if (cached->first_row_mark.xact.status == YZ_XACT_CURRENT &&
            ItemPointerEquals(&cached->tid, &tid)) {
            yz_bitmap_set(cached->row_bitmap, row % YZ_ROW_RANGE_ROWS);
            yz_bitmap_set(range->marked_rows, row % YZ_ROW_RANGE_ROWS);
            range->version++;
            return;
        }
    }
}
