#include "common/cache_file.h"

#include <assert.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/file_io.h"

constexpr int CACHE_VERSION = 1;
constexpr int64_t IMAGE_OFFSET = (int64_t)sizeof(YzCacheHeader);
constexpr int INITIAL_READ_EXTENTS = 64;
constexpr size_t EXTENT_BYTES = sizeof((YzCacheHeader){}.extents[0]);
#define HEADER_BYTES(extent_count)                                                                 \
    (offsetof(YzCacheHeader, extents) + (extent_count) * EXTENT_BYTES)

void yz_cache_file_make_path(const YzLocation *location, const char *key,
                             char path[YZ_CACHE_PATH_SIZE])
{
    uint64_t seed = XXH3_64bits(location->bucket, strlen(location->bucket));

    seed = XXH3_64bits_withSeed(location->prefix, strlen(location->prefix), seed);

    XXH128_hash_t hash = XXH3_128bits_withSeed(key, strlen(key), seed);
    char *name = stpcpy(path, YZ_CACHE_DIRECTORY "/");
    for (int shift = 0; shift < 64; shift += 4) {
        *name++ = "0123456789abcdef"[(hash.high64 >> shift) & 15];
        *name++ = "0123456789abcdef"[(hash.low64 >> shift) & 15];
    }
    *name = '\0';
}

static bool read_header(YzCacheFile *file, int64_t object_size)
{
    YzCacheHeader *header = &file->header;
    int64_t previous_end = -1;

    if (!yz_file_read(file->descriptor, header, HEADER_BYTES(INITIAL_READ_EXTENTS), 0) ||
        header->version != CACHE_VERSION || header->object_size != object_size ||
        header->extent_count > YZ_CACHE_MAX_EXTENTS)
        return false;
    if (header->extent_count > INITIAL_READ_EXTENTS &&
        !yz_file_read(file->descriptor, header->extents, header->extent_count * EXTENT_BYTES,
                      HEADER_BYTES(0)))
        return false;
    for (uint32_t i = 0; i < header->extent_count; i++) {
        auto extent = header->extents[i];

        if (extent.start <= previous_end || extent.end <= extent.start || extent.end > object_size)
            return false;
        previous_end = extent.end;
    }
    return true;
}

void yz_cache_file_open(YzCacheFile *file, const char *path, int64_t object_size,
                        bool should_create)
{
    file->descriptor = open(path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | (should_create ? O_CREAT : 0),
                            S_IRUSR | S_IWUSR);
    if (file->descriptor < 0 || !read_header(file, object_size)) {
        memset(&file->header, 0, HEADER_BYTES(0));
        file->header.version = CACHE_VERSION;
        file->header.object_size = object_size;
    }
}

void yz_cache_file_close(YzCacheFile *file)
{
    if (file->descriptor >= 0)
        close(file->descriptor);
    file->descriptor = -1;
}

/* Returns the index of the first extent of `header` that ends after `offset`. */
static uint32_t find_extent(const YzCacheHeader *header, int64_t offset)
{
    uint32_t index = 0;

    while (index < header->extent_count && header->extents[index].end <= offset)
        index++;
    return index;
}

int64_t yz_cache_file_get_run_length(const YzCacheFile *file, int64_t offset, int64_t length,
                                     bool *is_present)
{

    uint32_t index = find_extent(&file->header, offset);

    *is_present = false;
    if (index == file->header.extent_count)
        return length;

    auto extent = file->header.extents[index];
    *is_present = extent.start <= offset;
    return MIN(length, (*is_present ? extent.end : extent.start) - offset);
}

bool yz_cache_file_read(const YzCacheFile *file, int64_t offset, int64_t length, char *buffer)
{
    return yz_file_read(file->descriptor, buffer, (size_t)length, IMAGE_OFFSET + offset);
}

/* Moves the extents from `from_index` onward so that they begin at `to_index`. */
static void shift_extents(YzCacheHeader *header, uint32_t from_index, uint32_t to_index)
{
    assert(from_index <= header->extent_count);
    assert(header->extent_count - from_index + to_index <= YZ_CACHE_MAX_EXTENTS);

    memmove(&header->extents[to_index], &header->extents[from_index],
            (header->extent_count - from_index) * EXTENT_BYTES);
    header->extent_count += to_index - from_index;
}

static void remove_shortest_extent(YzCacheHeader *header)
{
    auto const extents = header->extents;
    uint32_t shortest_index = 0;

    for (uint32_t i = 1; i < header->extent_count; i++) {
        if (extents[i].end - extents[i].start <
            extents[shortest_index].end - extents[shortest_index].start)
            shortest_index = i;
    }
    shift_extents(header, shortest_index + 1, shortest_index);
}

/* Adds `added` to the extents of `header`, merging it with those that overlap or adjoin it. */
static void add_extent(YzCacheHeader *header, YzByteRange added)
{
    int64_t start = added.offset;
    int64_t end = added.offset + added.length;

    if (header->extent_count == YZ_CACHE_MAX_EXTENTS)
        remove_shortest_extent(header);

    uint32_t first_index = find_extent(header, start - 1);
    uint32_t next_index = first_index;
    for (; next_index < header->extent_count && header->extents[next_index].start <= end;
         next_index++) {
        start = MIN(start, header->extents[next_index].start);
        end = MAX(end, header->extents[next_index].end);
    }
    shift_extents(header, next_index, first_index + 1);
    header->extents[first_index].start = start;
    header->extents[first_index].end = end;
}

bool yz_cache_file_write(YzCacheFile *file, int64_t offset, int64_t length, const char *data)
{
    assert(offset >= 0 && length > 0 && length <= file->header.object_size - offset);

    YzCacheHeader *header = &file->header;
    struct timeval now;

    if (!yz_file_write(file->descriptor, data, (size_t)length, IMAGE_OFFSET + offset))
        return false;
    gettimeofday(&now, nullptr);
    header->filled_at = (int64_t)now.tv_sec * 1000000 + now.tv_usec;
    add_extent(header, (YzByteRange){offset, length});
    return yz_file_write(file->descriptor, header, HEADER_BYTES(header->extent_count), 0);
}

void yz_cache_file_set_state(YzCacheFile *file, YzCacheEntryState state)
{
    if (file->header.state == state)
        return;
    file->header.state = state;
    (void)yz_file_write(file->descriptor, &file->header.state, sizeof(file->header.state), 0);
}
