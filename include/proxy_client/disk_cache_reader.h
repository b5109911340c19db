/* Backends read YProxy's disk cache directly, so that a cached query never waits for YProxy. */
#ifndef YZ_PROXY_CLIENT_DISK_CACHE_READER_H
#define YZ_PROXY_CLIENT_DISK_CACHE_READER_H

#include "postgres.h"

#include "common/protocol.h"

typedef enum YzCachePurpose {
    YZ_CACHE_TO_READ,
    YZ_CACHE_TO_PREFETCH,
    YZ_CACHE_TO_PREWARM,
} YzCachePurpose;

/* Requests shared memory for the server-wide counters. */
void yz_cache_reader_init(void);

/*
 * Returns the parts of `ranges` that are not cached, as a new array of `*missing_count` elements,
 * or nullptr if there are none. If `purpose` is YZ_CACHE_TO_READ, copies the cached parts to their
 * buffers. `purpose` and `request_class` decide whether the access protects an object from
 * eviction.
 */
YzObjectRange *yz_cache_reader_find_missing(const YzObjectRange *ranges, int range_count,
                                            YzCachePurpose purpose, YzRequestClass request_class,
                                            int *missing_count);

/* Adds `hit_count`, `hit_bytes` and `miss_count` to this backend's and the server's counters. */
void yz_cache_reader_add_usage(int64 hit_count, int64 hit_bytes, int64 miss_count);

/* Sets `hit_count`, `hit_bytes` and `miss_count` to the server-wide totals. */
void yz_cache_reader_get_totals(int64 *hit_count, int64 *hit_bytes, int64 *miss_count);

#endif
