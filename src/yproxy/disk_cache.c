/*
 * Eviction is a segmented LRU with second chances, so that one large scan displaces only other
 * objects that were read once.
 *
 * An object enters the probation segment. A backend that reads it again in a later statement writes
 * YZ_CACHE_REREAD to the file's header. Eviction examines the oldest entry of the probation
 * segment, or of the protected one if that exceeds 3/4 of the limit. If the entry was read again,
 * it moves to the end of the protected segment and its state is reset; otherwise its file is
 * removed.
 */
#include "yproxy/disk_cache.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common/cache_file.h"
#include "common/file_io.h"
#include "yproxy/async_unlink.h"
#include "yproxy/counters.h"
#include "yproxy/units.h"

constexpr int64_t FILE_OVERHEAD_BYTES = 16 * YZ_KIB; /* the header, and rounding to blocks */
constexpr int STAT_BLOCK_BYTES = 512;

/* The cache usually shares its disk with the WAL, so it leaves a reserve of free space. */
constexpr int RESERVE_DIVISOR = 10;
constexpr int64_t MAX_RESERVE_BYTES = 2048 * YZ_MIB;

typedef struct Segment Segment;

typedef struct Entry {
    char path[YZ_CACHE_PATH_SIZE]; /* first, so that a path can be a search key in the tree */
    int64_t byte_count;
    int64_t modification_time;
    Segment *segment;
    TAILQ_ENTRY(Entry) link;
} Entry;

struct Segment {
    TAILQ_HEAD(, Entry) entries;
    int64_t byte_count;
};

static Segment probation = {TAILQ_HEAD_INITIALIZER(probation.entries)};
static Segment protected = {TAILQ_HEAD_INITIALIZER(protected.entries)};
static void *entry_tree;
static int64_t limit_bytes;
static YzCacheFile file;

static int compare_paths(const void *left, const void *right)
{
    return strcmp(left, right);
}

static Entry *find_entry(const char *path)
{
    Entry **found = tfind(path, &entry_tree, compare_paths);

    return found ? *found : nullptr;
}

static void resize_entry(Entry *entry, int64_t byte_count)
{
    entry->segment->byte_count += byte_count - entry->byte_count;
    yz_counters[YZ_STAT_CACHE_BYTES] += byte_count - entry->byte_count;
    entry->byte_count = byte_count;
}

static void move_to_end(Entry *entry, Segment *segment)
{
    if (entry->segment) {
        TAILQ_REMOVE(&entry->segment->entries, entry, link);
        entry->segment->byte_count -= entry->byte_count;
    }
    TAILQ_INSERT_TAIL(&segment->entries, entry, link);
    segment->byte_count += entry->byte_count;
    entry->segment = segment;
}

static Entry *record_file(const char *path, const struct stat *status)
{
    Entry *entry = find_entry(path);

    if (!entry) {
        entry = yz_check_allocation(calloc(1, sizeof(*entry)));
        memcpy(entry->path, path, sizeof(entry->path));
        yz_check_allocation(tsearch(entry, &entry_tree, compare_paths));
        move_to_end(entry, &probation);
    }
    entry->modification_time = status->st_mtime;
    resize_entry(entry, status->st_blocks * STAT_BLOCK_BYTES);
    return entry;
}

static void free_entry(Entry *entry)
{
    assert(entry->segment != nullptr);

    resize_entry(entry, 0);
    TAILQ_REMOVE(&entry->segment->entries, entry, link);
    tdelete(entry, &entry_tree, compare_paths);
    free(entry);
}

/* Removes `path` synchronously, for when its disk space is needed immediately. */
static void remove_file(const char *path)
{
    Entry *entry = find_entry(path);

    unlink(path);
    if (entry)
        free_entry(entry);
}

static void discard_entry(Entry *entry)
{
    yz_async_unlink_file(entry->path);
    free_entry(entry);
}

