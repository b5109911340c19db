/*
 * Converts the nodes of a finished plan to batch nodes. Each gets a scan tuple (custom_scan_tlist)
 * of child columns and aggregates, to which its target list and quals then refer.
 * exec/nodes/plan_fields.h describes custom_private.
 */
#include "postgres.h"

#include "base/compat.h"
#include "exec/nodes/node.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "planner/create_plan.h"
#include "planner/supported.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

/* An insertion into a group's top keys moves up to this many of them. */
static constexpr int MAX_GROUP_RANK = 1000;

static Var *make_child_var(int varno, const Plan *child, int attribute)
{
    Assert(attribute >= 1 && attribute <= list_length(child->targetlist));

    return makeVarFromTargetEntry(varno, list_nth(child->targetlist, attribute - 1));
}

static List *make_child_vars(int varno, const Plan *child)
{
    List *columns = NIL;

    for (int attribute = 1; attribute <= list_length(child->targetlist); attribute++)
        columns = lappend(columns, make_child_var(varno, child, attribute));
    return columns;
}

List *yz_append_target_entry(List *target_list, Expr *expression)
{
    return lappend(
        target_list,
        makeTargetEntry(expression, (AttrNumber)(list_length(target_list) + 1), nullptr, false));
}

static List *make_target_list(List *expressions)
{
    List *target_list = NIL;
    ListCell *cell;

    foreach (cell, expressions)
        target_list = yz_append_target_entry(target_list, lfirst(cell));
    return target_list;
}

List *yz_make_passthrough_target_list(const Plan *child)
{
    return make_target_list(make_child_vars(OUTER_VAR, child));
}

bool yz_is_passthrough_plan(const Plan *plan)
{
    Assert(outerPlan(plan) != nullptr);

    ListCell *cell;

    foreach (cell, plan->targetlist) {
        const TargetEntry *entry = lfirst(cell);

        if (!IsA(entry->expr, Const) && yz_expr_get_plain_column(entry->expr) != entry->resno - 1)
            return false;
    }
    return list_length(plan->targetlist) == list_length(outerPlan(plan)->targetlist);
}

static bool is_same_column(const Node *a, const Node *b)
{
    if (!IsA(a, Var) || !IsA(b, Var))
        return equal(a, b);

    /* A SubqueryScan refers to its child by its own range table index, not by OUTER_VAR. */
    return (((const Var *)a)->varno == INNER_VAR) == (((const Var *)b)->varno == INNER_VAR) &&
           ((const Var *)a)->varattno == ((const Var *)b)->varattno;
}

/*
 * Replaces Vars and aggregates by references to the scan tuple. `argument` points to the list of
 * its columns, to which new ones are appended.
 */
static Node *replace_with_scan_vars(Node *node, void *argument)
{
    List **columns = argument;
    int column_index = 0;

    if (node != nullptr && IsA(node, WindowFunc))
        node = (Node *)yz_make_window_aggref((WindowFunc *)node);
    if (node == nullptr || !(IsA(node, Var) || IsA(node, Aggref)))
        return expression_tree_mutator(node, replace_with_scan_vars, argument);
    while (column_index < list_length(*columns) &&
           !is_same_column(list_nth(*columns, column_index), node))
        column_index++;
    if (column_index == list_length(*columns))
        *columns = lappend(*columns, node);
    return (Node *)makeVar(INDEX_VAR, (AttrNumber)(column_index + 1), exprType(node),
                           exprTypmod(node), exprCollation(node), 0);
}

/* The node inherits the estimates, parameters and InitPlans of `original`. */
static CustomScan *make_batch_node(const YzNodeMethods *methods, const Plan *original, Plan *outer,
                                   List *columns, List *fields)
{
    CustomScan *node = makeNode(CustomScan);
    Plan *plan = &node->scan.plan;

    *plan = *original;
    NodeSetTag(plan, T_CustomScan);
    plan->async_capable = false;
    plan->lefttree = outer;
    plan->righttree = nullptr;
    plan->targetlist =
        (List *)replace_with_scan_vars((Node *)original->targetlist, (void *)&columns);
    plan->qual = (List *)replace_with_scan_vars((Node *)original->qual, (void *)&columns);
    node->custom_scan_tlist = make_target_list(columns);
    node->custom_private = fields;
    node->methods = &methods->plan_methods;
    return node;
}

