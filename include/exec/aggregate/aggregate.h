/* One aggregate function's states for all groups, updated a batch at a time. */
#ifndef YZ_EXEC_AGGREGATE_AGGREGATE_H
#define YZ_EXEC_AGGREGATE_AGGREGATE_H

#include "postgres.h"

#include "am/read/reader.h"
#include "exec/expr/expr.h"
#include "exec/runtime/hash_table.h"

typedef struct YzAggregate YzAggregate;

/* Returns whether `aggref` can run in batches. */
bool yz_aggregate_is_supported(const Aggref *aggref);

/* Returns whether `aggref` has a kernel. Others call their transition function for each row. */
bool yz_aggregate_has_kernel(const Aggref *aggref);

typedef struct YzAggregateCall {
    const Aggref *aggref; /* only the types of its arguments are used */
    List *arguments;      /* expressions over the input batches */
    Expr *filter;         /* the FILTER clause, or nullptr */
    bool has_one_group;
    bool is_state_shared; /* a different aggregate also reads the partial state */
} YzAggregateCall;

/*
 * Creates the aggregate for the supported `call` in the current memory context. Arguments are
 * evaluated in `expr_context`. States are allocated in `state_context`, which the caller resets.
 */
YzAggregate *yz_aggregate_create(const YzAggregateCall *call, ExprContext *expr_context,
                                 ExprContext *state_context);

/*
 * Creates an aggregate that returns the first value of `column` in each group. `expr_context` and
 * `state_context` are as for yz_aggregate_create.
 */
YzAggregate *yz_aggregate_create_first_value(Expr *column, ExprContext *expr_context,
                                             ExprContext *state_context);

/* Discards all states of `aggregate`. Call after resetting its state context. */
void yz_aggregate_reset(YzAggregate *aggregate);

/* Ensures that `aggregate` has a state for each of `group_count` groups. */
void yz_aggregate_reserve(YzAggregate *aggregate, uint32 group_count);

/* Limits the hash table of a DISTINCT `aggregate` to `limit_bytes`, beyond which it spills. */
void yz_aggregate_set_memory_limit(YzAggregate *aggregate, Size limit_bytes);

/* Aggregates the rows of `batch` into the states of their `groups`, which must be reserved. */
void yz_aggregate_update(YzAggregate *aggregate, YzBatch *batch, YzGroupIds *groups);

/*
 * Aggregates all rows of `block` into group 0 from its statistics, or returns false if they do not
 * suffice. If `is_dry_run`, changes no state. `attributes` holds the table's attribute number, or
 * 0, for each input column.
 */
bool yz_aggregate_update_from_stats(YzAggregate *aggregate, YzArena *arena, const YzBlock *block,
                                    const AttrNumber *attributes, bool is_dry_run);

/* Processes the spilled input of a DISTINCT `aggregate`. Call once after the last update. */
void yz_aggregate_finish(YzAggregate *aggregate);

/*
 * Returns a vector in `arena` with the results of `group_count` groups from `first_group` on, or
 * their transition states if `aggregate` is partial. Call at most once for each group.
 */
const YzVector *yz_aggregate_get_results(YzAggregate *aggregate, YzArena *arena, uint32 first_group,
                                         uint32 group_count);

#endif
