/*
 * A bump allocator for memory that is freed all at once, typically after each batch of rows.
 *
 * The arrays of a batch are too large for a memory context's free lists, and taking them from
 * malloc for each batch costs a page fault per 4 kB. An arena retains its blocks across resets.
 */
#ifndef YZ_BASE_ARENA_H
#define YZ_BASE_ARENA_H

#include "postgres.h"

#include "format/block.h"

typedef struct YzArena {
    MemoryContext context; /* for palloc by the arena's users; reset with the arena */
    Size used_bytes;       /* allocated since the last reset, excluding `context` */
    void *user_data;       /* state that the owner allocates in the arena; a reset clears it */

    /* Private to arena.c. */
    char *next_byte; /* the free part of current_block */
    char *end_byte;
    struct YzArenaBlock *first_block;
    struct YzArenaBlock *current_block;
    MemoryContext block_context;
    bool should_coalesce;
    YzAllocator allocator;
} YzArena;

/*
 * Creates an arena that is freed with the current memory context. A reset retains its blocks,
 * except those made for a single allocation of more than 512 kB.
 */
YzArena *yz_arena_create(void);

/*
 * Creates an arena that is freed with the current memory context. A reset retains one block, which
 * grows to fit all the allocations between two resets, up to 16 MB. Use it where large allocations
 * recur.
 */
YzArena *yz_arena_create_coalescing(void);

/* Invalidates every allocation from `arena` and from `arena->context`. */
void yz_arena_reset(YzArena *arena);

/* Resets `arena` and frees all of its blocks. It remains usable. */
void yz_arena_release(YzArena *arena);

/* Returns `size` uninitialized, MAXALIGNed bytes, which are valid until `arena` is reset. */
[[nodiscard]] void *yz_arena_alloc(YzArena *arena, Size size);

/* Returns `size` zeroed, MAXALIGNed bytes, which are valid until `arena` is reset. */
[[nodiscard]] void *yz_arena_alloc_zeroed(YzArena *arena, Size size);

/* Returns an allocator that takes its memory from `arena`, and is valid as long as `arena`. */
YzAllocator *yz_arena_get_allocator(YzArena *arena);

/* Allocate `count` elements of `type` from `arena`, uninitialized or zeroed. */
#define YZ_ARRAY(arena, type, count) ((type *)yz_arena_alloc(arena, sizeof(type) * (count)))
#define YZ_ZEROS(arena, type, count) ((type *)yz_arena_alloc_zeroed(arena, sizeof(type) * (count)))

#endif
