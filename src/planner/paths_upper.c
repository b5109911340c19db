/*
 * Paths for aggregates, grouping sets, DISTINCT and windows. They are PostgreSQL's own path types
 * with their cost in batch mode; plan_rewrite.c later replaces the nodes made from them.
 */
#include "postgres.h"

#include "base/compat.h"
#include "exec/aggregate/aggregate.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/tlist.h"
#include "planner/paths_join.h"
#include "planner/paths_scan.h"
#include "planner/paths_upper.h"
#include "planner/supported.h"
#include "utils/fmgroids.h"
#include "utils/selfuncs.h"

/* From this many groups, the hash table exceeds the CPU cache and a row costs one operator. */
static constexpr double MAX_CACHED_GROUPS = 500000.0;

/* Combining a group's states, in units of aggregating a row. */
static constexpr double COMBINING_COST = 2.0;

typedef struct GroupingInfo {
    PlannerInfo *root;
    List *clauses;
    List *keys;
    bool is_plain;
    Cost row_cost; /* of the aggregates */
    bool has_distinct;
} GroupingInfo;

static void add_aggregate_costs(GroupingInfo *grouping, List *expressions)
{
    ListCell *cell;

    foreach (cell,
             pull_var_clause((Node *)expressions, PVC_INCLUDE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS |
                                                      PVC_INCLUDE_PLACEHOLDERS)) {
        const Aggref *aggref = lfirst(cell);
        QualCost arguments;

        if (!IsA(aggref, Aggref))
            continue;
        cost_qual_eval_node(&arguments, (Node *)list_make2(aggref->args, aggref->aggfilter),
                            grouping->root);
        grouping->row_cost += arguments.per_tuple / YZ_BATCH_SPEEDUP;
        grouping->has_distinct |= aggref->aggdistinct != NIL;
        if (aggref->aggdistinct != NIL || !yz_aggregate_has_kernel(aggref))
            grouping->row_cost += cpu_operator_cost;
        else if (aggref->aggfnoid != F_COUNT_ && aggref->aggfnoid != F_COUNT_ANY)
            grouping->row_cost += cpu_operator_cost / YZ_BATCH_SPEEDUP;
    }
}

static double estimate_groups(const GroupingInfo *grouping, const Path *input)
{
    return estimate_num_groups(grouping->root, grouping->keys, input->rows, nullptr, nullptr);
}

static Cost get_input_cost(const Path *input)
{
    Cost cost = yz_get_batch_cost(input);

    return cost >= 0 ? cost : input->total_cost + (input->rows * cpu_operator_cost);
}

/* Adds the Sort that PostgreSQL's node needs if it is not replaced by a batch node. */
static Path *make_fallback_sort_path(PlannerInfo *root, RelOptInfo *rel, Path *input,
                                     List *pathkeys)
{
    if (pathkeys == NIL)
        return input;

    Path *sort = &create_sort_path(root, rel, input, pathkeys, -1)->path;

    sort->rows = YZ_FALLBACK_SORT_ROWS;
    return sort;
}

/* Returns the cost of reading `input` and aggregating its rows into `group_count` groups. */
static Cost get_grouping_cost(const GroupingInfo *grouping, const Path *input, double group_count)
{
    Cost key_cost = cpu_operator_cost * ((list_length(grouping->keys) / YZ_BATCH_SPEEDUP) +
                                         Min(group_count / MAX_CACHED_GROUPS, 1));

    return get_input_cost(input) + (input->rows * (grouping->row_cost + key_cost));
}

static Path *make_gather_path(PlannerInfo *root, Path *partial)
{
    double row_count = partial->rows * yz_get_parallel_divisor(partial->parallel_workers);

    return &create_gather_path(root, partial->parent, partial, partial->pathtarget, nullptr,
                               &row_count)
                ->path;
}

static Path *make_aggregate_path(const GroupingInfo *grouping, RelOptInfo *rel, Path *input,
                                 PathTarget *target, AggSplit split, List *having)
{
    PlannerInfo *root = grouping->root;
    const double group_count = estimate_groups(grouping, input);
    AggStrategy strategy = grouping->has_distinct ? AGG_SORTED : AGG_HASHED;
    Path *path =
        &create_agg_path(root, rel, input, target, grouping->is_plain ? AGG_PLAIN : strategy, split,
                         grouping->clauses, having, &(AggClauseCosts){}, group_count)
             ->path;

    if (grouping->has_distinct)
        ((AggPath *)path)->subpath =
            make_fallback_sort_path(root, rel, input, root->group_pathkeys);
    path->pathkeys = NIL;
    path->startup_cost = get_grouping_cost(grouping, input, group_count);
    path->total_cost =
        path->startup_cost + (group_count * cpu_tuple_cost) + (path->rows * target->cost.per_tuple);
    return path;
}

