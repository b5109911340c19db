/* Replaces the nodes of a finished plan with batch nodes. */
#ifndef YZ_PLANNER_PLAN_REWRITE_H
#define YZ_PLANNER_PLAN_REWRITE_H

#include "postgres.h"

#include "nodes/plannodes.h"

/*
 * Rewrites the plan and subplans of `statement` in place. `cursor_options` are the planner's, and
 * `can_sort_dml_input` is the result of yz_can_sort_dml_input for its query.
 */
void yz_rewrite_plan(PlannedStmt *statement, int cursor_options, bool can_sort_dml_input);

#endif
