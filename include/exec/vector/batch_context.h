/* Evaluation state shared by all batches and vectors of one arena, until the arena is reset. */
#ifndef YZ_EXEC_VECTOR_BATCH_CONTEXT_H
#define YZ_EXEC_VECTOR_BATCH_CONTEXT_H

#include "postgres.h"

#include "base/arena.h"

typedef struct YzBatchContext {
    /* The latest perfect hash. The next one reuses its bucket sizes if it has the same buckets. */
    const struct YzPerfectHash *last_perfect_hash;

    /* See yz_expr_try_evaluate_mask. */
    bool is_speculative;
    bool has_speculation_failed;
} YzBatchContext;

/* Returns the context of `arena`, which starts zeroed after each reset. */
static inline YzBatchContext *yz_get_batch_context(YzArena *arena)
{
    if (arena->user_data == nullptr)
        arena->user_data = YZ_ZEROS(arena, YzBatchContext, 1);
    return arena->user_data;
}

#endif
