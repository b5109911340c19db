/*
 * The cache is skewed-associative: a page can be in one slot of each of WAY_COUNT ways, chosen by a
 * separate hash of the object's key plus the page number. Consecutive pages thus have consecutive
 * slots.
 *
 * Each slot is a seqlock, so no process waits for another:
 * - A writer makes the version odd by compare-and-swap, or skips the page if that fails. It fills
 *   the page, sets the tag, and makes the version even again.
 * - A reader reads the version, compares the tag, copies the bytes, and reads the version again. An
 *   odd or changed version is a miss.
 *
 * Tags include a generation, so incrementing `clear_count` invalidates every page.
 */
#include "smgr/remote/page_cache.h"

#include <sys/mman.h>

#include "access/xact.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/shmem.h"
#include "proxy_client/disk_cache_reader.h"
#include "proxy_client/settings.h"

static constexpr int WAY_COUNT = 4;
static constexpr int SHARED_BUFFERS_DIVISOR = 4;

/* Only a page unused for this long is evicted, so a large scan does not flush the cache. */
static constexpr int MIN_IDLE_SECONDS = 60;

typedef struct PageTag {
    XXH128_hash_t key_hash;
    int64 page_number;
    int64 generation;
} PageTag;

static_assert(sizeof(PageTag) == sizeof(XXH128_hash_t) + 2 * sizeof(int64),
              "tags are compared with memcmp, so must have no padding");

typedef struct Slot {
    pg_atomic_uint32 version;
    uint32 last_access; /* in seconds; updated without synchronization */
    PageTag tag;
} Slot;

typedef struct PageCache {
    pg_atomic_uint32 clear_count;
    Slot slots[FLEXIBLE_ARRAY_MEMBER];
} PageCache;

static int memory_cache_size_kb = -1;
static PageCache *cache;
static char *pages;

/* A page of an object, and the index of its slot within each way. */
typedef struct PageCursor {
    PageTag tag;
    uint64 slots_per_way;
    uint64 slot_indexes[WAY_COUNT];
    uint32 now_seconds;
} PageCursor;

static uint64 get_slot_count(void)
{
    int64 bytes = memory_cache_size_kb < 0 ? (int64)NBuffers * BLCKSZ / SHARED_BUFFERS_DIVISOR
                                           : memory_cache_size_kb * INT64CONST(1024);

    return bytes / YZ_CACHED_PAGE_BYTES;
}

static Size get_shared_size(void)
{
    return offsetof(PageCache, slots) + get_slot_count() * sizeof(Slot);
}

