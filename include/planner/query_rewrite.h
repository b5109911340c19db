/* Query transformations that precede planning. */
#ifndef YZ_PLANNER_QUERY_REWRITE_H
#define YZ_PLANNER_QUERY_REWRITE_H

#include "postgres.h"

#include "nodes/parsenodes.h"

/*
 * Converts SELECT DISTINCT over window aggregates to GROUP BY in `query` and its subqueries, where
 * the two are equivalent.
 */
void yz_rewrite_query(Query *query);

#endif