/* Gathers the workers' groups, and merges them with PostgreSQL's own node. */
static Path *make_final_aggregate_path(const GroupingInfo *grouping, RelOptInfo *rel, Path *partial,
                                       Path *input, PathTarget *target, AggSplit split,
                                       List *having, const AggClauseCosts *costs)
{
    double group_count = estimate_num_groups(
        grouping->root, grouping->keys, input->parent->cheapest_total_path->rows, nullptr, nullptr);

    return &create_agg_path(grouping->root, rel, make_gather_path(grouping->root, partial), target,
                            grouping->is_plain ? AGG_PLAIN : AGG_HASHED, split, grouping->clauses,
                            having, costs, group_count)
                ->path;
}

static bool is_sorted_input_required(const GroupingSetsPath *path)
{
    ListCell *cell;

    foreach (cell, path->rollups) {
        if (!lfirst_node(RollupData, cell)->is_hashed)
            return lfirst_node(RollupData, cell)->groupClause != NIL;
    }
    return false;
}

/* Keys that occur together in no set are assumed to be independent, which overestimates. */
static double estimate_groups_of_all_keys(const GroupingInfo *grouping,
                                          const GroupingSetsPath *template_path, const Path *input)
{
    double product = 1;
    ListCell *cell;

    foreach (cell, template_path->rollups) {
        if (list_length(lfirst_node(RollupData, cell)->groupClause) == list_length(grouping->keys))
            return estimate_groups(grouping, input);
    }
    foreach (cell, grouping->keys)
        product *= estimate_num_groups(grouping->root, list_make1(lfirst(cell)), input->rows,
                                       nullptr, nullptr);
    return Min(product, input->rows);
}

/*
 * Adds a copy of `template_path` over a placeholder for a partial aggregate; see grouping_sets.c.
 */
static void add_grouping_sets_path(const GroupingInfo *grouping,
                                   const GroupingSetsPath *template_path, Path *input)
{
    PlannerInfo *root = grouping->root;
    const double group_count = estimate_groups_of_all_keys(grouping, template_path, input);
    const Cost row_cost = (template_path->path.total_cost - template_path->subpath->total_cost -
                           (template_path->path.rows * cpu_tuple_cost)) /
                          template_path->subpath->rows;
    Path *subpath = &yz_create_material_path(input->parent, input)->path;

    subpath->rows = group_count;
    subpath->startup_cost = get_grouping_cost(grouping, input, group_count);
    subpath->total_cost = subpath->startup_cost + (group_count * cpu_tuple_cost);
    if (input->parallel_workers > 0)
        subpath = make_gather_path(root, subpath);
    if (is_sorted_input_required(template_path) && root->group_pathkeys != NIL)
        subpath =
            &create_sort_path(root, template_path->path.parent, subpath, root->group_pathkeys, -1)
                 ->path;

    GroupingSetsPath *sets =
        memcpy(palloc(sizeof(*template_path)), template_path, sizeof(*template_path));

    sets->subpath = subpath;
    yz_recount_disabled_nodes(&sets->path, template_path->subpath, subpath);
    sets->path.parallel_safe &= subpath->parallel_safe;
    sets->path.startup_cost = subpath->total_cost + (subpath->rows * row_cost * COMBINING_COST);
    sets->path.total_cost = sets->path.startup_cost + (sets->path.rows * cpu_tuple_cost);
    add_path(sets->path.parent, &sets->path);
}

static void add_grouping_sets_paths(const GroupingInfo *grouping, RelOptInfo *output, Path *serial,
                                    Path *partial, List *expressions)
{
    PlannerInfo *root = grouping->root;

    if (!IsA(linitial(output->pathlist), GroupingSetsPath) || root->hasNonPartialAggs ||
        root->hasNonSerialAggs)
        return;

    /* add_path may free the original. */
    const GroupingSetsPath template_path = *linitial_node(GroupingSetsPath, output->pathlist);

    if (serial != nullptr)
        add_grouping_sets_path(grouping, &template_path, serial);

    /* A Gather would not pass the parameters of the aggregates' arguments to its workers. */
    if (partial != nullptr && output->consider_parallel &&
        pull_paramids((Expr *)expressions) == nullptr)
        add_grouping_sets_path(grouping, &template_path, partial);
}

