/*
 * Rewrites a finished plan bottom-up. Each aggregate, window and hash join whose input can produce
 * batches is replaced by a batch node, and Top-N filters are inserted below Sorts. A RewriteContext
 * passed down the tree tells each node whether its parent may stop early, in which case the node
 * must not raise errors for rows that are never fetched.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "base/compat.h"
#include "exec/nodes/node.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "planner/create_plan.h"
#include "planner/dml_sort.h"
#include "planner/grouping_sets.h"
#include "planner/hooks.h"
#include "planner/paths_upper.h"
#include "planner/plan_rewrite.h"

/* What a node's ancestors require of it. */
typedef struct RewriteContext {
    YzFetchMode fetch_mode;
    const Limit *limit; /* that bounds the rows fetched from this node, or nullptr */
    int append_id;      /* the plan_node_id of the Append above, or -1 */
    int *last_node_id;
    bool is_hidden_from_cursor; /* WHERE CURRENT OF cannot reach this node */
} RewriteContext;

static Plan *rewrite_node(Plan *plan, RewriteContext context);

static List *get_child_list(const Plan *plan)
{
    switch (nodeTag(plan)) {
    case T_Append:
        return ((const Append *)plan)->appendplans;
    case T_MergeAppend:
        return ((const MergeAppend *)plan)->mergeplans;
    case T_CustomScan:
        return ((const CustomScan *)plan)->custom_plans;
    case T_BitmapAnd:
        return ((const BitmapAnd *)plan)->bitmapplans;
    case T_BitmapOr:
        return ((const BitmapOr *)plan)->bitmapplans;
    default:
        return NIL;
    }
}

static Plan **get_first_child_link(Plan *plan)
{
    return IsA(plan, SubqueryScan) ? &((SubqueryScan *)plan)->subplan : &plan->lefttree;
}

static int find_max_node_id(Plan *plan, int max_id)
{
    ListCell *cell;

    if (plan == nullptr)
        return max_id;
    check_stack_depth();
    foreach (cell, get_child_list(plan))
        max_id = find_max_node_id(lfirst(cell), max_id);
    max_id = find_max_node_id(*get_first_child_link(plan), Max(max_id, plan->plan_node_id));
    return find_max_node_id(plan->righttree, max_id);
}

static void report_fallback(const char *operation)
{
    if (yz_debug_vector == YZ_DEBUG_VECTOR_REQUIRE)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("%s would run row by row", operation),
                errdetail("yezzey.debug_vector is set to \"require\"."));
}

/* Moves the leading batchable quals of `node` to custom_exprs, which preserves their order. */
static Plan *move_quals_to_batch(CustomScan *node, YzFetchMode fetch_mode)
{
    Plan *plan = &node->scan.plan;

    while (yz_enable_vector && plan->qual != NIL && yz_expr_is_batchable(linitial(plan->qual))) {
        node->custom_exprs = lappend(node->custom_exprs, linitial(plan->qual));
        plan->qual = list_copy_tail(plan->qual, 1);
    }
    node->custom_private = lappend(node->custom_private, makeInteger(fetch_mode));
    return plan;
}

/*
 * Returns `plan` in a form that produces at least some batches, for a parent that reads to the end,
 * or nullptr if it has none.
 */
static Plan *convert_to_batch_input(Plan *plan)
{
    bool has_batch_child = false;
    ListCell *cell;

    if (IsA(plan, Append)) {
        foreach (cell, get_child_list(plan)) {
            Plan *child = convert_to_batch_input(lfirst(cell));

            has_batch_child |= child != nullptr;
            lfirst(cell) = child != nullptr ? child : lfirst(cell);
        }
        return has_batch_child ? plan : nullptr;
    }
    if (IsA(plan, SubqueryScan) || (IsA(plan, Result) && outerPlan(plan) != nullptr &&
                                    ((Result *)plan)->resconstantqual == nullptr)) {
        Plan *input = convert_to_batch_input(*get_first_child_link(plan));
        CustomScan *node = input != nullptr ? yz_convert_projection(plan, input) : nullptr;

        return node != nullptr ? move_quals_to_batch(node, YZ_FETCH_ALL) : nullptr;
    }
    return yz_plan_returns_batches(plan) ? plan : nullptr;
}

/* Returns whether some row could make `plan` raise an error. */
static bool can_plan_fail(Plan *plan)
{
    ListCell *cell;

    if (plan == nullptr)
        return false;
    foreach (cell, get_child_list(plan)) {
        if (can_plan_fail(lfirst(cell)))
            return true;
    }
    if (yz_plan_get_methods(plan) != nullptr &&
        yz_expr_can_fail((Node *)((CustomScan *)plan)->custom_exprs))
        return true;
    return yz_expr_can_fail((Node *)list_make2(plan->targetlist, plan->qual)) ||
           can_plan_fail(*get_first_child_link(plan));
}

