/* Tests for the aggregates, windows and joins that batch nodes support. */
#ifndef YZ_PLANNER_SUPPORTED_H
#define YZ_PLANNER_SUPPORTED_H

#include "postgres.h"

#include "nodes/primnodes.h"

/* Returns an Aggref with the aggregate, arguments and filter of the window aggregate `function`. */
Aggref *yz_make_window_aggref(const WindowFunc *function);

/*
 * Returns whether every Aggref and WindowFunc in `expression` can run in batches, and it has no
 * GROUPING().
 */
bool yz_aggregates_are_supported(Node *expression);

/* Returns whether every Aggref in `expression`, which may use GROUPING(), can run in batches. */
bool yz_grouping_sets_are_supported(Node *expression);

/* Returns whether, without ORDER BY, `frame_options` make each row's frame its whole partition. */
bool yz_window_spans_partition(int frame_options);

/* Returns whether the batch hash join supports `type`. */
bool yz_join_type_is_supported(JoinType type);

/* Returns whether the batch hash join supports the hashable operator `opno`. */
bool yz_join_operator_is_supported(Oid opno);

#endif