static void add_aggregate_paths(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output,
                                const GroupPathExtraData *extra)
{
    Path *serial = yz_find_cheapest_batch_path(input->pathlist);
    Path *partial = yz_find_cheapest_batch_path(input->partial_pathlist);
    const bool has_sets = root->parse->groupingSets != NIL;
    List *having = (List *)extra->havingQual;
    List *expressions = list_make2(output->reltarget->exprs, having);
    GroupingInfo grouping = {.root = root,
                             .clauses = yz_group_clause(root),
                             .is_plain = root->parse->groupClause == NIL};

    if ((serial == nullptr && partial == nullptr) || !grouping_is_hashable(grouping.clauses) ||
        (!grouping.is_plain && !enable_hashagg) ||
        !(has_sets ? yz_grouping_sets_are_supported
                   : yz_aggregates_are_supported)((Node *)expressions))
        return;
    grouping.keys = get_sortgrouplist_exprs(grouping.clauses, extra->targetList);
    add_aggregate_costs(&grouping, expressions);
    if (has_sets) {
        add_grouping_sets_paths(&grouping, output, serial, partial, expressions);
        return;
    }
    if (grouping.has_distinct && (!grouping_is_sortable(grouping.clauses) || IS_OTHER_REL(output)))
        return;

    /* Hashing the rows from a Gather is still cheaper than sorting them. */
    if (serial == nullptr && grouping.has_distinct && root->group_pathkeys != NIL)
        serial = input->cheapest_total_path;
    if (serial != nullptr)
        add_path(output, make_aggregate_path(&grouping, output, serial, output->reltarget,
                                             AGGSPLIT_SIMPLE, having));
    if (partial == nullptr || !output->consider_parallel || !extra->partial_costs_set ||
        (extra->flags & GROUPING_CAN_PARTIAL_AGG) == 0)
        return;

    RelOptInfo *partial_rel = fetch_upper_rel(root, UPPERREL_PARTIAL_GROUP_AGG, output->relids);
    Path *partial_aggregate = make_aggregate_path(
        &grouping, partial_rel, partial, partial_rel->reltarget, AGGSPLIT_INITIAL_SERIAL, NIL);

    add_path(output, make_final_aggregate_path(&grouping, output, partial_aggregate, partial,
                                               output->reltarget, AGGSPLIT_FINAL_DESERIAL, having,
                                               &extra->agg_final_costs));
}

static void add_distinct_paths(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output)
{
    Path *serial = yz_find_cheapest_batch_path(input->pathlist);
    Path *partial = yz_find_cheapest_batch_path(input->partial_pathlist);
    GroupingInfo grouping = {.root = root, .clauses = yz_distinct_clause(root)};

    if (root->parse->hasDistinctOn || grouping.clauses == NIL || !enable_hashagg ||
        !grouping_is_hashable(grouping.clauses))
        return;
    grouping.keys = get_sortgrouplist_exprs(grouping.clauses, root->parse->targetList);
    if (serial != nullptr)
        add_path(output, make_aggregate_path(&grouping, output, serial, serial->pathtarget,
                                             AGGSPLIT_SIMPLE, NIL));
    if (partial == nullptr || !output->consider_parallel)
        return;

    Path *partial_aggregate =
        make_aggregate_path(&grouping, output, partial, partial->pathtarget, AGGSPLIT_SIMPLE, NIL);

    add_path(output, make_final_aggregate_path(&grouping, output, partial_aggregate, partial,
                                               partial->pathtarget, AGGSPLIT_SIMPLE, NIL, nullptr));
}

/*
 * Copies the nested window paths of `path` onto `input`. Returns nullptr unless all are supported.
 */
static Path *copy_window_paths(PlannerInfo *root, Path *path, Path *input)
{
    if (IsA(path, SortPath) || IsA(path, IncrementalSortPath))
        return copy_window_paths(root, ((SortPath *)path)->subpath, input);
    if (!IsA(path, WindowAggPath))
        return input;

    WindowAggPath *window = memcpy(palloc(sizeof(WindowAggPath)), path, sizeof(WindowAggPath));
    const WindowClause *clause = window->winclause;
    Path *subpath = copy_window_paths(root, window->subpath, input);

    if (subpath == nullptr || clause->orderClause != NIL ||
        !yz_window_spans_partition(clause->frameOptions) ||
        !grouping_is_hashable(clause->partitionClause) ||
        !yz_aggregates_are_supported((Node *)path->pathtarget->exprs))
        return nullptr;
    window->subpath = make_fallback_sort_path(
        root, path->parent, subpath,
        make_pathkeys_for_sortclauses(root, clause->partitionClause, root->processed_tlist));
    window->path.pathkeys = NIL;
    window->path.parallel_safe &= subpath->parallel_safe;
    window->path.startup_cost = get_input_cost(subpath) + (subpath->rows * cpu_operator_cost);
    window->path.total_cost = window->path.startup_cost + (subpath->rows * cpu_tuple_cost);
    return &window->path;
}

static void add_window_path(PlannerInfo *root, RelOptInfo *input, RelOptInfo *output)
{
    Path *source = yz_find_cheapest_batch_path(input->pathlist);
    Path *template_path = linitial(output->pathlist);

    if (source == nullptr && yz_find_cheapest_batch_path(input->partial_pathlist) != nullptr)
        source = input->cheapest_total_path;

    Path *path = source != nullptr && IsA(template_path, WindowAggPath)
                     ? copy_window_paths(root, template_path, source)
                     : nullptr;

    if (path != nullptr)
        add_path(output, path);
}

void yz_add_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
                        RelOptInfo *output, void *extra)
{
    if (stage == UPPERREL_GROUP_AGG)
        add_aggregate_paths(root, input, output, extra);
    else if (stage == UPPERREL_DISTINCT)
        add_distinct_paths(root, input, output);
    else if (stage == UPPERREL_WINDOW)
        add_window_path(root, input, output);
}
