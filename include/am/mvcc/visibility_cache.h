/* Caches where rows are and whether a snapshot sees them, to save catalog lookups. */
#ifndef YZ_AM_MVCC_VISIBILITY_CACHE_H
#define YZ_AM_MVCC_VISIBILITY_CACHE_H

#include "postgres.h"

#include "utils/hsearch.h"

#include "am/mvcc/row_location.h"

/* The scan level of the cache. */
typedef struct YzVisibilityCache {
    Relation rel;
    MemoryContext parent_context;
    int64 lookup_count;

    /* The cached data, which is valid for a snapshot that equals `snapshot_key`. */
    MemoryContext context;
    SnapshotData snapshot_key;
    List *stripes;
    HTAB *ranges;
    struct YzVisibleRange *last_range;
} YzVisibilityCache;

/* Initializes `cache` for `rel`. Any later allocations are below the current memory context. */
void yz_visibility_cache_init(YzVisibilityCache *cache, Relation rel);

/* Frees the contents of `cache`, which remains usable. */
void yz_visibility_cache_release(YzVisibilityCache *cache);

typedef enum YzCachedVisibility {
    YZ_VISIBILITY_UNKNOWN,
    YZ_VISIBILITY_INVISIBLE,
    YZ_VISIBILITY_VISIBLE
} YzCachedVisibility;

/*
 * Tests `row` against the MVCC `snapshot`, and sets `*location` if it is visible. Reports no
 * serialization conflicts. Returns YZ_VISIBILITY_UNKNOWN if the row's range is not loaded.
 */
YzCachedVisibility yz_visibility_cache_probe(YzVisibilityCache *cache, int64 row, Snapshot snapshot,
                                             YzRowLocation *location);

/*
 * Returns true and sets `*location` if the backend level has a stripe of `storage` with `row`.
 * Unless `snapshot` is nullptr, it must see the stripe's inserter. Tombstones are not checked.
 */
bool yz_visibility_cache_find_stripe(int64 storage, int64 row, Snapshot snapshot,
                                     YzRowLocation *location);

/* Adds the stripe of `location`, whose inserter is not running, to the backend level. */
void yz_visibility_cache_add_stripe(const YzRowLocation *location);

/*
 * Invalidates the backend level and the row mark cache. Call when a transaction or subtransaction
 * ends, or a storage is dropped.
 */
void yz_visibility_cache_reset(void);

#endif
