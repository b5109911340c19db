/*
 * One object in the disk cache: a header that lists the byte ranges present, and then a sparse
 * image of the object. YProxy writes these files and backends read them, without locks or fsync:
 * the bytes are authenticated when used, so a torn or corrupted file only causes a refetch.
 */
#ifndef YZ_COMMON_CACHE_FILE_H
#define YZ_COMMON_CACHE_FILE_H

#include "common/protocol.h"

/* pg_rewind skips pgsql_tmp* only below the top level, and WAL-G only this exact name. */
#define YZ_CACHE_PARENT YZ_PROXY_DIRECTORY "/pgsql_tmp"
#define YZ_CACHE_DIRECTORY YZ_CACHE_PARENT "/cache"
constexpr int YZ_CACHE_NAME_LENGTH = 32;
constexpr size_t YZ_CACHE_PATH_SIZE = sizeof(YZ_CACHE_DIRECTORY "/") + YZ_CACHE_NAME_LENGTH;
constexpr int YZ_CACHE_MAX_EXTENTS = 2046;

/* The state of a file in the eviction policy; see disk_cache.c. Stored in its header. */
typedef enum YzCacheEntryState : int64_t {
    YZ_CACHE_NEW,       /* not read again since it was written */
    YZ_CACHE_PROTECTED, /* read again, but not since eviction last examined it */
    YZ_CACHE_REREAD,    /* read again since eviction last examined it */
} YzCacheEntryState;

typedef struct YzCacheHeader {
    YzCacheEntryState state; /* the one field that backends write */
    uint32_t version;
    uint32_t extent_count;
    int64_t object_size;
    int64_t filled_at; /* microseconds since 1970 */

    /* The byte ranges present, in ascending order. No two of them overlap or are adjacent. */
    struct {
        int64_t start;
        int64_t end;
    } extents[YZ_CACHE_MAX_EXTENTS];
} YzCacheHeader;

static_assert(sizeof(YzCacheHeader) == 32768 && offsetof(YzCacheHeader, state) == 0);

typedef struct YzCacheFile {
    int descriptor; /* -1 if there is no such file; it then has no extents */
    YzCacheHeader header;
} YzCacheFile;

/* Writes to `path` the name of the cache file for the object `key` of the store at `location`. */
void yz_cache_file_make_path(const YzLocation *location, const char *key,
                             char path[YZ_CACHE_PATH_SIZE]);

/*
 * Opens `path` as `file`, creating it if `should_create` is set. A file whose header is corrupted,
 * or is for an object that does not have `object_size` bytes, opens as an empty one.
 */
void yz_cache_file_open(YzCacheFile *file, const char *path, int64_t object_size,
                        bool should_create);

/* Closes the descriptor of `file`, if it has one. */
void yz_cache_file_close(YzCacheFile *file);

/*
 * Returns how many bytes from `offset`, up to `length`, are all present in `file` or all absent.
 * Sets `*is_present` to which of the two.
 */
int64_t yz_cache_file_get_run_length(const YzCacheFile *file, int64_t offset, int64_t length,
                                     bool *is_present);

/*
 * Reads `length` bytes at `offset` of the object from `file` into `buffer`. They must be present.
 * Returns false, with errno, on failure.
 */
[[nodiscard]] bool yz_cache_file_read(const YzCacheFile *file, int64_t offset, int64_t length,
                                      char *buffer);

/*
 * Writes the `length` bytes of `data` at `offset` of the object, and adds them to the extents of
 * `file`. If the header is full, drops the shortest extent. Returns false, with errno, on failure.
 */
[[nodiscard]] bool yz_cache_file_write(YzCacheFile *file, int64_t offset, int64_t length,
                                       const char *data);

/* Stores `state` in the header of `file`. Ignores a failure, which affects only eviction. */
void yz_cache_file_set_state(YzCacheFile *file, YzCacheEntryState state);

#endif
