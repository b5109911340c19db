/* Sorts the input of UPDATE, DELETE and MERGE by ctid. */
#ifndef YZ_PLANNER_DML_SORT_H
#define YZ_PLANNER_DML_SORT_H

#include "postgres.h"

#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"

/* Returns whether `query`, not yet planned, can read all its input before it modifies any row. */
bool yz_can_sort_dml_input(const Query *query);

/*
 * If `plan` modifies many rows of an append-optimized table out of ctid order, inserts a Sort below
 * it, whose plan_node_id comes from incrementing `*last_node_id`.
 */
void yz_sort_dml_input(Plan *plan, List *range_table, int *last_node_id);

#endif
