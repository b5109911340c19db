/* Paths for aggregates, grouping sets, DISTINCT and windows in batch mode. */
#ifndef YZ_PLANNER_PATHS_UPPER_H
#define YZ_PLANNER_PATHS_UPPER_H

#include "postgres.h"

#include "nodes/pathnodes.h"

/* As a Sort's row estimate, marks it as needed only if its parent does not run in batches. */
constexpr double YZ_FALLBACK_SORT_ROWS = -1.0;

/*
 * Adds batch-cost paths from `input` to `output`, if `stage` is grouping, DISTINCT or window. The
 * parameters are those of create_upper_paths_hook.
 */
void yz_add_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
                        RelOptInfo *output, void *extra);

#endif
