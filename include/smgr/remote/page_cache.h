/*
 * A shared-memory cache of decrypted pages of objects, in front of the disk cache. Decryption is a
 * large part of the time of a fast query, and this saves it on repeated reads. Like the disk cache,
 * it is cleared by yezzey_drop_cache() and bounded by yezzey.cache_size.
 *
 * `offset` and `length` below are a byte range of the plaintext of the object `key`.
 */
#ifndef YZ_SMGR_REMOTE_PAGE_CACHE_H
#define YZ_SMGR_REMOTE_PAGE_CACHE_H

#include "postgres.h"

constexpr int YZ_CACHED_PAGE_BYTES = 8192;

/* Defines yezzey.memory_cache_size and requests shared memory. */
void yz_page_cache_init(void);

/* Invalidates all pages. */
void yz_page_cache_clear(void);

/* Returns whether the whole range is cached. It can be evicted at any time afterwards. */
bool yz_page_cache_contains(const char *key, int64 offset, int64 length);

/* Copies the range to `buffer`. Returns false, with `buffer` undefined, unless all is cached. */
[[nodiscard]] bool yz_page_cache_read(const char *key, int64 offset, int64 length, char *buffer);

/* Fills `page` with the plaintext from `offset`, or returns false. Must not raise an error. */
typedef bool (*YzPageFillCallback)(void *argument, int64 offset, char *page);

/*
 * Caches each page that overlaps the range and finds a free or idle slot, by calling `fill_page`
 * with `argument`. Call only for data from the disk cache, so that a first read caches nothing.
 */
void yz_page_cache_insert(const char *key, int64 offset, int64 length, YzPageFillCallback fill_page,
                          void *argument);

#endif
