/* Memory contexts that last for one step of a loop or one call. */
#ifndef YZ_BASE_TEMP_CONTEXT_H
#define YZ_BASE_TEMP_CONTEXT_H

#include "postgres.h"

#include "utils/memutils.h"

/* Switches to a new child of the current memory context, and returns the previous context. */
[[nodiscard]] static inline MemoryContext yz_push_temp_context(void)
{
    return MemoryContextSwitchTo(
        AllocSetContextCreate(CurrentMemoryContext, "yezzey temporary", ALLOCSET_DEFAULT_SIZES));
}

/*
 * Deletes the current context, and switches to `old_context`, the result of yz_push_temp_context.
 */
static inline void yz_pop_temp_context(MemoryContext old_context)
{
    Assert(CurrentMemoryContext != old_context);
    MemoryContextDelete(MemoryContextSwitchTo(old_context));
}

#endif
