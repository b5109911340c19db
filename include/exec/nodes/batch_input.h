/* Reads a child node as batches, whether it returns batches, rows, or both through an Append. */
#ifndef YZ_EXEC_NODES_BATCH_INPUT_H
#define YZ_EXEC_NODES_BATCH_INPUT_H

#include "postgres.h"

#include "exec/nodes/node.h"
#include "exec/runtime/spill.h"
#include "exec/vector/batch_builder.h"

struct YzBatchInput {
    PlanState *child;
    int column_count;
    const YzType *types;
    List *producers;          /* of YzNodeState: the batch nodes at or below `child` */
    YzBatch *delivered_batch; /* set by a producer during ExecProcNode */
    YzBatch *peeked_batch;    /* read by yz_batch_input_is_empty */
    YzBatchBuilder *builder;  /* for the rows of other nodes */
    bool is_exhausted;
};

/* A column of a scanned table. */
typedef struct YzScanColumnRef {
    YzNodeState *scan;
    AttrNumber attribute;
} YzScanColumnRef;

/*
 * Creates an input for the initialized `child`, in the current memory context. The batch nodes at
 * or below `child` then return batches instead of rows.
 */
YzBatchInput *yz_batch_input_create(PlanState *child);

/* Returns the next batch of `input`, valid until the next call, or nullptr at the end. */
YzBatch *yz_batch_input_next(YzBatchInput *input);

/*
 * Returns the next batch of the current partition of `spill`, or of `input` if `spill` has no
 * current partition.
 */
YzBatch *yz_batch_input_next_or_spilled(YzBatchInput *input, YzSpill *spill);

/*
 * Returns whether `input` has no more rows. Reads ahead one batch, which invalidates the previous
 * one and is returned by the next yz_batch_input_next.
 */
bool yz_batch_input_is_empty(YzBatchInput *input);

/* Restarts `input` from its first row. */
void yz_batch_input_rescan(YzBatchInput *input);

/*
 * Returns a list of YzScanColumnRef: the scan columns that supply column `column_index` of `input`
 * unchanged. Removing a row from such a scan removes only rows with its value in this column.
 */
List *yz_batch_input_trace_column(YzBatchInput *input, int column_index);

#endif