/* Returns whether `plan` returns, one by one, the rows of a batch scan or a batch join. */
static bool returns_scan_rows(Plan *plan)
{
    ListCell *cell;

    foreach (cell, get_child_list(plan)) {
        if (returns_scan_rows(lfirst(cell)))
            return true;
    }
    if (IsA(plan, Sort) || IsA(plan, Gather) || IsA(plan, GatherMerge) || IsA(plan, Result))
        return outerPlan(plan) != nullptr && returns_scan_rows(outerPlan(plan));
    return yz_plan_get_methods(plan) == &yz_scan_methods ||
           yz_plan_get_methods(plan) == &yz_hash_join_methods;
}

static Plan *rewrite_aggregate_or_window(Plan *plan, RewriteContext context)
{
    Plan *child = outerPlan(plan);
    Plan *input = nullptr;
    CustomScan *node = nullptr;

    if (IsA(child, Sort) && child->plan_rows == YZ_FALLBACK_SORT_ROWS) {
        child->plan_rows = outerPlan(child)->plan_rows;
        input = convert_to_batch_input(outerPlan(child));
        input = input != nullptr ? input : outerPlan(child);
    } else if (!IsA(plan, Agg) || ((Agg *)plan)->aggstrategy != AGG_SORTED ||
               ((Agg *)plan)->numCols == 0) {
        input = convert_to_batch_input(child);
    }
    if (input != nullptr)
        node = IsA(plan, Agg) ? yz_convert_aggregate((Agg *)plan, input)
                              : yz_convert_window((WindowAgg *)plan, input);
    if (node != nullptr)
        return move_quals_to_batch(node, context.fetch_mode);
    if (returns_scan_rows(child))
        report_fallback("an aggregate");
    return plan;
}

static Plan *rewrite_grouping_sets(Agg *sets)
{
    Plan *placeholder = yz_find_partial_agg_placeholder(sets);
    Plan *input = placeholder != nullptr ? convert_to_batch_input(outerPlan(placeholder)) : nullptr;

    if ((input == nullptr || !yz_split_grouping_sets(sets, placeholder, input)) &&
        returns_scan_rows(outerPlan(placeholder != nullptr ? placeholder : &sets->plan)))
        report_fallback("an aggregate");
    return &sets->plan;
}

/* Returns whether to skip the inner side if the outer is empty, where PostgreSQL's node would. */
static bool should_check_outer_first(const HashJoin *join)
{
    const Hash *hash = (const Hash *)innerPlan(join);
    const JoinType type = join->join.jointype;

    if (type != JOIN_INNER && type != JOIN_SEMI)
        return type == JOIN_LEFT || type == JOIN_ANTI;
    return outerPlan(join)->startup_cost < hash->plan.total_cost &&
           (yz_expr_can_fail((Node *)hash->hashkeys) || can_plan_fail(outerPlan(hash)));
}

/* Returns the outer child for a batch join, or nullptr if `join` should run row by row. */
static Plan *get_batch_outer_plan(const HashJoin *join, YzFetchMode fetch_mode)
{
    Plan *outer = outerPlan(join);
    const Plan *inner = outerPlan(innerPlan(join));

    /* A batch could raise an error for a row that PostgreSQL would never fetch. */
    if (fetch_mode == YZ_FETCH_PARTIAL &&
        (yz_expr_can_fail((Node *)list_make2(join->hashkeys, join->join.joinqual)) ||
         can_plan_fail(outer)))
        return nullptr;

    Plan *batch_input = convert_to_batch_input(outer);

    /* Collecting outer rows into batches is worthwhile if the inner side is the larger. */
    if (batch_input == nullptr && fetch_mode == YZ_FETCH_ALL && yz_plan_returns_batches(inner) &&
        inner->plan_rows > outer->plan_rows)
        return outer;
    return batch_input;
}

static Plan *rewrite_join(HashJoin *join, YzFetchMode fetch_mode)
{
    Plan *outer = get_batch_outer_plan(join, fetch_mode);
    CustomScan *node =
        outer != nullptr ? yz_convert_join(join, outer, should_check_outer_first(join)) : nullptr;

    return node != nullptr ? move_quals_to_batch(node, fetch_mode) : &join->join.plan;
}

/* Inserts a filter below `sort`, of whose rows `parent` (Limit, Unique or WindowAgg) keeps few. */
static void add_topn_filter(const Plan *parent, Sort *sort, RewriteContext context)
{
    CustomScan *node = IsA(parent, Limit) ? yz_make_topn_filter((const Limit *)parent, sort)
                                          : yz_make_group_topn_filter(parent, sort);
    Plan *input = node != nullptr ? convert_to_batch_input(outerPlan(sort)) : nullptr;

    if (input != nullptr) {
        outerPlan(node) = input;
        node->scan.plan.plan_node_id = ++*context.last_node_id;
        outerPlan(sort) = &node->scan.plan;
    }
}

static void add_group_topn_filter(const Plan *parent, RewriteContext context)
{
    Plan *child = outerPlan(parent);

    if (IsA(child, GatherMerge) && yz_is_passthrough_plan(child))
        child = outerPlan(child);
    if (IsA(child, Sort))
        add_topn_filter(parent, (Sort *)child, context);
}