/* Returns YZ_GROUPING_KEYS and the fields after it, or NIL if the keys cannot be hashed. */
static List *make_grouping_fields(const Plan *input, int key_count, const AttrNumber *attributes,
                                  const Oid *operators, const Oid *collations)
{
    List *keys = NIL;
    List *operator_list = NIL;
    List *collation_list = NIL;

    for (int i = 0; i < key_count; i++) {
        Var *key = make_child_var(OUTER_VAR, input, attributes[i]);

        if (!op_hashjoinable(operators[i], key->vartype))
            return NIL;
        keys = lappend(keys, key);
        operator_list = lappend_oid(operator_list, operators[i]);
        collation_list = lappend_oid(collation_list, collations[i]);
    }
    return list_make3(keys, operator_list, collation_list);
}

static bool has_supported_aggregates(const Plan *plan)
{
    return yz_aggregates_are_supported((Node *)list_make2(plan->targetlist, plan->qual));
}

CustomScan *yz_convert_aggregate(Agg *aggregate, Plan *input)
{
    if (DO_AGGSPLIT_COMBINE(aggregate->aggsplit) || !has_supported_aggregates(&aggregate->plan))
        return nullptr;

    List *fields = make_grouping_fields(input, aggregate->numCols, aggregate->grpColIdx,
                                        aggregate->grpOperators, aggregate->grpCollations);

    if (fields == NIL)
        return nullptr;
    fields = lappend(fields, makeBoolean(aggregate->aggstrategy == AGG_PLAIN));
    fields = lappend(fields, makeBoolean(DO_AGGSPLIT_SKIPFINAL(aggregate->aggsplit)));
    return make_batch_node(&yz_aggregate_methods, &aggregate->plan, input,
                           list_copy(linitial(fields)), fields);
}

CustomScan *yz_convert_window(WindowAgg *window, Plan *input)
{
    if (window->ordNumCols > 0 || window->runCondition != NIL ||
        !yz_window_spans_partition(window->frameOptions) ||
        !has_supported_aggregates(&window->plan))
        return nullptr;

    List *fields = make_grouping_fields(input, window->partNumCols, window->partColIdx,
                                        window->partOperators, window->partCollations);

    if (fields == NIL)
        return nullptr;
    return make_batch_node(&yz_window_methods, &window->plan, input,
                           make_child_vars(OUTER_VAR, input), fields);
}

CustomScan *yz_convert_join(HashJoin *join, Plan *outer, bool should_check_outer_first)
{
    Hash *hash = castNode(Hash, innerPlan(join));
    Plan *inner = outerPlan(hash);
    ListCell *cell;

    /* The hash table is reused by a rescan unless the inner plan's parameters change. */
    if (!yz_join_type_is_supported(join->join.jointype) || hash->plan.parallel_aware ||
        hash->plan.initPlan != NIL || !bms_is_subset(hash->plan.extParam, inner->extParam) ||
        !yz_expr_is_batchable((Node *)list_make2(join->hashclauses, join->join.joinqual)))
        return nullptr;
    foreach (cell, join->hashoperators) {
        if (!yz_join_operator_is_supported(lfirst_oid(cell)))
            return nullptr;
    }

    List *columns =
        list_concat(make_child_vars(OUTER_VAR, outer), make_child_vars(INNER_VAR, inner));
    List *fields = list_make5(makeInteger(join->join.jointype), join->hashkeys, hash->hashkeys,
                              join->hashoperators, join->hashcollations);

    fields = lappend(fields, join->hashclauses);
    fields = lappend(fields, replace_with_scan_vars((Node *)join->join.joinqual, (void *)&columns));
    fields = lappend(fields, makeBoolean(should_check_outer_first));

    CustomScan *node =
        make_batch_node(&yz_hash_join_methods, &join->join.plan, outer, columns, fields);

    innerPlan(node) = inner;
    return node;
}

CustomScan *yz_convert_projection(Plan *plan, Plan *input)
{
    Assert(IsA(plan, Result) || IsA(plan, SubqueryScan));

    if (!yz_expr_is_batchable((Node *)list_make2(plan->targetlist, plan->qual)))
        return nullptr;
    return make_batch_node(&yz_project_methods, plan, input, make_child_vars(OUTER_VAR, input),
                           NIL);
}

