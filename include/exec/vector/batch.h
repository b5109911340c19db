/* A batch: a set of rows as one vector per column. Each column is loaded on first use. */
#ifndef YZ_EXEC_VECTOR_BATCH_H
#define YZ_EXEC_VECTOR_BATCH_H

#include "postgres.h"

#include "exec/vector/selection_bitmap.h"
#include "exec/vector/vector_ops.h"
#include "executor/tuptable.h"

/*
 * Batches are dense: a filter makes a new batch whose columns are gathered from its parent's, so
 * kernels never see a selection vector.
 */
typedef struct YzBatch {
    uint32 row_count; /* never 0 */
    int column_count;
    const YzVector **columns; /* nullptr until loaded; read through yz_batch_get_column */
    YzArena *arena;           /* holds the batch and everything that is computed from it */

    /* Produces a column that is not loaded yet, from `load_context` and `parent`. */
    const YzVector *(*load_column)(struct YzBatch *batch, int column_index);
    void *load_context;
    struct YzBatch *parent;

    /* Each row's index in `parent`; read through yz_batch_get_selection. */
    const uint32 *selection;
    const YzSelectionBitmap *selection_bitmap; /* if set, `selection` is derived from it */
    List *composed_batches; /* the same rows, selected directly from earlier ancestors */

    bool is_distinct; /* no two rows are equal, so deduplication is useless */
} YzBatch;

/* Returns the index in `batch->parent` of each row, or nullptr if `batch` is not a selection. */
static inline const uint32 *yz_batch_get_selection(const YzBatch *batch)
{
    if (batch->selection == nullptr && batch->selection_bitmap != nullptr)
        unconstify(YzBatch *, batch)->selection =
            yz_selection_bitmap_to_selection(batch->arena, batch->selection_bitmap);
    return batch->selection;
}

/*
 * Returns a batch in `arena` with no column loaded. The caller sets `columns` or `load_column`.
 * `row_count` must be positive.
 */
YzBatch *yz_batch_create(YzArena *arena, uint32 row_count, int column_count);

/* Returns column `column_index` of `batch`, loading it if necessary. */
static inline const YzVector *yz_batch_get_column(YzBatch *batch, int column_index)
{
    Assert(column_index >= 0 && column_index < batch->column_count);
    Assert(batch->columns[column_index] != nullptr || batch->load_column != nullptr);

    if (batch->columns[column_index] == nullptr)
        batch->columns[column_index] = batch->load_column(batch, column_index);
    return batch->columns[column_index];
}

/*
 * Returns a batch in `arena` with the `selected_count` rows of `batch` whose indexes are in
 * `selection`. Indexes may repeat. `selection` is not copied.
 */
YzBatch *yz_batch_select(YzArena *arena, YzBatch *batch, const uint32 *selection,
                         uint32 selected_count);

/*
 * Returns the rows of `batch` that are set in `mask`: `batch` itself if all are, and nullptr if
 * none is. The result is valid until `batch->arena` is reset.
 */
[[nodiscard]] YzBatch *yz_batch_filter(YzBatch *batch, const uint8 *mask);

/*
 * Returns the rows of `batch` that are set in the bitmap `bits`: `batch` itself if all are, and
 * nullptr if none is. `bits` is not copied.
 */
[[nodiscard]] YzBatch *yz_batch_filter_bits(YzBatch *batch, const uint64 *bits);

/*
 * Returns a batch with the rows of `batch`, whose column i is column `column_map[i]` of `batch`.
 * The caller must set the columns that map to -1. `column_map` is not copied.
 */
YzBatch *yz_batch_remap(YzBatch *batch, const int *column_map, int column_count);

/* Returns a batch with the columns of `left` and then those of `right`. Row counts must match. */
YzBatch *yz_batch_concatenate(YzArena *arena, YzBatch *left, YzBatch *right);

/*
 * Returns the index in `batch` of each row of `subset`, which yz_batch_filter made from it, or
 * nullptr if they are the same batch.
 */
static inline const uint32 *yz_batch_get_selection_within(const YzBatch *subset,
                                                          const YzBatch *batch)
{
    return subset == batch ? nullptr : yz_batch_get_selection(subset);
}

/* A column as an array of Datums, for conversion to rows. */
typedef struct YzRowColumn {
    int slot_index; /* the column's index in the tuple slot */
    const Datum *values;
    const uint8 *nulls; /* may be nullptr */
} YzRowColumn;

/* Converts column `column_index` of `batch` to Datums, for yz_store_row to put at `slot_index`. */
YzRowColumn yz_make_row_column(YzBatch *batch, int column_index, int slot_index);

/* Stores row `row_index` of `columns` in the virtual `slot`, whose other columns do not change. */
static inline void yz_store_row(TupleTableSlot *slot, const YzRowColumn *columns, int column_count,
                                uint32 row_index)
{
    Datum *values = slot->tts_values;
    bool *isnull = slot->tts_isnull;

    if (unlikely(TTS_SHOULDFREE(slot)))
        ExecClearTuple(slot);
    for (int i = 0; i < column_count; i++) {
        const YzRowColumn *column = &columns[i];

        values[column->slot_index] = column->values[row_index];
        isnull[column->slot_index] = column->nulls != nullptr && column->nulls[row_index];
    }
    slot->tts_flags &= ~TTS_FLAG_EMPTY;
    slot->tts_nvalid = (AttrNumber)slot->tts_tupleDescriptor->natts;
}

#endif
