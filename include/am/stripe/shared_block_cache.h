/* The shared level of the block cache. Only block_cache.c uses it. */
#ifndef YZ_AM_STRIPE_SHARED_BLOCK_CACHE_H
#define YZ_AM_STRIPE_SHARED_BLOCK_CACHE_H

#include "postgres.h"

#include "format/block.h"

/* Stripe ids are random and their blocks are immutable, so entries need no invalidation. */
typedef struct YzBlockKey {
    int64 stripe;
    int32 block;
    int32 column;
} YzBlockKey;

static_assert(sizeof(YzBlockKey) == 16, "keys are compared with memcmp");

constexpr int YZ_MAX_VECTOR_ARRAYS = 8;

/* An allocator that records the arrays of one vector, so that they can be copied. */
typedef struct YzTrackingAllocator {
    YzAllocator allocator;
    MemoryContext context;
    int allocation_count;
    char *allocations[YZ_MAX_VECTOR_ARRAYS];
    size_t sizes[YZ_MAX_VECTOR_ARRAYS];
} YzTrackingAllocator;

/* Requests the shared memory. Call from _PG_init. */
void yz_shared_blocks_init(void);

/* Invalidates every entry. */
void yz_shared_blocks_clear(void);

/* Initializes `tracker` to allocate in `context`. It must not be moved afterwards. */
void yz_tracking_allocator_init(YzTrackingAllocator *tracker, MemoryContext context);

/* Returns true if the blocks of the current cache miss should be added. */
bool yz_shared_blocks_should_admit(void);

/* Copies `vector`, whose arrays came from `tracker`, into the cache, unless it is too large. */
void yz_shared_blocks_add(YzBlockKey key, const YzVector *vector,
                          const YzTrackingAllocator *tracker);

/* Locks the cache for reading. Returns false, without the lock, if the cache is disabled. */
[[nodiscard]] bool yz_shared_blocks_lock(void);

/* Returns the vector of `key`, or nullptr. It is valid while the caller holds the lock. */
const YzVector *yz_shared_blocks_find(YzBlockKey key);

/* Releases the lock that yz_shared_blocks_lock took. */
void yz_shared_blocks_unlock(void);

#endif
