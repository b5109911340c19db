/*
 * Batches that select, remap or concatenate the columns of other batches.
 *
 * Derived batches form a tree and copy nothing until a column is read. The read then skips the
 * remapping and concatenating batches and composes the selection vectors on its path, so a column
 * is gathered once, however many filters and joins precede its use.
 */
#include "postgres.h"

#include "base/bitmap.h"
#include "base/compat.h"
#include "exec/vector/batch.h"

YzBatch *yz_batch_create(YzArena *arena, uint32 row_count, int column_count)
{
    Assert(row_count > 0);
    Assert(column_count >= 0);

    YzBatch *batch = YZ_ZEROS(arena, YzBatch, 1);

    batch->row_count = row_count;
    batch->column_count = column_count;
    batch->columns = YZ_ZEROS(arena, const YzVector *, column_count);
    batch->arena = arena;
    return batch;
}

static const YzVector *load_remapped_column(YzBatch *batch, int column_index)
{
    return yz_batch_get_column(batch->parent, ((const int *)batch->load_context)[column_index]);
}

static const YzVector *load_concatenated_column(YzBatch *batch, int column_index)
{
    int left_count = batch->parent->column_count;

    return column_index < left_count
               ? yz_batch_get_column(batch->parent, column_index)
               : yz_batch_get_column(batch->load_context, column_index - left_count);
}

YzBatch *yz_batch_remap(YzBatch *batch, const int *column_map, int column_count)
{
    YzBatch *remapped = yz_batch_create(batch->arena, batch->row_count, column_count);

    remapped->load_column = load_remapped_column;
    remapped->parent = batch;
    remapped->load_context = (void *)column_map;
    return remapped;
}

YzBatch *yz_batch_concatenate(YzArena *arena, YzBatch *left, YzBatch *right)
{
    Assert(left->row_count == right->row_count);

    YzBatch *result =
        yz_batch_create(arena, left->row_count, left->column_count + right->column_count);

    result->load_column = load_concatenated_column;
    result->parent = left;
    result->load_context = right;
    return result;
}

/*
 * Follows `*column_index` through remapping and concatenating batches, and updates it. Returns the
 * first batch that has the column loaded or is of another kind.
 */
static YzBatch *find_source_batch(YzBatch *batch, int *column_index)
{
    while (batch->columns[*column_index] == nullptr) {
        if (batch->load_column == load_remapped_column) {
            *column_index = ((const int *)batch->load_context)[*column_index];
            batch = batch->parent;
        } else if (batch->load_column != load_concatenated_column) {
            break;
        } else if (*column_index < batch->parent->column_count) {
            batch = batch->parent;
        } else {
            *column_index -= batch->parent->column_count;
            batch = batch->load_context;
        }
    }
    return batch;
}

/*
 * Returns a batch that selects the rows of `batch` directly from `middle->parent`. `middle` is a
 * selecting ancestor of `batch`. The result is cached for the other columns.
 */
static YzBatch *compose_selections(YzBatch *batch, YzBatch *middle)
{
    ListCell *cell;

    foreach (cell, batch->composed_batches) {
        if (((YzBatch *)lfirst(cell))->load_context == middle)
            return lfirst(cell);
    }

    uint32 *selection = YZ_ARRAY(batch->arena, uint32, batch->row_count);
    YzBatch *composed = yz_batch_select(batch->arena, middle->parent, selection, batch->row_count);
    MemoryContext old_context = MemoryContextSwitchTo(batch->arena->context);

    const uint32 *parent_rows = yz_batch_get_selection(middle);
    const uint32 *middle_rows = yz_batch_get_selection(batch);

    for (uint32 i = 0; i < composed->row_count; i++)
        selection[i] = parent_rows[middle_rows[i]];
    composed->load_context = middle;
    batch->composed_batches = lappend(batch->composed_batches, composed);
    MemoryContextSwitchTo(old_context);
    return composed;
}

static const YzVector *load_selected_column(YzBatch *batch, int column_index)
{
    YzBatch *source = find_source_batch(batch->parent, &column_index);

    if (source->columns[column_index] == nullptr && source->load_column == load_selected_column)
        return yz_batch_get_column(compose_selections(batch, source), column_index);
    if (batch->selection_bitmap != nullptr)
        return yz_selection_bitmap_filter(batch->arena, batch->selection_bitmap,
                                          yz_batch_get_column(source, column_index));
    return yz_vector_gather(batch->arena, yz_batch_get_column(source, column_index),
                            batch->selection, batch->row_count);
}

YzBatch *yz_batch_select(YzArena *arena, YzBatch *batch, const uint32 *selection,
                         uint32 selected_count)
{
    YzBatch *selected = yz_batch_create(arena, selected_count, batch->column_count);

    selected->load_column = load_selected_column;
    selected->parent = batch;
    selected->selection = selection;
    return selected;
}

static YzBatch *select_by_bitmap(YzBatch *batch, const YzSelectionBitmap *bitmap)
{
    Assert(bitmap->row_count == batch->row_count);

    YzBatch *filtered = yz_batch_select(batch->arena, batch, nullptr, bitmap->selected_count);

    filtered->selection_bitmap = bitmap;
    return filtered;
}

YzBatch *yz_batch_filter(YzBatch *batch, const uint8 *mask)
{
    Assert(mask != nullptr);

    YzArena *arena = batch->arena;
    uint32 selected_count = yz_mask_count(mask, batch->row_count);

    if (selected_count == 0 || selected_count == batch->row_count)
        return selected_count == 0 ? nullptr : batch;

    YzBatch *filtered =
        yz_should_filter_with_simd(batch->row_count, selected_count)
            ? select_by_bitmap(batch, yz_selection_bitmap_from_mask(arena, mask, batch->row_count,
                                                                    selected_count))
            : yz_batch_select(arena, batch,
                              yz_mask_to_selection(arena, mask, batch->row_count, selected_count),
                              selected_count);

    filtered->is_distinct = batch->is_distinct;
    return filtered;
}

YzBatch *yz_batch_filter_bits(YzBatch *batch, const uint64 *bits)
{
    uint32 selected_count = yz_bitmap_count(bits, 0, batch->row_count);

    if (selected_count == batch->row_count ||
        !yz_should_filter_with_simd(batch->row_count, selected_count))
        return yz_batch_filter(batch, yz_mask_from_bits(batch->arena, bits, batch->row_count));
    return select_by_bitmap(
        batch, yz_selection_bitmap_from_bits(batch->arena, bits, batch->row_count, selected_count));
}

YzRowColumn yz_make_row_column(YzBatch *batch, int column_index, int slot_index)
{
    const YzVector *vector = yz_batch_get_column(batch, column_index);

    return (YzRowColumn){slot_index, yz_vector_get_datums(batch->arena, vector), vector->nulls};
}
