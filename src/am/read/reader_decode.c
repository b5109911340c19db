/* Decodes the reader's current batch, into column vectors or row by row. */
#include "am/read/reader_state.h"

#include "am/base/datum.h"
#include "am/base/row_number.h"
#include "format/vector_builder.h"

void yz_reader_reset_batch(YzReader *reader)
{
    yz_arena_reset(reader->batch_arena);
    memset(reader->vectors, 0, (reader->desc->natts + 1) * sizeof(YzVector *));
    reader->images = nullptr;
    reader->transposed.column_count = 0;
    reader->row_numbers = nullptr;
}

static bool is_stored_by_column(const YzReader *reader)
{
    return reader->is_columnar && reader->block.range_state->stripe != nullptr;
}

static void decode_column(YzReader *reader, AttrNumber column, YzVector *vector)
{
    Assert(reader->block.range_state->stripe != nullptr);

    const char *data = yz_reader_get_block_data(reader, column);

    yz_arena_reset(reader->decode_arena);
    yz_stripe_decode_block(reader->block.range_state->stripe, reader->rel, reader->desc, column,
                           reader->block.index, data, yz_arena_get_allocator(reader->batch_arena),
                           yz_arena_get_allocator(reader->decode_arena), vector);
}

static const YzRowImage **get_row_images(YzReader *reader)
{
    if (reader->images)
        return reader->images;

    const YzBlock *block = &reader->block;
    const YzRowImage **images =
        yz_arena_alloc(reader->batch_arena, block->row_count * sizeof(void *));
    MemoryContext old_context = MemoryContextSwitchTo(reader->batch_arena->context);

    if (block->range_state->stripe) {
        YzVector vector;

        decode_column(reader, YZ_WHOLE_ROW_COLUMN, &vector);
        for (uint32 row = 0; row < block->row_count; row++)
            images[row] =
                (const void *)yz_vector_get_entry(&vector, yz_vector_get_code(&vector, row));
    } else {
        for (uint32 row = 0; row < block->row_count; row++)
            images[row] =
                PG_DETOAST_DATUM(block->range_state->delta_rows[block->start_position + row].image);
    }
    MemoryContextSwitchTo(old_context);
    return reader->images = images;
}

/*
 * Transposes the read-ahead columns at first. Once `requested_column` is another one, transposes
 * all the remaining columns, so that the rows are deformed at most twice.
 */
static void transpose_rows(YzReader *reader, AttrNumber requested_column)
{
    AttrNumber *columns = palloc(reader->desc->natts * sizeof(AttrNumber));
    bool should_transpose_all = !bms_is_member(requested_column, reader->options.columns) ||
                                reader->transposed.column_count > 0;
    int column_count = 0;

    for (int column = 1; column <= reader->desc->natts; column++) {
        if (reader->vectors[column] == nullptr &&
            (should_transpose_all || bms_is_member(column, reader->options.columns)))
            columns[column_count++] = (AttrNumber)column;
    }
    reader->transposed = yz_transpose_rows(get_row_images(reader), reader->block.row_count,
                                           reader->desc, columns, column_count);
}

/* Returns the index of `column` in `transposed`, or -1. */
static int find_transposed_column(const YzTransposedRows *transposed, AttrNumber column)
{
    for (int index = 0; index < transposed->column_count; index++) {
        if (transposed->columns[index] == column)
            return index;
    }
    return -1;
}

static void build_vector_from_rows(YzReader *reader, AttrNumber column, YzVector *vector)
{
    if (find_transposed_column(&reader->transposed, column) < 0)
        transpose_rows(reader, column);

    YzPlainValues values = yz_transposed_get_values(
        &reader->transposed, find_transposed_column(&reader->transposed, column));
    yz_check_encoding(
        yz_vector_from_values(&values, yz_arena_get_allocator(reader->batch_arena), vector));
}

const YzVector *yz_reader_get_column(YzReader *reader, AttrNumber column)
{
    Assert(column >= 1 && column <= reader->desc->natts);
    if (reader->vectors[column])
        return reader->vectors[column];

    YzVector *vector = yz_arena_alloc(reader->batch_arena, sizeof(YzVector));
    MemoryContext old_context = MemoryContextSwitchTo(reader->batch_arena->context);
    bool is_dropped = TupleDescAttr(reader->desc, column - 1)->attisdropped;

    if (!is_dropped && !is_stored_by_column(reader))
        build_vector_from_rows(reader, column, vector);
    else if (!is_dropped &&
             yz_stripe_has_column(reader->block.range_state->stripe, reader->desc, column))
        decode_column(reader, column, vector);
    else
        yz_make_missing_vector(reader->desc, column, reader->block.row_count,
                               yz_arena_get_allocator(reader->batch_arena), vector);
    MemoryContextSwitchTo(old_context);
    return reader->vectors[column] = vector;
}

