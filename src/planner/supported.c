/* Tests for the aggregates, windows and joins that batch nodes support. */
#include "postgres.h"

#include "base/compat.h"
#include "catalog/pg_aggregate.h"
#include "exec/aggregate/aggregate.h"
#include "exec/expr/comparison.h"
#include "nodes/nodeFuncs.h"
#include "planner/create_plan.h"
#include "planner/supported.h"
#include "utils/lsyscache.h"

Aggref *yz_make_window_aggref(const WindowFunc *function)
{
    Assert(function->winagg);

    Aggref *aggref = makeNode(Aggref);
    ListCell *cell;

    aggref->aggfnoid = function->winfnoid;
    aggref->aggtype = function->wintype;
    aggref->aggcollid = function->wincollid;
    aggref->inputcollid = function->inputcollid;
    aggref->aggfilter = function->aggfilter;
    aggref->aggstar = function->winstar;
    aggref->aggkind = AGGKIND_NORMAL;
    aggref->aggsplit = AGGSPLIT_SIMPLE;
    aggref->aggno = -1;
    aggref->aggtransno = -1;
    aggref->location = function->location;
    foreach (cell, function->args) {
        aggref->aggargtypes = lappend_oid(aggref->aggargtypes, exprType(lfirst(cell)));
        aggref->args = yz_append_target_entry(aggref->args, lfirst(cell));
    }
    return aggref;
}

static bool has_unsupported_aggregate(Node *node, void *allows_grouping_func)
{
    if (node == nullptr)
        return false;
    if (IsA(node, Aggref))
        return !yz_aggregate_is_supported((Aggref *)node);
    if (IsA(node, WindowFunc))
        return !((WindowFunc *)node)->winagg ||
               !yz_aggregate_is_supported(yz_make_window_aggref((WindowFunc *)node));
    return (IsA(node, GroupingFunc) && !*(bool *)allows_grouping_func) ||
           expression_tree_walker(node, has_unsupported_aggregate, allows_grouping_func);
}

bool yz_aggregates_are_supported(Node *expression)
{
    return !has_unsupported_aggregate(expression, &(bool){false});
}

bool yz_grouping_sets_are_supported(Node *expression)
{
    return !has_unsupported_aggregate(expression, &(bool){true});
}

bool yz_window_spans_partition(int frame_options)
{
    return (frame_options & FRAMEOPTION_START_UNBOUNDED_PRECEDING) != 0 &&
           (frame_options & FRAMEOPTION_EXCLUSION) == 0 &&
           ((frame_options & FRAMEOPTION_END_UNBOUNDED_FOLLOWING) != 0 ||
            ((frame_options & FRAMEOPTION_END_CURRENT_ROW) != 0 &&
             (frame_options & FRAMEOPTION_ROWS) == 0));
}

bool yz_join_type_is_supported(JoinType type)
{
    return type == JOIN_INNER || type == JOIN_LEFT || type == JOIN_RIGHT || type == JOIN_FULL ||
           type == JOIN_SEMI || type == JOIN_ANTI;
}

/* The keys of both sides are looked up in one table, so they need the same representation. */
bool yz_join_operator_is_supported(Oid opno)
{
    Oid left;
    Oid right;

    op_input_types(opno, &left, &right);
    return op_strict(opno) && OidIsValid(get_commutator(opno)) &&
           (left == right || yz_equality_is_int64(opno));
}
