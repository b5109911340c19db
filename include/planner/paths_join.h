/* The cost of paths in batch mode, and hash join paths. */
#ifndef YZ_PLANNER_PATHS_JOIN_H
#define YZ_PLANNER_PATHS_JOIN_H

#include "postgres.h"

#include "nodes/pathnodes.h"

/* The cost of an operator in row mode, divided by its cost in batch mode. */
constexpr double YZ_BATCH_SPEEDUP = 20.0;

/*
 * Returns the total cost of `path` if its parent consumes batches, or a negative value if it cannot
 * produce them.
 */
Cost yz_get_batch_cost(const Path *path);

/* Returns the unparameterized member of `paths` with the lowest batch cost, or nullptr. */
Path *yz_find_cheapest_batch_path(List *paths);

/*
 * Adds serial and partial hash join paths of `outer` and `inner` to `join`, at their batch cost.
 * The parameters are those of set_join_pathlist_hook.
 */
void yz_add_join_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer, RelOptInfo *inner,
                       JoinType type, JoinPathExtraData *extra);

#endif
