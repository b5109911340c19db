/* Relies on AggCheckCallContext reading only the tag and curaggcontext of an AggState. */
#include "base/internals/aggregate_context.h"

Node *yz_make_aggregate_context(ExprContext *state_memory)
{
    AggState *context = makeNode(AggState);

    context->curaggcontext = state_memory;
    return (Node *)context;
}
