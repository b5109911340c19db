/* Calling an aggregate's support functions without an Agg node. */
#ifndef YZ_BASE_INTERNALS_AGGREGATE_CONTEXT_H
#define YZ_BASE_INTERNALS_AGGREGATE_CONTEXT_H

#include "postgres.h"

#include "nodes/execnodes.h"

/*
 * Returns a value for fcinfo->context for which AggCheckCallContext succeeds, and gives the
 * per-tuple memory of `state_memory`. It supports no other function of nodeAgg.c, so it is only for
 * built-in aggregates other than ordered-set ones.
 */
Node *yz_make_aggregate_context(ExprContext *state_memory);

#endif
