/*
 * The base of all batch nodes. Each produces batches in the layout of its scan tuple. A parent that
 * is a batch node consumes those directly; any other parent gets rows.
 *
 * In a plan, custom_exprs holds the quals that run in batches, and qual those that follow, row by
 * row. Children are in lefttree and righttree.
 */
#ifndef YZ_EXEC_NODES_NODE_H
#define YZ_EXEC_NODES_NODE_H

#include "postgres.h"

#include "exec/aggregate/agg_hash_table.h"
#include "exec/expr/expr.h"
#include "nodes/extensible.h"
#include "utils/sortsupport.h"

typedef struct YzNodeState YzNodeState;
typedef struct YzBatchInput YzBatchInput;

/* Whether the parent reads all rows. The last field of custom_private, if there are batch quals. */
typedef enum YzFetchMode {
    YZ_FETCH_ALL,
    YZ_FETCH_CALLER_LIMIT, /* all, unless ExecutorRun is given a row count */
    YZ_FETCH_PARTIAL       /* the parent may stop after any row */
} YzFetchMode;

/* The running query if ExecutorRun was given a row count for it, and otherwise nullptr. */
extern const EState *yz_bounded_run;

typedef struct YzNodeMethods {
    CustomScanMethods plan_methods; /* must be first: a plan points to it */
    const CustomExecMethods *exec_methods;
    Size state_size; /* of the struct that starts with YzNodeState */

    void (*begin)(YzNodeState *node);

    /* Returns the next batch that passed yz_node_filter, valid until the next call, or nullptr. */
    YzBatch *(*next_batch)(YzNodeState *node);
    void (*rescan)(YzNodeState *node);

    /* The rest are optional. */
    void (*end)(YzNodeState *node);
    void (*explain)(YzNodeState *node, List *ancestors, struct ExplainState *explain);

    /* Implements yz_batch_input_trace_column for a column of the node's scan tuple. */
    List *(*trace_column)(YzNodeState *node, int column_index);
} YzNodeMethods;

struct YzNodeState {
    CustomScanState state;
    const YzNodeMethods *methods;
    ExprContext *expr_context;
    List *batch_quals;   /* custom_exprs, compiled */
    YzBatchInput *outer; /* nullptr without such a child */
    YzBatchInput *inner;
    bool was_rescanned;

    /* Used when the parent consumes batches. */
    YzBatchInput *consumer;
    List *append_nodes;     /* the Append nodes in between */
    int *output_column_map; /* by target list entry: the column that it refers to, or -1 */
    List *computed_outputs; /* of YzExpr: the entries that map to -1 */

    /* Used when the parent consumes rows, which are formed in slices that fit the CPU cache. */
    YzBatch *batch;
    uint32 row_index; /* the current row of `batch` */
    uint32 slice_start;
    uint32 slice_row_count;
    YzArena *slice_arena;
    TupleTableSlot *slot;
    bool should_project;
    int row_column_count;
    int *row_column_map; /* the column of `batch` for each of row_columns */
    YzRowColumn *row_columns;

    /* Optional. Called for each row of `batch` that is stored in a slot. */
    void (*set_row_tid)(YzNodeState *node, uint32 row_index);

    /*
     * If the parent may stop early, rows that PostgreSQL would never reach must raise no error.
     * `batch_quals` is then evaluated speculatively. Where that fails, `is_unfiltered` is set, and
     * each row of the batch is tested with `fallback_qual` when it is fetched.
     */
    ExprState *fallback_qual;
    bool is_unfiltered;
};

/* The kinds of batch node. */
extern const YzNodeMethods yz_scan_methods;
extern const YzNodeMethods yz_aggregate_methods;
extern const YzNodeMethods yz_hash_join_methods;
extern const YzNodeMethods yz_window_methods;
extern const YzNodeMethods yz_topn_filter_methods;
extern const YzNodeMethods yz_group_topn_filter_methods;
extern const YzNodeMethods yz_project_methods;

/* The executor callbacks of every node without parallel state. */
extern const CustomExecMethods yz_node_exec_methods;

/* CreateCustomScanState: allocates the state of the batch node `plan`. */
Node *yz_node_create(CustomScan *plan);

/*
 * BeginCustomScan: compiles the batch quals of `state`, initializes its children with `estate` and
 * `flags`, and calls the node's `begin`.
 */
void yz_node_begin(CustomScanState *state, EState *estate, int flags);

/* ExecCustomScan: returns the next row of `state`, or delivers its next batch to its consumer. */
TupleTableSlot *yz_node_execute(CustomScanState *state);

/* ReScanCustomScan: restarts `state` and its outer child. The node's `rescan` handles the inner. */
void yz_node_rescan(CustomScanState *state);

/* EndCustomScan: calls the node's `end`, and ends the children of `state`. */
void yz_node_end(CustomScanState *state);

/* ExplainCustomScan: adds the batch quals of `state`, and calls the node's `explain`. */
void yz_node_explain(CustomScanState *state, List *ancestors, struct ExplainState *explain);

/* Returns the plan node that `node` executes. */
static inline CustomScan *yz_node_get_plan(const YzNodeState *node)
{
    return (CustomScan *)node->state.ss.ps.plan;
}

/* Returns the methods of `plan`, or nullptr if it is not a batch node. */
const YzNodeMethods *yz_plan_get_methods(const Plan *plan);

/* Returns whether `plan` is a batch node whose target list can be evaluated in batches. */
bool yz_plan_returns_batches(const Plan *plan);

/* Returns the indexes of the columns of the scan tuple of `node` that `expressions` read. */
Bitmapset *yz_node_get_columns(const YzNodeState *node, List *expressions);

/*
 * Creates the table for the grouping fields of `node`. The columns of its scan tuple from index
 * `first_column` on are the aggregates.
 */
YzAggHashTable *yz_node_create_agg_hash_table(const YzNodeState *node, int first_column);

/*
 * Returns the rows of `batch` that are in `row_mask` and pass the batch quals of `node`, or nullptr
 * if there are none or `batch` is nullptr. A `row_mask` of nullptr means all rows. `always_true`,
 * unless nullptr, marks the quals that every row is known to pass.
 */
[[nodiscard]] YzBatch *yz_node_filter(YzNodeState *node, YzBatch *batch, const uint8 *row_mask,
                                      const bool *always_true);

/* Returns the next row of the batch node `state`, before qual and projection, or an empty slot. */
TupleTableSlot *yz_node_next_row(ScanState *state);

/*
 * Prepares the zeroed `sort_support` from `fields`, which is indexed by YZ_TOPN_KEY and the
 * constants after it. Returns the index of the key column.
 */
int yz_topn_prepare_sort_support(List *fields, SortSupport sort_support);

/* Adds the property `label` with `expressions`, deparsed for `node`, unless the list is empty. */
void yz_node_explain_expressions(YzNodeState *node, const char *label, List *expressions,
                                 List *ancestors, struct ExplainState *explain);

/* Adds the property "Disk Usage" under EXPLAIN ANALYZE, if `bytes` is positive. */
void yz_explain_disk_usage(int64 bytes, struct ExplainState *explain);

#endif