/* Returns a node for between `sort` and its input, which filters on sort key `key_index`. */
static CustomScan *make_topn_node(const YzNodeMethods *methods, const Sort *sort, int key_index,
                                  List *fields, List *bounds)
{
    Assert(key_index >= 0 && key_index < sort->numCols);

    Plan *input = outerPlan(sort);
    Plan template_plan = sort->plan;

    template_plan.targetlist = yz_make_passthrough_target_list(input);
    template_plan.initPlan = NIL;
    template_plan.startup_cost = input->startup_cost;
    template_plan.total_cost = input->total_cost;
    fields = list_concat(
        fields,
        list_make4(make_child_var(OUTER_VAR, input, sort->sortColIdx[key_index]),
                   list_make2_oid(sort->sortOperators[key_index], sort->collations[key_index]),
                   makeBoolean(sort->nullsFirst[key_index]), bounds));
    return make_batch_node(methods, &template_plan, input, make_child_vars(OUTER_VAR, input),
                           fields);
}

CustomScan *yz_make_topn_filter(const Limit *limit, const Sort *sort)
{
    Assert(limit->limitCount != nullptr);

    List *bounds = list_make1(limit->limitCount);
    ListCell *cell;

    if (limit->limitOffset != nullptr)
        bounds = lappend(bounds, limit->limitOffset);
    foreach (cell, bounds) {
        Node *bound = lfirst(cell);

        /* A parameter that is not a bigint is wrapped in an implicit cast. */
        if (IsA(bound, FuncExpr) && ((FuncExpr *)bound)->funcformat == COERCE_IMPLICIT_CAST)
            bound = linitial(((FuncExpr *)bound)->args);
        if (!IsA(bound, Const) &&
            !(IsA(bound, Param) && ((Param *)bound)->paramkind == PARAM_EXTERN))
            return nullptr;
    }
    return make_topn_node(&yz_topn_filter_methods, sort, 0, NIL, bounds);
}

/*
 * Returns true if `node` has a window function other than row_number, rank or dense_rank. Only
 * those do not depend on later rows.
 */
static bool has_non_rank_function(Node *node, void *context)
{
    if (node == nullptr || !IsA(node, WindowFunc))
        return expression_tree_walker(node, has_non_rank_function, context);

    Oid function = ((WindowFunc *)node)->winfnoid;

    return function != F_ROW_NUMBER && function != F_RANK_ && function != F_DENSE_RANK_;
}

/* Returns the maximum rank that `window` outputs and whether it is dense, or NIL if unbounded. */
static List *get_rank_bounds(const WindowAgg *window)
{
    if (!window->topWindow || window->ordNumCols == 0 || window->runConditionOrig == NIL ||
        has_non_rank_function((Node *)list_make3(window->plan.targetlist, window->plan.qual,
                                                 window->runConditionOrig),
                              nullptr))
        return NIL;

    /* Ranks only grow, so a run condition on one is an upper bound. */
    List *operands = linitial_node(OpExpr, window->runConditionOrig)->args;
    const int rank_index = IsA(linitial(operands), WindowFunc) ? 0 : 1;
    const WindowFunc *rank = list_nth(operands, rank_index);
    const Const *bound = list_nth(operands, 1 - rank_index);

    if (!IsA(rank, WindowFunc) || !IsA(bound, Const) || bound->constisnull ||
        !yz_type_is_integer(bound->consttype) || bound->constvalue < 1 ||
        bound->constvalue > MAX_GROUP_RANK)
        return NIL;
    return list_make2_int((int)bound->constvalue, rank->winfnoid == F_DENSE_RANK_);
}

CustomScan *yz_make_group_topn_filter(const Plan *parent, const Sort *sort)
{
    Assert(IsA(parent, Unique) || IsA(parent, WindowAgg));

    const Plan *input = outerPlan(sort);
    const Unique *unique = (const Unique *)parent;
    const WindowAgg *window = (const WindowAgg *)parent;
    const bool is_window = IsA(parent, WindowAgg);
    List *bounds = is_window ? get_rank_bounds(window) : list_make2_int(1, false);
    List *fields = is_window ? make_grouping_fields(input, window->partNumCols, window->partColIdx,
                                                    window->partOperators, window->partCollations)
                             : make_grouping_fields(input, unique->numCols, unique->uniqColIdx,
                                                    unique->uniqOperators, unique->uniqCollations);

    if (bounds == NIL || fields == NIL)
        return nullptr;

    Bitmapset *group_columns = yz_expr_get_columns(linitial(fields), nullptr);
    int key_index = 0;

    while (key_index < sort->numCols &&
           bms_is_member(sort->sortColIdx[key_index] - 1, group_columns))
        key_index++;
    if (key_index == sort->numCols ||
        (is_window && sort->sortColIdx[key_index] != window->ordColIdx[0]))
        return nullptr;
    return make_topn_node(&yz_group_topn_filter_methods, sort, key_index, fields, bounds);
}
