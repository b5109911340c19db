/* Work that parent nodes push down into a scan. Call these functions before the scan starts. */
#ifndef YZ_EXEC_NODES_SCAN_PUSHDOWN_H
#define YZ_EXEC_NODES_SCAN_PUSHDOWN_H

#include "postgres.h"

#include "am/read/reader.h"
#include "exec/nodes/batch_input.h"

/* Returns false if the statistics of column `attribute` show that no row of `block` is needed. */
typedef bool (*YzBlockFilter)(void *argument, const YzBlock *block, AttrNumber attribute);

/*
 * Makes the scan of `column_ref` skip each block for which `callback`, given `argument`, is false.
 */
void yz_scan_node_add_block_filter(const YzScanColumnRef *column_ref, YzBlockFilter callback,
                                   void *argument);

/*
 * Makes the scan of `column_ref` read ahead only that column and those of its quals, and fetch the
 * others on first use. Returns whether that can avoid any fetch.
 */
bool yz_scan_node_enable_late_fetch(const YzScanColumnRef *column_ref);

typedef struct YzPrescanCallbacks {
    /* Receives each block whose rows all pass the quals. Such a block is not read. */
    void (*visit_block)(void *argument, const YzBlock *block, AttrNumber attribute);

    /* Optional. Receives the other rows that pass, with the index of the scanned column. */
    void (*visit_rows)(void *argument, YzBatch *batch, int column_index);
    void *argument;
} YzPrescanCallbacks;

/*
 * Passes the whole table of `column_ref` to `callbacks`, even in a parallel scan. The scan's own
 * reader keeps its position.
 */
void yz_scan_node_prescan(const YzScanColumnRef *column_ref, const YzPrescanCallbacks *callbacks);

/*
 * Aggregates `block`, whose rows all pass the quals, from its statistics, or returns false to have
 * it read. If `is_dry_run`, only returns whether it could. `attributes` holds the table's attribute
 * number, or 0, for each output column of the scan.
 */
typedef bool (*YzStatsAggCallback)(void *argument, const YzBlock *block,
                                   const AttrNumber *attributes, bool is_dry_run);

/* Makes the scan `node`, which must have a consumer, offer blocks to `callback` with `argument`. */
void yz_scan_node_set_stats_agg_callback(YzNodeState *node, YzStatsAggCallback callback,
                                         void *argument);

#endif
