/* Hash-partitioned temporary files, for the rows of an operator that exceeds its memory limit. */
#ifndef YZ_EXEC_RUNTIME_SPILL_H
#define YZ_EXEC_RUNTIME_SPILL_H

#include "postgres.h"

#include "exec/vector/batch.h"

typedef struct YzSpill YzSpill;

/* Creates a spill in the current memory context, with no file yet. `types` is not copied. */
YzSpill *yz_spill_create(const YzType *types, int column_count);

/* Discards all partitions of `spill`, and closes their files. */
void yz_spill_reset(YzSpill *spill);

/*
 * Starts a set of partitions for the rows of the current input, unless `spill` has one. Two spills
 * that are repartitioned at the same points return matching partitions in the same order.
 */
void yz_spill_repartition(YzSpill *spill);

/*
 * Appends each row of `batch` to the partition for its element of `hashes`. Calls
 * yz_spill_repartition first.
 */
void yz_spill_write(YzSpill *spill, YzBatch *batch, const uint32 *hashes);

/*
 * Discards the current partition of `spill` and advances to the next, which may be empty. Returns
 * false if none is left.
 */
bool yz_spill_next_partition(YzSpill *spill);

/* Returns how many partitioning passes produced the current partition, or 0 if there is none. */
int yz_spill_get_depth(const YzSpill *spill);

/*
 * Returns the next batch of the current partition of `spill`, or nullptr at its end. The batch is
 * valid until the next call.
 */
YzBatch *yz_spill_read(YzSpill *spill);

/* Restarts the current partition of `spill`, if any, from its first row. */
void yz_spill_rewind(YzSpill *spill);

/* Returns the number of bytes written since `spill` was created. */
int64 yz_spill_get_written_bytes(const YzSpill *spill);

#endif
