/* Scan paths for append-optimized tables. */
#ifndef YZ_PLANNER_PATHS_SCAN_H
#define YZ_PLANNER_PATHS_SCAN_H

#include "postgres.h"

#include "nodes/extensible.h"

/* Identifies the CustomPath of a scan of an append-optimized table. */
extern const CustomPathMethods yz_scan_path_methods;

/* Returns the factor by which a partial path with `worker_count` workers divides its rows. */
double yz_get_parallel_divisor(int worker_count);

/* Makes scans of the append-optimized `rel` return only the columns that the query needs. */
void yz_require_exact_target_list(RelOptInfo *rel);

/*
 * Replaces the sequential scan paths of the append-optimized `rel`, whose range table entry is
 * `entry`, with batch scan paths, and adjusts the cost of its other paths.
 */
void yz_add_scan_paths(PlannerInfo *root, RelOptInfo *rel, const RangeTblEntry *entry);

#endif