/* Returns the state in the file of `entry`, and resets YZ_CACHE_REREAD to YZ_CACHE_PROTECTED. */
static YzCacheEntryState read_and_reset_state(const Entry *entry)
{
    int descriptor = open(entry->path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    YzCacheEntryState state = YZ_CACHE_NEW;
    YzCacheEntryState reset_state = YZ_CACHE_PROTECTED;

    if (descriptor < 0)
        return YZ_CACHE_NEW;
    if (yz_file_read(descriptor, &state, sizeof(state), 0) && state == YZ_CACHE_REREAD &&
        !yz_file_write(descriptor, &reset_state, sizeof(reset_state), 0))
        state = YZ_CACHE_NEW;
    close(descriptor);
    return state;
}

/* Removes one file. Returns false if the cache is empty. */
static bool evict_entry(void)
{
    for (;;) {
        bool is_from_protected =
            protected.byte_count > limit_bytes / 4 * 3 || TAILQ_EMPTY(&probation.entries);
        Entry *entry = TAILQ_FIRST(is_from_protected ? &protected.entries : &probation.entries);

        if (!entry)
            return false;

        YzCacheEntryState state = read_and_reset_state(entry);
        if (state == YZ_CACHE_REREAD || (state == YZ_CACHE_PROTECTED && !is_from_protected)) {
            move_to_end(entry, &protected);
        } else {
            yz_counters[YZ_STAT_CACHE_EVICTIONS]++;
            remove_file(entry->path);
            return true;
        }
    }
}

static bool shrink_cache(int64_t max_bytes)
{
    while (yz_counters[YZ_STAT_CACHE_BYTES] > max_bytes) {
        if (!evict_entry())
            return false;
    }
    return true;
}

/* Returns the size limit, reduced if the disk is nearly full. */
static int64_t get_capacity(void)
{
    struct statvfs disk;

    if (statvfs(YZ_CACHE_DIRECTORY, &disk) != 0)
        return limit_bytes;

    int64_t total_bytes = (int64_t)(disk.f_blocks * disk.f_frsize);
    int64_t available_bytes = (int64_t)(disk.f_bavail * disk.f_frsize) -
                              MIN(total_bytes / RESERVE_DIVISOR, MAX_RESERVE_BYTES);
    return MIN(limit_bytes, yz_counters[YZ_STAT_CACHE_BYTES] + available_bytes);
}

static int compare_modification_times(const void *left, const void *right)
{
    int64_t difference =
        (*(Entry *const *)left)->modification_time - (*(Entry *const *)right)->modification_time;

    return (difference > 0) - (difference < 0);
}

void yz_disk_cache_open(void)
{
    DIR *directory = opendir(YZ_CACHE_DIRECTORY);
    YzBuffer found = {};

    if (!directory)
        return;
    for (const struct dirent *item; (item = readdir(directory));) {
        char path[YZ_CACHE_PATH_SIZE];
        struct stat status;

        if (strlen(item->d_name) != YZ_CACHE_NAME_LENGTH ||
            strspn(item->d_name, "0123456789abcdef") != YZ_CACHE_NAME_LENGTH)
            continue;
        memcpy(stpcpy(path, YZ_CACHE_DIRECTORY "/"), item->d_name, YZ_CACHE_NAME_LENGTH + 1);
        if (lstat(path, &status) == 0 && S_ISREG(status.st_mode)) {
            Entry *entry = record_file(path, &status);

            yz_buffer_append(&found, &entry, sizeof(entry));
        }
    }
    closedir(directory);

    Entry **entries = (Entry **)found.data;
    size_t entry_count = found.size / sizeof(Entry *);
    if (entry_count > 0)
        qsort(entries, entry_count, sizeof(Entry *), compare_modification_times);
    for (size_t i = 0; i < entry_count; i++)
        move_to_end(entries[i], &probation);
    yz_buffer_free(&found);
}

void yz_disk_cache_set_limit(int64_t max_bytes)
{
    assert(max_bytes >= 0);

    limit_bytes = max_bytes;
    shrink_cache(limit_bytes);
}

bool yz_disk_cache_read(const YzStore *store, const YzObjectRange *range, char *buffer)
{
    char path[YZ_CACHE_PATH_SIZE];
    bool is_present = false;

    yz_cache_file_make_path(&store->location, range->key, path);
    if (!find_entry(path))
        return false;
    yz_cache_file_open(&file, path, range->object_size, false);

    bool is_cached = yz_cache_file_get_run_length(&file, range->offset, range->length,
                                                  &is_present) == range->length &&
                     is_present &&
                     (!buffer || yz_cache_file_read(&file, range->offset, range->length, buffer));
    yz_cache_file_close(&file);
    return is_cached;
}

static void report_failure(const char *path)
{
    if (yz_counters[YZ_STAT_CACHE_ERRORS]++ == 0)
        (void)fprintf(stderr,
                      "yproxy: could not write \"%s\": %m; further failures of the cache are "
                      "counted in yezzey.stat_io\n",
                      path);
}

void yz_disk_cache_write(const YzStore *store, const YzObjectRange *range, const char *data,
                         bool is_protected)
{
    char path[YZ_CACHE_PATH_SIZE];
    struct stat status;

    if (limit_bytes == 0)
        return;
    yz_cache_file_make_path(&store->location, range->key, path);

    int64_t capacity = get_capacity();
    int64_t required_bytes = range->length + FILE_OVERHEAD_BYTES;
    shrink_cache(required_bytes > capacity ? capacity : capacity - required_bytes);
    if (required_bytes > capacity)
        return;

    yz_cache_file_open(&file, path, range->object_size, true);
    if (file.descriptor < 0 && errno == ENOENT && mkdir(YZ_CACHE_DIRECTORY, S_IRWXU) == 0)
        yz_cache_file_open(&file, path, range->object_size, true);
    if (is_protected)
        file.header.state = YZ_CACHE_REREAD;
    if (file.descriptor >= 0 && yz_cache_file_write(&file, range->offset, range->length, data) &&
        fstat(file.descriptor, &status) == 0) {
        record_file(path, &status);
    } else {
        report_failure(path);
        remove_file(path);
    }
    yz_cache_file_close(&file);
}

void yz_disk_cache_remove(const YzStore *store, const char *key)
{
    char path[YZ_CACHE_PATH_SIZE];

    yz_cache_file_make_path(&store->location, key, path);

    Entry *entry = find_entry(path);
    if (entry)
        discard_entry(entry);
}

void yz_disk_cache_clear(void)
{
    while (!TAILQ_EMPTY(&probation.entries))
        discard_entry(TAILQ_FIRST(&probation.entries));
    while (!TAILQ_EMPTY(&protected.entries))
        discard_entry(TAILQ_FIRST(&protected.entries));
}