void yz_reader_fetch_columns(YzReader *reader, const Bitmapset *columns)
{
    AttrNumber stored_columns[MaxHeapAttributeNumber];
    int column_count = 0;

    if (!is_stored_by_column(reader))
        return;
    for (int column = -1; (column = bms_next_member(columns, column)) >= 0;) {
        if (reader->vectors[column] == nullptr &&
            yz_stripe_has_column(reader->block.range_state->stripe, reader->desc,
                                 (AttrNumber)column))
            stored_columns[column_count++] = (AttrNumber)column;
    }
    if (column_count > 0)
        yz_reader_fetch_blocks(reader, stored_columns, column_count);
}

/*
 * Reads the read-ahead columns, after adding the requested ones if `required_columns` is nullptr.
 */
static void prepare_columns(YzReader *reader, const Bitmapset *required_columns, int start_index,
                            int end_index)
{
    for (int column = start_index + 1; required_columns == nullptr && column <= end_index; column++)
        yz_reader_add_column(reader, (AttrNumber)column);
    yz_reader_fetch_columns(reader, reader->options.columns);
}

void yz_reader_get_row(YzReader *reader, uint32 row, const Bitmapset *required_columns,
                       int start_index, int *end_index, Datum *values, bool *nulls)
{
    Assert(row < reader->block.row_count);
    Assert(start_index >= 0 && *end_index <= reader->desc->natts);
    if (!is_stored_by_column(reader)) {
        if (reader->images == nullptr && !reader->is_columnar) {
            /* Requesting any column makes read-ahead fetch the whole-row blocks. */
            prepare_columns(reader, nullptr, 0, 1);
            yz_reader_read_ahead(reader);
        }
        yz_row_image_deform(get_row_images(reader)[row], reader->desc, values, nulls);
        *end_index = reader->desc->natts;
        return;
    }

    bool is_prepared = false;
    for (int i = start_index; i < *end_index; i++) {
        const YzVector *vector = reader->vectors[i + 1];

        if (vector == nullptr && required_columns != nullptr &&
            !bms_is_member(i + 1, required_columns)) {
            nulls[i] = true;
            continue;
        }
        if (unlikely(vector == nullptr)) {
            if (!is_prepared)
                prepare_columns(reader, required_columns, start_index, *end_index);
            is_prepared = true;
            vector = yz_reader_get_column(reader, (AttrNumber)(i + 1));
        }
        values[i] = yz_vector_get_datum(vector, row, &nulls[i]);
    }
}

ItemPointerData yz_reader_get_tid(YzReader *reader, uint32 row)
{
    Assert(row < reader->block.row_count);

    const YzBlock *block = &reader->block;
    YzStripeMetadata *stripe = block->range_state->stripe;

    if (stripe == nullptr)
        return yz_row_to_tid(block->range_state->delta_rows[block->start_position + row].row);
    if (yz_stripe_is_dense(&stripe->tuple.stripe))
        return yz_row_to_tid(stripe->tuple.stripe.first_row + block->start_position + row);
    if (reader->row_numbers == nullptr) {
        int64 *row_numbers = yz_arena_alloc(reader->batch_arena, block->row_count * sizeof(int64));

        yz_stripe_get_row_numbers(stripe, block->start_position, block->row_count, row_numbers);
        reader->row_numbers = row_numbers;
    }
    return yz_row_to_tid(reader->row_numbers[row]);
}

YzXactInfo yz_reader_get_inserter(const YzReader *reader, uint32 row, bool *moved)
{
    Assert(row < reader->block.row_count);

    const YzScanRangeState *range_state = reader->block.range_state;

    *moved = range_state->stripe != nullptr && range_state->stripe->tuple.stripe.moved;
    if (range_state->stripe)
        return range_state->stripe->tuple.xacts.inserter;
    return range_state->delta_rows[reader->block.start_position + row].inserter;
}
