/*
 * A fetch is a range of an object that is in memory or being read. Reads and prefetches share
 * fetches by reference count.
 */
#ifndef YZ_YPROXY_FETCH_H
#define YZ_YPROXY_FETCH_H

#include "yproxy/object_table.h"
#include "yproxy/scheduler/task.h"

/* Ranges with a gap of at most this many bytes are cheaper to read in one request. */
constexpr int64_t YZ_MAX_COALESCE_GAP = 32 * YZ_KIB;

typedef struct YzFetch {
    YzTask task; /* `params` has the range, and `buffer` the bytes */
    YzObject *object;
    int reference_count;
    bool is_shareable;
    bool should_cache;
    bool is_accounted; /* counted in some reply, or served from the cache */
    LIST_ENTRY(YzFetch) link;
} YzFetch;

/*
 * Returns a new fetch of `length` bytes at `offset` of `object`, scheduled in `flow` and `class`.
 * `flags` are the YZ_READ_ flags; unless they bypass the cache, the bytes may come from there.
 */
YzFetch *yz_fetch_start(YzObject *object, int64_t offset, int64_t length, int flags, YzFlow *flow,
                        YzRequestClass class);

/*
 * Returns a new reference to a shareable fetch that contains the byte at `offset` of `object`. If
 * there is none, returns nullptr and lowers `*end` to the start of the next one.
 */
YzFetch *yz_fetch_find_shared(YzObject *object, int64_t offset, int64_t *end);

/*
 * Drops a reference to `fetch`. The last release cancels its task and writes the received bytes to
 * the cache. If they were cached sooner, backends would read them there, and read-ahead could not
 * track their progress.
 */
void yz_fetch_release(YzFetch *fetch);

/*
 * Writes the bytes that `fetch` has received to the cache now, unless it is uncached.
 * `is_protected` is passed to yz_disk_cache_write.
 */
void yz_fetch_write_to_cache(YzFetch *fetch, bool is_protected);

/*
 * Prevents the sharing and caching of every fetch that overlaps the `length` bytes at `offset` of
 * `object`, which were found to be corrupted.
 */
void yz_fetch_invalidate_range(YzObject *object, int64_t offset, int64_t length);

/* Returns the offset after the last byte of `fetch`. */
int64_t yz_fetch_get_end(const YzFetch *fetch);

/* Returns whether the task of `fetch` has ended with an error. */
bool yz_fetch_has_failed(const YzFetch *fetch);

/*
 * Returns whether the buffers of all fetches are below their limit. If not, start only the fetches
 * that a read needs to make progress.
 */
bool yz_fetch_has_spare_memory(void);

#endif