/* Returns the context for the children of `plan`, other than the inner child of a join. */
static RewriteContext make_child_context(const Plan *plan, RewriteContext context)
{
    RewriteContext child_context = {context.fetch_mode, nullptr, -1, context.last_node_id,
                                    context.is_hidden_from_cursor};

    child_context.is_hidden_from_cursor |=
        IsA(plan, Agg) || IsA(plan, Sort) || plan->righttree != nullptr || IsA(plan, Gather);

    switch (nodeTag(plan)) {
    case T_Limit:
        child_context.fetch_mode = YZ_FETCH_PARTIAL;
        child_context.limit =
            ((const Limit *)plan)->limitCount != nullptr ? (const Limit *)plan : nullptr;
        break;
    case T_Append:
        child_context.append_id = context.append_id >= 0 ? context.append_id : plan->plan_node_id;
        child_context.limit = context.limit;
        break;
    case T_MergeAppend:
    case T_Result:
    case T_Gather:
    case T_GatherMerge:
    case T_SubqueryScan:
        child_context.limit = plan->qual == NIL ? context.limit : nullptr;
        break;
    case T_Agg:
        if (((const Agg *)plan)->aggstrategy != AGG_SORTED)
            child_context.fetch_mode = YZ_FETCH_ALL;
        break;
    case T_Sort:
    case T_Hash:
    case T_ModifyTable:
        child_context.fetch_mode = YZ_FETCH_ALL;
        break;
    case T_MergeJoin:
        child_context.fetch_mode = YZ_FETCH_PARTIAL;
        break;
    default:
        break;
    }
    return child_context;
}

static Plan *rewrite_scan(CustomScan *scan, RewriteContext context)
{
    const Plan *plan = &scan->scan.plan;
    Bitmapset *attributes = nullptr;

    pull_varattnos((Node *)list_make2(plan->targetlist, plan->qual), scan->scan.scanrelid,
                   &attributes);

    int first_member = bms_next_member(attributes, -1);
    bool reads_system_column =
        first_member >= 0 && first_member + FirstLowInvalidHeapAttributeNumber < 0;

    /* The first partition may satisfy a LIMIT, so do not prefetch the others. */
    scan->custom_private =
        list_make2(makeInteger(context.limit == nullptr ? context.append_id : -1),
                   makeBoolean(reads_system_column || !context.is_hidden_from_cursor));
    if (move_quals_to_batch(scan, context.fetch_mode)->qual != NIL)
        report_fallback("a filter");
    return &scan->scan.plan;
}

static Plan *rewrite_node(Plan *plan, RewriteContext context)
{
    ListCell *cell;

    if (plan == nullptr)
        return nullptr;
    check_stack_depth();

    RewriteContext child_context = make_child_context(plan, context);

    *get_first_child_link(plan) = rewrite_node(*get_first_child_link(plan), child_context);
    foreach (cell, get_child_list(plan))
        lfirst(cell) = rewrite_node(lfirst(cell), child_context);
    child_context.fetch_mode = YZ_FETCH_PARTIAL;
    plan->righttree = rewrite_node(plan->righttree, child_context);

    if (yz_plan_get_methods(plan) == &yz_scan_methods)
        return rewrite_scan((CustomScan *)plan, context);
    if (!yz_enable_vector)
        return plan;
    if (IsA(plan, Unique) || IsA(plan, WindowAgg))
        add_group_topn_filter(plan, context);
    if (IsA(plan, Agg) && ((Agg *)plan)->groupingSets != NIL)
        return rewrite_grouping_sets((Agg *)plan);
    if (IsA(plan, Agg) || IsA(plan, WindowAgg))
        return rewrite_aggregate_or_window(plan, context);
    if (IsA(plan, HashJoin))
        plan = rewrite_join((HashJoin *)plan, context.fetch_mode);
    if (IsA(plan, Sort) && context.limit != nullptr)
        add_topn_filter(&context.limit->plan, (Sort *)plan, context);
    if ((IsA(plan, HashJoin) || IsA(plan, MergeJoin) || IsA(plan, Group) || IsA(plan, Unique)) &&
        returns_scan_rows(outerPlan(plan)))
        report_fallback(plan->righttree != nullptr ? "a join" : "an aggregate");
    return plan;
}

void yz_rewrite_plan(PlannedStmt *statement, int cursor_options, bool can_sort_dml_input)
{
    int last_node_id = find_max_node_id(statement->planTree, 0);
    RewriteContext context = {cursor_options & CURSOR_OPT_FAST_PLAN ? YZ_FETCH_PARTIAL
                                                                    : YZ_FETCH_CALLER_LIMIT,
                              nullptr, -1, &last_node_id};
    ListCell *cell;

    foreach (cell, statement->subplans)
        last_node_id = find_max_node_id(lfirst(cell), last_node_id);
    statement->planTree = rewrite_node(statement->planTree, context);
    if (can_sort_dml_input)
        yz_sort_dml_input(statement->planTree, statement->rtable, &last_node_id);
    context.fetch_mode = YZ_FETCH_PARTIAL;
    foreach (cell, statement->subplans) {
        lfirst(cell) = rewrite_node(lfirst(cell), context);
        if (can_sort_dml_input)
            yz_sort_dml_input(lfirst(cell), statement->rtable, &last_node_id);
    }
}
