/*
 * Decoded blocks in a ring buffer in shared memory, with a set-associative index.
 *
 * A position counts all bytes ever written to the ring, so an entry is intact while its position is
 * within one ring size of `next_position`. New entries overwrite the oldest, and index slots need
 * no clearing. One LWLock protects everything: readers hold it shared while they copy values out,
 * and writers hold it exclusively.
 *
 * The cache is disabled while YProxy's disk cache is, and is emptied with it.
 */
#include "am/stripe/shared_block_cache.h"

#include "common/hashfn.h"
#include "common/pg_prng.h"
#include "storage/lwlock.h"

#include "am/base/settings.h"
#include "base/shmem.h"
#include "proxy_client/client.h"

static constexpr int BYTES_PER_SLOT = 1024;
static constexpr int SLOTS_PER_KEY = 4;

/* An entry takes at most 1 / MAX_ENTRY_FRACTION of the ring. */
static constexpr int MAX_ENTRY_FRACTION = 16;

/* A full cache admits one in this many misses, so that a large table does not thrash it. */
static constexpr int MISSES_PER_ADMISSION = 8;

/* The vector's arrays follow the entry in the ring. */
typedef struct RingEntry {
    YzBlockKey key;
    YzVector vector;
} RingEntry;

/* The ring follows `slots`, each of which holds an entry's position. */
typedef struct SharedCache {
    LWLock lock;
    uint64 next_position;
    uint64 first_position; /* of the entries added since the cache was last emptied */
    uint64 slots[FLEXIBLE_ARRAY_MEMBER];
} SharedCache;

static SharedCache *cache;

static uint64 get_ring_size(void)
{
    return (uint64)yz_lookup_cache_kb * 1024;
}

static uint64 get_slot_count(void)
{
    return get_ring_size() / BYTES_PER_SLOT + SLOTS_PER_KEY;
}

static Size get_shared_memory_size(void)
{
    return offsetof(SharedCache, slots) + get_slot_count() * sizeof(uint64) + get_ring_size();
}

static void initialize_cache(void)
{
    yz_shmem_init_lwlock(&cache->lock, "YezzeyLookupCache");

    /* Position 0 marks an empty slot. */
    cache->first_position = cache->next_position = MAXIMUM_ALIGNOF;
}

void yz_shared_blocks_clear(void)
{
    LWLockAcquire(&cache->lock, LW_EXCLUSIVE);
    cache->first_position = cache->next_position;
    LWLockRelease(&cache->lock);
}

void yz_shared_blocks_init(void)
{
    yz_shmem_request("yezzey lookup cache", get_shared_memory_size, (void **)&cache,
                     initialize_cache);
}

static void *allocate_and_track(void *argument, size_t size)
{
    YzTrackingAllocator *tracker = argument;
    char *allocation = MemoryContextAllocHuge(tracker->context, size);

    if (tracker->allocation_count < YZ_MAX_VECTOR_ARRAYS) {
        tracker->allocations[tracker->allocation_count] = allocation;
        tracker->sizes[tracker->allocation_count] = size;
    }
    tracker->allocation_count++;
    return allocation;
}

void yz_tracking_allocator_init(YzTrackingAllocator *tracker, MemoryContext context)
{
    *tracker = (YzTrackingAllocator){{allocate_and_track, tracker}, context};
}

static bool is_enabled(void)
{
    return yz_lookup_cache_kb > 0 && yz_proxy_cache_is_enabled();
}

static RingEntry *get_entry(uint64 position)
{
    return (RingEntry *)((char *)(cache->slots + get_slot_count()) + position % get_ring_size());
}

static uint64 *get_first_slot(YzBlockKey key)
{
    uint32 hash = hash_combine(murmurhash32((uint32)key.stripe + key.block), key.column);

    return cache->slots + murmurhash32(hash) % (get_slot_count() - SLOTS_PER_KEY);
}

bool yz_shared_blocks_lock(void)
{
    if (is_enabled())
        LWLockAcquire(&cache->lock, LW_SHARED);
    return is_enabled();
}

void yz_shared_blocks_unlock(void)
{
    LWLockRelease(&cache->lock);
}

const YzVector *yz_shared_blocks_find(YzBlockKey key)
{
    Assert(LWLockHeldByMe(&cache->lock));

    const uint64 *slots = get_first_slot(key);

    for (int i = 0; i < SLOTS_PER_KEY; i++) {
        if (slots[i] >= cache->first_position &&
            slots[i] + get_ring_size() >= cache->next_position &&
            memcmp(&get_entry(slots[i])->key, &key, sizeof(key)) == 0)
            return &get_entry(slots[i])->vector;
    }
    return nullptr;
}

bool yz_shared_blocks_should_admit(void)
{
    /* Read without the lock: a stale value only affects the admission rate. */
    return is_enabled() && (cache->next_position - cache->first_position < get_ring_size() ||
                            pg_prng_uint32(&pg_global_prng_state) % MISSES_PER_ADMISSION == 0);
}

/* If `array` points into `allocation`, returns the same offset in `copy`; otherwise `array`. */
static const void *relocate_pointer(const void *array, const char *allocation, size_t size,
                                    const char *copy)
{
    uintptr_t offset = (uintptr_t)array - (uintptr_t)allocation;

    return offset < size ? copy + offset : array;
}

static void copy_vector(const YzVector *vector, const YzTrackingAllocator *tracker,
                        RingEntry *entry)
{
    Assert(tracker->allocation_count <= YZ_MAX_VECTOR_ARRAYS);

    YzVector *copy = &entry->vector;
    char *destination = (char *)(entry + 1);

    *copy = *vector;
    for (int i = 0; i < tracker->allocation_count; i++) {
        const char *allocation = tracker->allocations[i];
        size_t size = tracker->sizes[i];

        memcpy(destination, allocation, size);
        copy->nulls = relocate_pointer(copy->nulls, allocation, size, destination);
        copy->codes = relocate_pointer(copy->codes, allocation, size, destination);
        copy->dictionary = relocate_pointer(copy->dictionary, allocation, size, destination);
        copy->entries = relocate_pointer(copy->entries, allocation, size, destination);
        copy->entry_offsets = relocate_pointer(copy->entry_offsets, allocation, size, destination);
        destination += MAXALIGN(size);
    }
}

void yz_shared_blocks_add(YzBlockKey key, const YzVector *vector,
                          const YzTrackingAllocator *tracker)
{
    uint64 size = sizeof(RingEntry);

    if (tracker->allocation_count > YZ_MAX_VECTOR_ARRAYS)
        return;
    for (int i = 0; i < tracker->allocation_count; i++)
        size += MAXALIGN(tracker->sizes[i]);
    if (size > get_ring_size() / MAX_ENTRY_FRACTION)
        return;

    LWLockAcquire(&cache->lock, LW_EXCLUSIVE);
    if (yz_shared_blocks_find(key) == nullptr) {
        uint64 position = cache->next_position;
        uint64 *slots = get_first_slot(key);
        uint64 *oldest_slot = slots;

        if (position % get_ring_size() + size > get_ring_size())
            position += get_ring_size() - position % get_ring_size();
        for (int i = 1; i < SLOTS_PER_KEY; i++)
            oldest_slot = slots[i] < *oldest_slot ? &slots[i] : oldest_slot;
        *oldest_slot = position;
        cache->next_position = position + size;
        get_entry(position)->key = key;
        copy_vector(vector, tracker, get_entry(position));
    }
    LWLockRelease(&cache->lock);
}
