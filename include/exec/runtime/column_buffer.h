/*
 * Rows materialized in memory by column, for selection by row index. All appends must precede the
 * first read; a reset starts over.
 */
#ifndef YZ_EXEC_RUNTIME_COLUMN_BUFFER_H
#define YZ_EXEC_RUNTIME_COLUMN_BUFFER_H

#include "postgres.h"

#include "exec/runtime/hash_table.h"
#include "exec/vector/batch.h"

typedef struct YzColumnBuffer YzColumnBuffer;

/* Creates an empty buffer in the current memory context. `types` is not copied. */
YzColumnBuffer *yz_column_buffer_create(const YzType *types, int column_count);

/* Removes all rows from `buffer`, and invalidates the batches that were read from it. */
void yz_column_buffer_reset(YzColumnBuffer *buffer);

/* Returns the number of rows in `buffer`. */
uint32 yz_column_buffer_get_row_count(const YzColumnBuffer *buffer);

/* Returns the memory that `buffer` uses, excluding unused capacity. */
Size yz_column_buffer_get_memory_bytes(const YzColumnBuffer *buffer);

/* Copies the rows of `batch`, which must have the columns of `buffer`, to its end. */
void yz_column_buffer_append(YzColumnBuffer *buffer, YzBatch *batch);

/* Appends one row of nulls to `buffer`. */
void yz_column_buffer_append_nulls(YzColumnBuffer *buffer);

/*
 * Returns the `selected_count` rows of `buffer` whose indexes are in `selection`, which is not
 * copied. The result is valid until `arena` or `buffer` is reset.
 */
YzBatch *yz_column_buffer_select(YzColumnBuffer *buffer, YzArena *arena, const uint32 *selection,
                                 uint32 selected_count);

/*
 * Returns up to YZ_BLOCK_MAX_ROWS rows of `buffer` from `first_row` on, or nullptr if there are
 * none. The result is valid until `arena` or `buffer` is reset.
 */
YzBatch *yz_column_buffer_read(YzColumnBuffer *buffer, YzArena *arena, uint32 first_row);

/*
 * Returns, for each row of `groups`, the row of `buffer` whose index is its group id. No id may be
 * YZ_NO_GROUP. The result is valid until `arena` or `buffer` is reset.
 */
YzBatch *yz_column_buffer_lookup(YzColumnBuffer *buffer, YzArena *arena, const YzGroupIds *groups);

#endif
