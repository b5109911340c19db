/* Builds batches from tuples. */
#ifndef YZ_EXEC_VECTOR_BATCH_BUILDER_H
#define YZ_EXEC_VECTOR_BATCH_BUILDER_H

#include "postgres.h"

#include "exec/vector/batch.h"

typedef struct YzBatchBuilder {
    int column_count;
    YzType *types;
    YzArena *arena; /* holds the current batch */
    Datum **values; /* by column, then by row */
    uint8 **nulls;  /* by column, then by row */
    uint32 row_count;
    Size varlena_bytes; /* total size of the varlena values */
} YzBatchBuilder;

/* Creates a builder in the current memory context, for tuples of type `descriptor`. */
YzBatchBuilder *yz_batch_builder_create(TupleDesc descriptor);

/* Empties `builder`, and invalidates the batch that it returned last. */
void yz_batch_builder_reset(YzBatchBuilder *builder);

/* Copies the tuple in `slot`. Returns false if `builder` is now full and must be finished. */
bool yz_batch_builder_add(YzBatchBuilder *builder, TupleTableSlot *slot);

/* Returns the rows added since `builder` was reset, or nullptr if there are none. */
YzBatch *yz_batch_builder_finish(YzBatchBuilder *builder);

#endif
