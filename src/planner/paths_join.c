/* The cost model for paths in batch mode, and hash join paths with those costs. */
#include "postgres.h"

#include "base/compat.h"
#include "exec/expr/expr.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "planner/paths_join.h"
#include "planner/paths_scan.h"
#include "planner/supported.h"

static constexpr double NOT_BATCHABLE = -1.0;

/* The cost of a probe, in units of cpu_operator_cost, if the table fits the CPU cache or not. */
static constexpr int MAX_CACHED_KEYS = 30000;
static constexpr double CACHED_PROBE_COST = 0.1;
static constexpr double PROBE_COST = 0.5;

/* The memory of an inner row in addition to its values. */
static constexpr int ROW_OVERHEAD_BYTES = 40;

static Cost get_target_cost(const Path *path)
{
    return path->rows * path->pathtarget->cost.per_tuple;
}

static Cost get_build_cost(const HashPath *path)
{
    const Path *inner = path->jpath.innerjoinpath;

    return inner->total_cost +
           (inner->rows * cpu_operator_cost * (list_length(path->path_hashclauses) + 2));
}

static Cost get_join_cost(const HashPath *path)
{
    const JoinPath *join = &path->jpath;
    const Path *outer = join->outerjoinpath;
    const Path *inner = join->innerjoinpath;
    const int key_count = list_length(path->path_hashclauses);
    ListCell *cell;

    if (!yz_join_type_is_supported(join->jointype) || join->path.parallel_aware)
        return NOT_BATCHABLE;

    Cost cost = yz_get_batch_cost(outer);

    if (cost < 0 ||
        !yz_expr_is_batchable((Node *)extract_actual_clauses(join->joinrestrictinfo, false)))
        return NOT_BATCHABLE;
    foreach (cell, path->path_hashclauses) {
        if (!yz_join_operator_is_supported(
                ((OpExpr *)lfirst_node(RestrictInfo, cell)->clause)->opno))
            return NOT_BATCHABLE;
    }
    cost +=
        get_build_cost(path) + (outer->rows * key_count * cpu_operator_cost *
                                (inner->rows <= MAX_CACHED_KEYS ? CACHED_PROBE_COST : PROBE_COST));
    cost += Max(join->path.rows, outer->rows * (list_length(join->joinrestrictinfo) - key_count)) *
            cpu_operator_cost / YZ_BATCH_SPEEDUP;
    if (inner->rows * (inner->pathtarget->width + ROW_OVERHEAD_BYTES) >
        (double)get_hash_memory_limit())
        cost += (outer->rows + inner->rows) * cpu_tuple_cost / 2;
    return cost + (get_target_cost(&join->path) / YZ_BATCH_SPEEDUP);
}

static Cost get_append_cost(const AppendPath *append)
{
    Cost shared_cost = 0;
    Cost max_child_cost = 0;
    Cost total_cost = 0;
    bool has_batch_child = false;
    ListCell *cell;

    foreach (cell, append->subpaths) {
        const Path *child = lfirst(cell);
        Cost cost = yz_get_batch_cost(child);

        has_batch_child |= cost >= 0;
        cost = cost >= 0 ? cost : child->total_cost + (child->rows * cpu_operator_cost);
        if (append->path.parallel_aware &&
            foreach_current_index(cell) < append->first_partial_path) {
            shared_cost += cost / yz_get_parallel_divisor(append->path.parallel_workers);
            max_child_cost = Max(max_child_cost, cost);
        } else {
            total_cost += cost;
        }
    }
    return has_batch_child && append->path.pathkeys == NIL
               ? total_cost + Max(shared_cost, max_child_cost)
               : NOT_BATCHABLE;
}

