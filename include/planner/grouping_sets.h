/* Partial batch aggregation below ROLLUP, CUBE and GROUPING SETS. */
#ifndef YZ_PLANNER_GROUPING_SETS_H
#define YZ_PLANNER_GROUPING_SETS_H

#include "postgres.h"

#include "nodes/plannodes.h"

/* Returns the placeholder for a partial aggregate below the grouping sets `sets`, or nullptr. */
Plan *yz_find_partial_agg_placeholder(const Agg *sets);

/*
 * Replaces `placeholder` with a partial aggregate over `input`, and makes `sets` combine its
 * states. Returns false, with the plan unchanged, if that aggregate is unsupported.
 */
bool yz_split_grouping_sets(Agg *sets, Plan *placeholder, Plan *input);

#endif
