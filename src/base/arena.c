/*
 * An arena is a list of blocks. Allocations are cut from the current block; one that does not fit
 * advances to the next block that is large enough, appending a block if there is none. A reset
 * frees the blocks that are not to be retained, and restarts at the first block.
 */
#include "postgres.h"

#include "base/arena.h"
#include "utils/memutils.h"

static constexpr Size SMALL_BLOCK_BYTES = (Size)16 * 1024;
static constexpr Size STANDARD_BLOCK_BYTES = (Size)512 * 1024;
static constexpr Size MAX_COALESCED_BYTES = (Size)16 * 1024 * 1024;

typedef struct YzArenaBlock {
    struct YzArenaBlock *next;
    Size size;
    char data[FLEXIBLE_ARRAY_MEMBER];
} YzArenaBlock;

static_assert(offsetof(YzArenaBlock, data) % MAXIMUM_ALIGNOF == 0);

static void *allocate_from_arena(void *arena, size_t size)
{
    return yz_arena_alloc(arena, size);
}

YzArena *yz_arena_create(void)
{
    YzArena *arena = palloc0(sizeof(YzArena));

    arena->block_context = CurrentMemoryContext;
    arena->context =
        AllocSetContextCreate(CurrentMemoryContext, "yezzey batch", ALLOCSET_START_SMALL_SIZES);
    arena->allocator = (YzAllocator){.allocate = allocate_from_arena, .context = arena};
    return arena;
}

YzArena *yz_arena_create_coalescing(void)
{
    YzArena *arena = yz_arena_create();

    arena->should_coalesce = true;
    return arena;
}

YzAllocator *yz_arena_get_allocator(YzArena *arena)
{
    return &arena->allocator;
}

static YzArenaBlock *create_block(const YzArena *arena, Size size)
{
    YzArenaBlock *block = MemoryContextAllocHuge(arena->block_context, sizeof(YzArenaBlock) + size);

    block->next = nullptr;
    block->size = size;
    return block;
}

/* Frees the blocks of more than `max_size` bytes in the list that starts at `*link`. */
static void free_blocks(YzArenaBlock **link, Size max_size)
{
    while (*link != nullptr) {
        YzArenaBlock *block = *link;

        if (block->size <= max_size) {
            link = &block->next;
        } else {
            *link = block->next;
            pfree(block);
        }
    }
}

/* Leaves at most one block, enlarged if `used_bytes` did not fit in it. */
static void coalesce_blocks(YzArena *arena, Size used_bytes)
{
    YzArenaBlock *first = arena->first_block;

    if (first == nullptr)
        return;
    free_blocks(&first->next, 0);
    if (first->size < Min(used_bytes, MAX_COALESCED_BYTES) || first->size > MAX_COALESCED_BYTES) {
        Size size = Min(used_bytes + used_bytes / 2, MAX_COALESCED_BYTES);

        free_blocks(&arena->first_block, 0);
        arena->first_block = create_block(arena, size);
    }
}

static void discard_allocations(YzArena *arena)
{
    arena->used_bytes = 0;
    arena->user_data = nullptr;
    arena->current_block = nullptr;
    arena->next_byte = arena->end_byte = nullptr;
    MemoryContextReset(arena->context);
}

void yz_arena_reset(YzArena *arena)
{
    Size used_bytes = arena->used_bytes;

    discard_allocations(arena);
    if (arena->should_coalesce)
        coalesce_blocks(arena, used_bytes);
    else
        free_blocks(&arena->first_block, STANDARD_BLOCK_BYTES);
}

void yz_arena_release(YzArena *arena)
{
    discard_allocations(arena);
    free_blocks(&arena->first_block, 0);
}

/* Makes a block of at least `size` bytes the current one. */
static void advance_block(YzArena *arena, Size size)
{
    YzArenaBlock **link =
        arena->current_block != nullptr ? &arena->current_block->next : &arena->first_block;

    while (*link != nullptr && (*link)->size < size)
        link = &(*link)->next;
    if (*link == nullptr) {
        bool is_small = arena->first_block == nullptr || arena->should_coalesce;

        *link = create_block(arena, Max(size, is_small ? SMALL_BLOCK_BYTES : STANDARD_BLOCK_BYTES));
    }
    arena->current_block = *link;
    arena->next_byte = arena->current_block->data;
    arena->end_byte = arena->next_byte + arena->current_block->size;
}

void *yz_arena_alloc(YzArena *arena, Size size)
{
    Assert(AllocHugeSizeIsValid(size));

    size = MAXALIGN(Max(size, 1));
    if (arena->next_byte == nullptr || size > (Size)(arena->end_byte - arena->next_byte))
        advance_block(arena, size);

    char *memory = arena->next_byte;

    arena->next_byte += size;
    arena->used_bytes += size;
    return memory;
}

void *yz_arena_alloc_zeroed(YzArena *arena, Size size)
{
    return memset(yz_arena_alloc(arena, size), 0, size);
}