static void initialize_shared(void)
{
    pg_atomic_init_u32(&cache->clear_count, 0);
    for (uint64 i = 0; i < get_slot_count(); i++)
        pg_atomic_init_u32(&cache->slots[i].version, 0);

    /* Unlike our other shared memory, this is not written here, so it is allocated only on use. */
    if (!pages && get_slot_count() > 0)
        pages = mmap(nullptr, get_slot_count() * YZ_CACHED_PAGE_BYTES, PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        ereport(FATAL, errcode(ERRCODE_OUT_OF_MEMORY),
                errmsg("could not map %llu bytes of shared memory for the page cache: %m",
                       (unsigned long long)get_slot_count() * YZ_CACHED_PAGE_BYTES),
                errhint("Lower yezzey.memory_cache_size."));
}

void yz_page_cache_init(void)
{
    DefineCustomIntVariable("yezzey.memory_cache_size",
                            "The shared memory for decrypted data that is read repeatedly.",
                            "-1 means a quarter of shared_buffers.", &memory_cache_size_kb, -1, -1,
                            PG_INT32_MAX, PGC_POSTMASTER, GUC_UNIT_KB, nullptr, nullptr, nullptr);
    yz_shmem_request("yezzey memory cache", get_shared_size, (void **)&cache, initialize_shared);
}

void yz_page_cache_clear(void)
{
    pg_atomic_fetch_add_u32(&cache->clear_count, 1);
}

/* Positions `cursor` on the page of `key` that has `offset`. Returns false if the cache is off. */
static bool open_cursor(PageCursor *cursor, const char *key, int64 offset)
{
    uint64 max_slot_count = (uint64)yz_cache_size_kb * 1024 / YZ_CACHED_PAGE_BYTES;

    cursor->slots_per_way = Min(get_slot_count(), max_slot_count) / WAY_COUNT;
    if (cursor->slots_per_way == 0)
        return false;

    /* A change of yezzey.cache_size moves every page's slots, so it starts a new generation too. */
    cursor->tag =
        (PageTag){XXH3_128bits(key, strlen(key)), offset / YZ_CACHED_PAGE_BYTES,
                  (int64)(cursor->slots_per_way << 32 | pg_atomic_read_u32(&cache->clear_count))};
    for (int way = 0; way < WAY_COUNT; way++) {
        uint64 first_index =
            XXH3_64bits_withSeed(&cursor->tag.key_hash, sizeof(XXH128_hash_t), way);

        cursor->slot_indexes[way] =
            (first_index % cursor->slots_per_way + cursor->tag.page_number) % cursor->slots_per_way;
    }
    cursor->now_seconds = (uint32)(GetCurrentStatementStartTimestamp() / USECS_PER_SEC);
    return true;
}

static void advance_cursor(PageCursor *cursor)
{
    cursor->tag.page_number++;
    for (int way = 0; way < WAY_COUNT; way++) {
        if (++cursor->slot_indexes[way] == cursor->slots_per_way)
            cursor->slot_indexes[way] = 0;
    }
}

static Slot *get_slot(const PageCursor *cursor, int way)
{
    Assert(way < WAY_COUNT && cursor->slot_indexes[way] < cursor->slots_per_way);
    return &cache->slots[way * cursor->slots_per_way + cursor->slot_indexes[way]];
}

static char *get_page_data(const Slot *slot)
{
    return pages + (slot - cache->slots) * YZ_CACHED_PAGE_BYTES;
}

/*
 * Copies `size` bytes at `page_offset` of the cursor's page to `target`, unless that is nullptr.
 * Returns false on a miss.
 */
static bool copy_from_page(const PageCursor *cursor, int64 page_offset, int64 size, char *target)
{
    Assert(page_offset >= 0 && page_offset + size <= YZ_CACHED_PAGE_BYTES);
    for (int way = 0; way < WAY_COUNT; way++) {
        Slot *slot = get_slot(cursor, way);
        uint32 version = pg_atomic_read_u32(&slot->version);

        pg_read_barrier();
        if (version % 2 != 0 || memcmp(&slot->tag, &cursor->tag, sizeof(PageTag)) != 0)
            continue;
        if (target)
            memcpy(target, get_page_data(slot) + page_offset, size);
        pg_read_barrier();
        if (slot->last_access < cursor->now_seconds)
            slot->last_access = cursor->now_seconds;
        return pg_atomic_read_u32(&slot->version) == version;
    }
    return false;
}

/* If `buffer` is nullptr, only checks that the range is cached. */
static bool copy_range(const char *key, int64 offset, int64 length, char *buffer)
{
    PageCursor cursor;

    if (!open_cursor(&cursor, key, offset))
        return false;
    for (int64 copied_bytes = 0, size; copied_bytes < length;
         copied_bytes += size, advance_cursor(&cursor)) {
        int64 page_offset = (offset + copied_bytes) % YZ_CACHED_PAGE_BYTES;

        size = Min(YZ_CACHED_PAGE_BYTES - page_offset, length - copied_bytes);
        if (!copy_from_page(&cursor, page_offset, size, buffer ? buffer + copied_bytes : nullptr))
            return false;
    }
    return true;
}

bool yz_page_cache_contains(const char *key, int64 offset, int64 length)
{
    return copy_range(key, offset, length, nullptr);
}

bool yz_page_cache_read(const char *key, int64 offset, int64 length, char *buffer)
{
    if (!copy_range(key, offset, length, buffer))
        return false;
    yz_cache_reader_add_usage(1, length, 0);
    return true;
}

/*
 * Returns the least recently used idle slot for the cursor's page, or nullptr if there is none or
 * the page is cached. The reads are unsynchronized: a race can only cause a suboptimal choice.
 */
static Slot *choose_slot(const PageCursor *cursor)
{
    int64 oldest_access = (int64)cursor->now_seconds - MIN_IDLE_SECONDS;
    Slot *chosen = nullptr;

    for (int way = 0; way < WAY_COUNT; way++) {
        Slot *slot = get_slot(cursor, way);
        int64 last_access = slot->tag.generation == cursor->tag.generation ? slot->last_access : 0;

        if (memcmp(&slot->tag, &cursor->tag, sizeof(PageTag)) == 0)
            return nullptr;
        if (last_access < oldest_access) {
            oldest_access = last_access;
            chosen = slot;
        }
    }
    return chosen;
}

void yz_page_cache_insert(const char *key, int64 offset, int64 length, YzPageFillCallback fill_page,
                          void *argument)
{
    PageCursor cursor;

    if (!open_cursor(&cursor, key, offset))
        return;
    for (; cursor.tag.page_number * YZ_CACHED_PAGE_BYTES < offset + length;
         advance_cursor(&cursor)) {
        Slot *slot = choose_slot(&cursor);
        uint32 version = slot ? pg_atomic_read_u32(&slot->version) : 1;

        if (version % 2 != 0 ||
            !pg_atomic_compare_exchange_u32(&slot->version, &version, version + 1))
            continue;

        bool is_filled =
            fill_page(argument, cursor.tag.page_number * YZ_CACHED_PAGE_BYTES, get_page_data(slot));
        slot->tag = is_filled ? cursor.tag : (PageTag){};
        slot->last_access = cursor.now_seconds;
        pg_atomic_fetch_add_u32(&slot->version, 1);
    }
}
