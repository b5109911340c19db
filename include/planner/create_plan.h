/* Constructors of batch plan nodes. */
#ifndef YZ_PLANNER_CREATE_PLAN_H
#define YZ_PLANNER_CREATE_PLAN_H

#include "postgres.h"

#include "nodes/plannodes.h"

/* Appends an entry for `expression` to `target_list`, and returns the list. */
[[nodiscard]] List *yz_append_target_entry(List *target_list, Expr *expression);

/* Returns a target list of OUTER_VAR references to the columns of `child`, in order. */
List *yz_make_passthrough_target_list(const Plan *child);

/*
 * Returns whether `plan` has the columns of its outer child in order. Constants count as matches.
 */
bool yz_is_passthrough_plan(const Plan *plan);

/* Returns a batch node that replaces `aggregate` over `input`, or nullptr if it is unsupported. */
CustomScan *yz_convert_aggregate(Agg *aggregate, Plan *input);

/* Returns a batch node that replaces `window` over `input`, or nullptr if it is unsupported. */
CustomScan *yz_convert_window(WindowAgg *window, Plan *input);

/*
 * Returns a batch node that replaces `join` and its Hash node, with `outer` as its outer child, or
 * nullptr if it is unsupported. `should_check_outer_first` is YZ_JOIN_OUTER_FIRST.
 */
CustomScan *yz_convert_join(HashJoin *join, Plan *outer, bool should_check_outer_first);

/*
 * Returns a batch node that replaces the Result or SubqueryScan `plan` over `input`, or nullptr if
 * its expressions are not batchable.
 */
CustomScan *yz_convert_projection(Plan *plan, Plan *input);

/*
 * Returns a node for below `sort` that removes rows which cannot reach the output of `limit`, or
 * nullptr if its bounds are not constants or external parameters.
 */
CustomScan *yz_make_topn_filter(const Limit *limit, const Sort *sort);

/*
 * Returns a node for below `sort` that removes rows which `parent`, a Unique or a WindowAgg, would
 * discard from each group, or nullptr if that is not possible.
 */
CustomScan *yz_make_group_topn_filter(const Plan *parent, const Sort *sort);

#endif
