/*
 * Scan paths for append-optimized tables. The batch scan replaces the sequential scan, and index
 * and bitmap paths are charged for the blocks that they decode and fetch.
 */
#include "postgres.h"

#include <math.h>

#include "access/amapi.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "am/base/relation_kind.h"
#include "am/catalog/options.h"
#include "base/compat.h"
#include "exec/nodes/node.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "planner/hooks.h"
#include "planner/paths_join.h"
#include "planner/paths_scan.h"

/* Decoding a value of up to 8 bytes, in units of cpu_operator_cost. */
static constexpr double DECODING_COST = 0.04;

/* Fetching a value from the store, in units of decoding it. */
static constexpr double TRANSFER_COST = 2.0;

/* A synchronous store request, in units of random_page_cost, allowing for cache hits. */
static constexpr double ROUND_TRIP_COST = 25.0;

/* The assumed number of rows in the delta store, where they cost as much as heap rows. */
static constexpr double DELTA_ROWS = 4096.0;

/* Converts rows to heap pages, the unit of the settings for parallel scans. */
static constexpr double ROWS_PER_PAGE = 64.0;

typedef struct TableCostInfo {
    bool is_columnar;
    bool is_remote;
    Cost row_cost; /* of decoding the columns that the query needs */
} TableCostInfo;

static Plan *create_scan_plan(PlannerInfo *, RelOptInfo *rel, CustomPath *path, List *target_list,
                              List *clauses, List *)
{
    CustomScan *scan = makeNode(CustomScan);

    scan->scan.plan.targetlist = target_list;
    scan->scan.plan.qual = extract_actual_clauses(clauses, false);
    scan->scan.scanrelid = rel->relid;
    scan->flags = path->flags;
    scan->custom_private = list_make2(makeInteger(-1), makeBoolean(true));
    scan->methods = &yz_scan_methods.plan_methods;
    return &scan->scan.plan;
}

const CustomPathMethods yz_scan_path_methods = {"YezzeyScan", create_scan_plan};

double yz_get_parallel_divisor(int worker_count)
{
    Assert(worker_count >= 0);

    return worker_count + (parallel_leader_participation || worker_count == 0
                               ? Max(1 - (0.3 * worker_count), 0)
                               : 0);
}

/* Returns false if the query reads a system column that only the table's own slots have. */
static bool init_cost_info(RelOptInfo *rel, Oid relid, List *quals, TableCostInfo *table)
{
    Bitmapset *attributes = nullptr;
    YzTableOptions options;
    double value_count = 0;

    pull_varattnos((Node *)list_make2(rel->reltarget->exprs, quals), rel->relid, &attributes);
    for (int member = -1; (member = bms_next_member(attributes, member)) >= 0;) {
        AttrNumber attribute = (AttrNumber)(member + FirstLowInvalidHeapAttributeNumber);

        if (attribute > 0)
            value_count += Max(rel->attr_widths[attribute - rel->min_attr] / 8.0, 1);
        else if (attribute == InvalidAttrNumber)
            value_count += rel->max_attr;
        else if (attribute != SelfItemPointerAttributeNumber &&
                 attribute != TableOidAttributeNumber)
            return false;
    }

    Relation relation = table_open(relid, NoLock);

    yz_options_read(relation, &options);
    table->is_columnar = yz_is_column_relation(relation);
    table_close(relation, NoLock);
    table->is_remote = options.policy != YZ_POLICY_LOCAL;
    table->row_cost =
        table->is_columnar ? cpu_operator_cost * DECODING_COST * value_count : cpu_tuple_cost;
    return true;
}

/* A fetch by TID decodes a whole block, and on an offloaded table waits for it first. */
static void add_block_fetch_cost(PlannerInfo *root, Path *path, const TableCostInfo *table)
{
    const RelOptInfo *rel = path->parent;
    Selectivity selectivity;
    double correlation = 0;
    Cost ignored_cost;

    if (IsA(path, BitmapHeapPath)) {
        cost_bitmap_tree_node(((BitmapHeapPath *)path)->bitmapqual, &ignored_cost, &selectivity);
    } else if (path->pathtype == T_IndexScan) {
        IndexPath *scan = (IndexPath *)path;
        double page_count;

        ((amcostestimate_function)scan->indexinfo->amcostestimate)(
            root, scan, 1, &ignored_cost, &ignored_cost, &selectivity, &correlation, &page_count);
    } else {
        return;
    }

    double rows_per_block =
        Min(table->is_columnar ? YZ_BLOCK_MAX_ROWS : ROWS_PER_PAGE, rel->tuples);
    double block_count = ceil(rel->tuples / Max(rows_per_block, 1));
    double uncorrelated_blocks = Min(selectivity * rel->tuples, block_count);
    double fetched_blocks =
        uncorrelated_blocks +
        (correlation * correlation * ((selectivity * block_count) - uncorrelated_blocks));

    /* Any plan reads one block, but each iteration of a nested loop may read another. */
    if (path->param_info == nullptr || block_count <= 1)
        fetched_blocks = Max(fetched_blocks - 1, 0);
    path->total_cost +=
        fetched_blocks * ((rows_per_block * table->row_cost) +
                          (table->is_remote ? random_page_cost * ROUND_TRIP_COST : 0));
}

