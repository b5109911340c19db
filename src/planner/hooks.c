/* The planner's settings and hooks, and the registration of the batch nodes. */
#include "postgres.h"

#include "am/base/relation_kind.h"
#include "base/attributes.h"
#include "base/compat.h"
#include "exec/nodes/node.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "planner/dml_sort.h"
#include "planner/hooks.h"
#include "planner/paths_join.h"
#include "planner/paths_scan.h"
#include "planner/paths_upper.h"
#include "planner/plan_rewrite.h"
#include "planner/query_rewrite.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

static bool enable_scan = true;
bool yz_enable_vector = true;
int yz_debug_vector = YZ_DEBUG_VECTOR_OFF;

static planner_hook_type previous_planner;
static set_rel_pathlist_hook_type previous_scan_hook;
static set_join_pathlist_hook_type previous_join_hook;
static create_upper_paths_hook_type previous_upper_hook;

/* Counts the tables given scan paths, so that the other hooks can skip a query that has none. */
static uint64 scan_path_count;
static uint64 scan_path_count_at_query_start;

YZ_HOT_PATH static PlannedStmt *plan_query(YZ_PLANNER_PARAMETERS)
{
    const uint64 outer_query_start_count = scan_path_count_at_query_start;
    const uint64 start_count = scan_path_count;
    const bool can_sort_dml_input = yz_can_sort_dml_input(query);

    if (enable_scan && yz_enable_vector)
        yz_rewrite_query(query);
    scan_path_count_at_query_start = start_count;

    PlannedStmt *statement =
        (previous_planner != nullptr ? previous_planner : standard_planner)(YZ_PLANNER_ARGUMENTS);

    scan_path_count_at_query_start = outer_query_start_count;
    if (scan_path_count != start_count)
        yz_rewrite_plan(statement, cursor_options, can_sort_dml_input);
    return statement;
}

static bool may_run_in_batches(void)
{
    return scan_path_count != scan_path_count_at_query_start && yz_enable_vector;
}

YZ_HOT_PATH static void add_scan_paths(PlannerInfo *root, RelOptInfo *rel, Index index,
                                       RangeTblEntry *entry)
{
    if (previous_scan_hook != nullptr)
        previous_scan_hook(root, rel, index, entry);
    if (!yz_am_was_used || entry->rtekind != RTE_RELATION ||
        !yz_is_ao_method(get_rel_relam(entry->relid)))
        return;
    yz_require_exact_target_list(rel);
    if (enable_scan) {
        scan_path_count++;
        yz_add_scan_paths(root, rel, entry);
    }
}

YZ_HOT_PATH static void add_join_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer,
                                       RelOptInfo *inner, JoinType type, JoinPathExtraData *extra)
{
    if (previous_join_hook != nullptr)
        previous_join_hook(root, join, outer, inner, type, extra);
    if (may_run_in_batches())
        yz_add_join_paths(root, join, outer, inner, type, extra);
}

YZ_HOT_PATH static void add_upper_paths(PlannerInfo *root, UpperRelationKind stage,
                                        RelOptInfo *input, RelOptInfo *output, void *extra)
{
    if (previous_upper_hook != nullptr)
        previous_upper_hook(root, stage, input, output, extra);
    if (may_run_in_batches())
        yz_add_upper_paths(root, stage, input, output, extra);
}

static void define_settings(void)
{
    static const struct config_enum_entry debug_modes[] = {
        {"off", YZ_DEBUG_VECTOR_OFF, false},
        {"require", YZ_DEBUG_VECTOR_REQUIRE, false},
        {nullptr}};

    DefineCustomBoolVariable(
        "yezzey.enable_scan", "Scans append-optimized tables with block skipping and read-ahead.",
        "Off uses a plain sequential scan, and runs nothing in batches.", &enable_scan, true,
        PGC_USERSET, GUC_EXPLAIN, nullptr, nullptr, nullptr);
    DefineCustomBoolVariable("yezzey.enable_vector",
                             "Filters, joins and aggregates append-optimized tables in batches.",
                             "Off uses PostgreSQL's own nodes.", &yz_enable_vector, true,
                             PGC_USERSET, GUC_EXPLAIN, nullptr, nullptr, nullptr);
    DefineCustomEnumVariable("yezzey.debug_vector",
                             "Makes it an error to filter, join or aggregate row by row.",
                             "For tests.", &yz_debug_vector, YZ_DEBUG_VECTOR_OFF, debug_modes,
                             PGC_USERSET, GUC_NOT_IN_SAMPLE, nullptr, nullptr, nullptr);
}

void yz_exec_init(void)
{
    const YzNodeMethods *node_methods[] = {&yz_scan_methods,        &yz_aggregate_methods,
                                           &yz_hash_join_methods,   &yz_window_methods,
                                           &yz_topn_filter_methods, &yz_group_topn_filter_methods,
                                           &yz_project_methods};

    define_settings();
    for (Size i = 0; i < lengthof(node_methods); i++)
        RegisterCustomScanMethods(&node_methods[i]->plan_methods);

    previous_planner = planner_hook;
    planner_hook = plan_query;
    previous_scan_hook = set_rel_pathlist_hook;
    set_rel_pathlist_hook = add_scan_paths;
    previous_join_hook = set_join_pathlist_hook;
    set_join_pathlist_hook = add_join_paths;
    previous_upper_hook = create_upper_paths_hook;
    create_upper_paths_hook = add_upper_paths;
}
