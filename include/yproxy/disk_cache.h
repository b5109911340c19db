/* The index of the disk cache, and its admission and eviction. I/O errors count as cache misses. */
#ifndef YZ_YPROXY_DISK_CACHE_H
#define YZ_YPROXY_DISK_CACHE_H

#include "common/protocol.h"
#include "store/store.h"

/* Rebuilds the index from the files in the cache directory. */
void yz_disk_cache_open(void);

/* Limits the cache to `max_bytes`, and evicts any excess. 0 disables the cache. */
void yz_disk_cache_set_limit(int64_t max_bytes);

/*
 * Returns whether all of `range` of `store` is cached. If so, copies it to `buffer`, unless that is
 * nullptr.
 */
[[nodiscard]] bool yz_disk_cache_read(const YzStore *store, const YzObjectRange *range,
                                      char *buffer);

/*
 * Caches `data`, the bytes of `range` of `store`, if there is space. `is_protected` treats the
 * object as if it had been read again.
 */
void yz_disk_cache_write(const YzStore *store, const YzObjectRange *range, const char *data,
                         bool is_protected);

/* Removes the object `key` of `store` from the cache, if it is there. */
void yz_disk_cache_remove(const YzStore *store, const char *key);

/* Removes all objects from the cache. */
void yz_disk_cache_clear(void);

#endif