static Path *make_scan_path(PlannerInfo *root, RelOptInfo *rel, const TableCostInfo *table,
                            bool is_batchable, int worker_count)
{
    CustomPath *scan = makeNode(CustomPath);
    Path *path = &scan->path;
    const double divisor = yz_get_parallel_divisor(worker_count);
    const QualCost qual_cost = rel->baserestrictcost;
    Cost cost_per_row = table->row_cost;

    if (is_batchable)
        cost_per_row += qual_cost.per_tuple / YZ_BATCH_SPEEDUP;
    else if (rel->baserestrictinfo != NIL)
        cost_per_row += qual_cost.per_tuple + cpu_tuple_cost;

    scan->methods = &yz_scan_path_methods;
    scan->flags = CUSTOMPATH_SUPPORT_BACKWARD_SCAN | CUSTOMPATH_SUPPORT_PROJECTION;
    path->pathtype = T_CustomScan;
    path->parent = rel;
    path->pathtarget = rel->reltarget;
    path->param_info = get_baserel_parampathinfo(root, rel, rel->lateral_relids);
    path->parallel_aware = worker_count > 0;
    path->parallel_safe = rel->consider_parallel;
    path->parallel_workers = worker_count;
    path->rows =
        clamp_row_est((path->param_info ? path->param_info->ppi_rows : rel->rows) / divisor);
    path->startup_cost = qual_cost.startup + rel->reltarget->cost.startup;
    path->total_cost =
        path->startup_cost + seq_page_cost +
        (((rel->tuples * cost_per_row) + (Min(rel->tuples, DELTA_ROWS) * cpu_tuple_cost)) /
         divisor) +
        (path->rows * (cpu_tuple_cost + rel->reltarget->cost.per_tuple));

    /* Prefetch throughput does not depend on the worker count, so this is not divided. */
    if (table->is_remote)
        path->total_cost += rel->tuples * table->row_cost * TRANSFER_COST;
    if (!yz_is_seqscan_enabled(rel, worker_count > 0))
        yz_disable_path(path);
    return path;
}

/* Drops the plain sequential scan, and corrects the cost of the others. */
static void recost_paths(PlannerInfo *root, RelOptInfo *rel, List **paths,
                         const TableCostInfo *table,
                         void (*add_function)(RelOptInfo *rel, Path *path))
{
    List *old_paths = *paths;
    ListCell *cell;

    *paths = NIL;
    foreach (cell, old_paths) {
        Path *path = lfirst(cell);

        if (path->pathtype != T_SeqScan) {
            add_block_fetch_cost(root, path, table);
            add_function(rel, path);
        }
    }
}

/*
 * The planner gives a scan a physical target list to save a projection, which here would read every
 * column. It does not if a system column is needed, so mark tableoid as needed.
 */
void yz_require_exact_target_list(RelOptInfo *rel)
{
    Relids *needed_by = &rel->attr_needed[TableOidAttributeNumber - rel->min_attr];

    *needed_by = bms_add_member(*needed_by, (int)rel->relid);
}

void yz_add_scan_paths(PlannerInfo *root, RelOptInfo *rel, const RangeTblEntry *entry)
{
    TableCostInfo table;
    ListCell *cell;

    if (entry->inh || entry->tablesample != nullptr ||
        entry->relkind == RELKIND_PARTITIONED_TABLE || IS_DUMMY_REL(rel))
        return;

    List *quals = extract_actual_clauses(rel->baserestrictinfo, false);

    foreach (cell, quals) {
        if (IsA(lfirst(cell), CurrentOfExpr))
            return;
    }
    if (!init_cost_info(rel, entry->relid, quals, &table))
        return;

    bool is_batchable = yz_enable_vector && yz_expr_is_batchable((Node *)quals);
    int worker_count = compute_parallel_worker(rel, ceil(rel->tuples / ROWS_PER_PAGE), -1,
                                               max_parallel_workers_per_gather);

    recost_paths(root, rel, &rel->pathlist, &table, add_path);
    recost_paths(root, rel, &rel->partial_pathlist, &table, add_partial_path);
    add_path(rel, make_scan_path(root, rel, &table, is_batchable, 0));
    if (rel->consider_parallel && bms_is_empty(rel->lateral_relids) && worker_count > 0)
        add_partial_path(rel, make_scan_path(root, rel, &table, is_batchable, worker_count));
}