Cost yz_get_batch_cost(const Path *path)
{
    Cost cost = NOT_BATCHABLE;

    check_stack_depth();
    if (IsA(path, CustomPath) && ((const CustomPath *)path)->methods == &yz_scan_path_methods) {
        cost = path->total_cost - (path->rows * cpu_tuple_cost) -
               (get_target_cost(path) * (1 - (1 / YZ_BATCH_SPEEDUP)));
        cost = Max(cost, 0);
    } else if (IsA(path, AppendPath)) {
        cost = get_append_cost((const AppendPath *)path);
    } else if (IsA(path, HashPath)) {
        cost = get_join_cost((const HashPath *)path);
    } else if (IsA(path, ProjectionPath) || IsA(path, SubqueryScanPath)) {
        cost = yz_get_batch_cost(IsA(path, ProjectionPath)
                                     ? ((const ProjectionPath *)path)->subpath
                                     : ((const SubqueryScanPath *)path)->subpath);
        cost += cost >= 0 ? get_target_cost(path) / YZ_BATCH_SPEEDUP : 0;
    }
    if (cost >= 0 && !yz_expr_is_batchable((Node *)path->pathtarget->exprs))
        return NOT_BATCHABLE;
    return cost;
}

Path *yz_find_cheapest_batch_path(List *paths)
{
    Path *best = nullptr;
    Cost best_cost = 0;
    ListCell *cell;

    foreach (cell, paths) {
        Path *path = lfirst(cell);
        Cost cost = path->param_info == nullptr ? yz_get_batch_cost(path) : NOT_BATCHABLE;

        if (cost >= 0 && (best == nullptr || cost < best_cost)) {
            best = path;
            best_cost = cost;
        }
    }
    return best;
}

static List *select_hash_clauses(const RelOptInfo *join, const RelOptInfo *outer,
                                 const RelOptInfo *inner, JoinType type, List *restrictions)
{
    List *clauses = NIL;
    ListCell *cell;

    foreach (cell, restrictions) {
        RestrictInfo *clause = lfirst(cell);

        if (!clause->can_join || !OidIsValid(clause->hashjoinoperator) ||
            (IS_OUTER_JOIN(type) && RINFO_IS_PUSHED_DOWN(clause, join->relids)))
            continue;
        if ((bms_is_subset(clause->left_relids, outer->relids) &&
             bms_is_subset(clause->right_relids, inner->relids)) ||
            (bms_is_subset(clause->left_relids, inner->relids) &&
             bms_is_subset(clause->right_relids, outer->relids)))
            clauses = lappend(clauses, clause);
    }
    return clauses;
}

static Path *make_join_path(PlannerInfo *root, RelOptInfo *join, Path *outer, Path *inner,
                            JoinType type, JoinPathExtraData *extra)
{
    JoinCostWorkspace workspace;

    if (outer == nullptr || inner == nullptr || inner->param_info != nullptr)
        return nullptr;

    List *clauses =
        select_hash_clauses(join, outer->parent, inner->parent, type, extra->restrictlist);

    if (clauses == NIL)
        return nullptr;
    initial_cost_hashjoin(root, &workspace, type, clauses, outer, inner, extra, false);

    HashPath *hash = create_hashjoin_path(root, join, type, &workspace, extra, outer, inner, false,
                                          extra->restrictlist, nullptr, clauses);
    Path *path = &hash->jpath.path;
    Cost cost = yz_get_batch_cost(path);

    if (cost < 0)
        return nullptr;
    path->startup_cost = outer->startup_cost + get_build_cost(hash);
    path->total_cost = cost + (path->rows * cpu_tuple_cost) + get_target_cost(path);
    return path;
}

void yz_add_join_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer, RelOptInfo *inner,
                       JoinType type, JoinPathExtraData *extra)
{
    if (!yz_is_hashjoin_enabled(extra) || !yz_join_type_is_supported(type) ||
        !bms_is_empty(join->lateral_relids))
        return;

    Path *path = make_join_path(root, join, yz_find_cheapest_batch_path(outer->pathlist),
                                inner->cheapest_total_path, type, extra);

    if (path != nullptr)
        add_path(join, path);

    /* No single worker knows which inner rows are unmatched. */
    if (!join->consider_parallel || type == JOIN_RIGHT || type == JOIN_FULL)
        return;
    path = make_join_path(root, join, yz_find_cheapest_batch_path(outer->partial_pathlist),
                          get_cheapest_parallel_safe_total_inner(inner->pathlist), type, extra);
    if (path != nullptr)
        add_partial_path(join, path);
}
