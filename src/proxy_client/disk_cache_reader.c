#include "proxy_client/disk_cache_reader.h"

#include "access/xact.h"
#include "port/atomics.h"
#include "utils/timestamp.h"

#include "base/shmem.h"
#include "common/cache_file.h"
#include "proxy_client/client.h"

typedef struct CacheTotals {
    pg_atomic_uint64 hit_count;
    pg_atomic_uint64 hit_bytes;
    pg_atomic_uint64 miss_count;
} CacheTotals;

typedef struct RangeList {
    YzObjectRange *ranges;
    int count;
    int capacity;
} RangeList;

static CacheTotals *totals;

/* Open only during yz_cache_reader_find_missing. After an error, the next call closes it. */
static YzCacheFile cache_file = {.descriptor = -1};

static Size get_totals_size(void)
{
    return sizeof(CacheTotals);
}

static void initialize_totals(void)
{
    pg_atomic_init_u64(&totals->hit_count, 0);
    pg_atomic_init_u64(&totals->hit_bytes, 0);
    pg_atomic_init_u64(&totals->miss_count, 0);
}

void yz_cache_reader_init(void)
{
    yz_shmem_request("yezzey cache totals", get_totals_size, (void **)&totals, initialize_totals);
}

void yz_cache_reader_add_usage(int64 hit_count, int64 hit_bytes, int64 miss_count)
{
    yz_proxy_usage.cache_hit_count += hit_count;
    yz_proxy_usage.cache_bytes += hit_bytes;
    pg_atomic_fetch_add_u64(&totals->hit_count, hit_count);
    pg_atomic_fetch_add_u64(&totals->hit_bytes, hit_bytes);
    if (miss_count > 0)
        pg_atomic_fetch_add_u64(&totals->miss_count, miss_count);
}

void yz_cache_reader_get_totals(int64 *hit_count, int64 *hit_bytes, int64 *miss_count)
{
    *hit_count = (int64)pg_atomic_read_u64(&totals->hit_count);
    *hit_bytes = (int64)pg_atomic_read_u64(&totals->hit_bytes);
    *miss_count = (int64)pg_atomic_read_u64(&totals->miss_count);
}

static void append_range(RangeList *list, const YzObjectRange *range)
{
    if (list->count == list->capacity) {
        list->capacity = Max(8, 2 * list->capacity);

        Size size = list->capacity * sizeof(YzObjectRange);
        list->ranges = list->ranges ? repalloc(list->ranges, size) : palloc(size);
    }
    list->ranges[list->count++] = *range;
}

/*
 * Marks `cache_file` as read again, which protects it from eviction. A file that this statement
 * filled is not marked, or every scan would mark all of its files. A prefetch counts as a read:
 * nothing is fetched for a cached range, so the file must stay until the range is read.
 */
static void record_access(YzCachePurpose purpose, YzRequestClass request_class)
{
    int64 statement_start_unix_us = GetCurrentStatementStartTimestamp() +
                                    (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * USECS_PER_DAY;

    if (purpose == YZ_CACHE_TO_PREWARM ||
        (request_class == YZ_CLASS_DEMAND && cache_file.header.filled_at < statement_start_unix_us))
        yz_cache_file_set_state(&cache_file, YZ_CACHE_REREAD);
}

/* Appends the uncached parts of `range` to `missing`. Returns the number of cached bytes. */
static int64 subtract_range(const YzObjectRange *range, YzCachePurpose purpose,
                            YzRequestClass request_class, RangeList *missing)
{
    int64 cached_bytes = 0;

    for (int64 done_bytes = 0; done_bytes < range->length;) {
        YzObjectRange part = *range;
        bool is_cached;

        part.offset += done_bytes;
        part.length = yz_cache_file_get_run_length(&cache_file, part.offset,
                                                   range->length - done_bytes, &is_cached);
        Assert(part.length > 0);
        if (purpose == YZ_CACHE_TO_READ) {
            part.buffer += done_bytes;
            is_cached =
                is_cached && yz_cache_file_read(&cache_file, part.offset, part.length, part.buffer);
        }
        if (is_cached)
            cached_bytes += part.length;
        else
            append_range(missing, &part);
        done_bytes += part.length;
    }
    if (cached_bytes > 0)
        record_access(purpose, request_class);
    return cached_bytes;
}

YzObjectRange *yz_cache_reader_find_missing(const YzObjectRange *ranges, int range_count,
                                            YzCachePurpose purpose, YzRequestClass request_class,
                                            int *missing_count)
{
    YzStoreError ignored_error;
    const YzLocation *location =
        yz_proxy_cache_is_enabled() ? yz_proxy_get_location(&ignored_error) : nullptr;
    RangeList missing = {};
    int64 hit_count = 0;
    int64 hit_bytes = 0;

    cache_file.header.extent_count = 0;
    for (int i = 0; i < range_count; i++) {
        if (location && (i == 0 || strcmp(ranges[i].key, ranges[i - 1].key) != 0)) {
            char path[YZ_CACHE_PATH_SIZE];

            yz_cache_file_close(&cache_file);
            yz_cache_file_make_path(location, ranges[i].key, path);
            yz_cache_file_open(&cache_file, path, ranges[i].object_size, false);
        }

        int64 cached_bytes = subtract_range(&ranges[i], purpose, request_class, &missing);
        hit_count += cached_bytes == ranges[i].length;
        hit_bytes += cached_bytes;
    }
    yz_cache_file_close(&cache_file);

    if (location && purpose == YZ_CACHE_TO_READ)
        yz_cache_reader_add_usage(hit_count, hit_bytes, range_count - hit_count);
    *missing_count = missing.count;
    return missing.ranges;
}
