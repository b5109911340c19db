/* The internals of the scan node, shared by its files. */
#ifndef YZ_EXEC_NODES_SCAN_STATE_H
#define YZ_EXEC_NODES_SCAN_STATE_H

#include "postgres.h"

#include "exec/expr/pruning.h"
#include "exec/nodes/scan_pushdown.h"

/* The counters that EXPLAIN ANALYZE shows. */
typedef enum YzScanCounter {
    YZ_COUNT_BLOCKS_READ,
    YZ_COUNT_BLOCKS_SKIPPED,
    YZ_COUNT_BLOCKS_FROM_STATS,
    YZ_COUNT_DELTA_ROWS,
    YZ_COUNT_STORE_REQUESTS,
    YZ_COUNT_STORE_BYTES,
    YZ_COUNT_STORE_WAIT_US,
    YZ_COUNT_CACHE_BYTES,
    YZ_SCAN_COUNTER_COUNT
} YzScanCounter;

/* The state of a parallel scan, in dynamic shared memory. */
typedef struct YzParallelScanState {
    YzSharedScan scan;
    pg_atomic_uint64 counters[YZ_SCAN_COUNTER_COUNT]; /* summed over the workers */
} YzParallelScanState;

typedef struct YzScanNodeState {
    YzNodeState node;
    YzReader *reader; /* nullptr before the scan and after it */
    YzArena *arena;   /* reset for each slice */
    const YzReaderBatch *reader_batch;
    YzBatch *slice; /* the current rows of reader_batch, before the quals */
    uint32 slice_start;
    uint32 slice_row_count;
    uint32 max_slice_rows; /* 0 until the first slice has been measured */
    bool is_started;
    bool is_finished;
    bool can_scan_backward;

    Bitmapset *early_attributes; /* read ahead */
    Bitmapset *late_attributes;  /* fetched on first use */
    bool has_fetched_late;       /* for reader_batch */

    YzPruner *pruner;
    bool *always_true;   /* by qual: every row of reader_batch passes it */
    List *block_filters; /* attached by parent nodes */
    YzStatsAggCallback stats_agg_callback;
    void *stats_agg_argument;
    AttrNumber *output_attributes; /* for stats_agg_callback */

    struct YzScanNodeState *next_sibling; /* a circular list of the scans under one Append */
    bool has_prefetched;
    int64 prefetched_bytes;

    YzParallelScanState *shared; /* nullptr unless the scan is parallel */
    int64 counters[YZ_SCAN_COUNTER_COUNT];
} YzScanNodeState;

/* Returns all quals of the scan `node`: those that run in batches, and then the others. */
List *yz_scan_node_get_quals(const YzNodeState *node);

/* Returns the attribute numbers that `expressions` read in the scan `node`. */
Bitmapset *yz_scan_node_get_attributes(const YzNodeState *node, List *expressions);

/* Returns a new reader with `options` for the table and snapshot of `scan`. */
YzReader *yz_scan_node_begin_reader(const YzScanNodeState *scan, const YzReaderOptions *options);

/* Begins `scan->reader`, unless it is open. */
void yz_scan_node_open_reader(YzScanNodeState *scan);

/* Ends `scan->reader`, if it is open, and adds its counters to those of `scan`. */
void yz_scan_node_close_reader(YzScanNodeState *scan);

/* Adds the counters of `reader` to `counters`, which is indexed by YzScanCounter. */
void yz_scan_node_add_counters(const YzReader *reader, int64 *counters);

/*
 * Returns the next rows of `scan->reader` in `direction` that pass the batch quals, valid until the
 * next call, or nullptr at the end.
 */
YzBatch *yz_scan_node_read_batch(YzScanNodeState *scan, ScanDirection direction);

/* Adds `scan` to the circular list of the scans under its Append. Call during initialization. */
void yz_scan_node_link_siblings(YzScanNodeState *scan);

/* Starts prefetching for `first` and the scans that follow it under the same Append. */
void yz_scan_node_prefetch_siblings(YzScanNodeState *first);

/*
 * YzReaderOptions.should_read_block, with the scan as `argument`: applies the block filters and the
 * quals to `block`.
 */
bool yz_scan_node_should_read_block(void *argument, const YzBlock *block);

/*
 * YzReaderOptions.aggregate_from_stats, with the scan as `argument`: offers `block` to the scan's
 * YzStatsAggCallback if all its rows pass the quals.
 */
bool yz_scan_node_aggregate_from_stats(void *argument, const YzBlock *block, bool is_dry_run);

#endif
