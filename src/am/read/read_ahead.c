/*
 * Fetches a scan's stored bytes in two steps.
 *
 * 1. Prefetch. Whenever the scan enters a range or work unit, it asks the driver to prefetch the
 *    required columns of the following stripes, leaving out blocks that will be skipped. It stays
 *    within PREFETCH_BYTES and PREFETCH_RANGE_COUNT of its position. In a parallel scan, a shared
 *    counter assigns each range to one participant.
 * 2. Read. When a block is needed, each column's read buffer is filled with it and the following
 *    blocks that will be read, up to BYTES_PER_READ for all columns together.
 */
#include "am/read/reader_state.h"

#include "utils/memutils.h"

#include "am/base/metapage.h"
#include "smgr/segment_file.h"

/* Limits for each participant of a scan. */
static constexpr int64 PREFETCH_BYTES = (int64)48 << 20;
static constexpr int PREFETCH_RANGE_COUNT = 256;

static constexpr int64 BYTES_PER_READ = (int64)4 << 20;
static constexpr int64 MIN_BYTES_PER_COLUMN_READ = (int64)32 << 10;

/* Fills `columns` with the read-ahead columns that `stripe` stores, and returns their count. */
static int list_stored_columns(const YzReader *reader, const YzStripeMetadata *stripe,
                               AttrNumber *columns)
{
    int column_count = 0;

    for (int column = -1; (column = bms_next_member(reader->options.columns, column)) >= 0;) {
        if (!reader->is_columnar) {
            columns[column_count++] = YZ_WHOLE_ROW_COLUMN;
            break;
        }
        if (yz_stripe_has_column(stripe, reader->desc, (AttrNumber)column))
            columns[column_count++] = (AttrNumber)column;
    }
    return column_count;
}

/* Returns the first block in [`first_block`, `end_block`) that will not be read, or `end_block`. */
static int find_run_end(YzReader *reader, int range_index, int first_block, int end_block)
{
    while (first_block < end_block) {
        YzBlock block = yz_reader_make_block(reader, range_index, first_block);

        if (!yz_reader_will_read_block(reader, &block))
            break;
        first_block++;
    }
    return first_block;
}

/* Returns the number of bytes requested. */
static int64 prefetch_stripe(YzReader *reader, int range_index)
{
    YzScanRangeState *range_state = yz_scan_range_open(reader->ranges, range_index);
    AttrNumber columns[MaxHeapAttributeNumber];
    int column_count = list_stored_columns(reader, range_state->stripe, columns);
    bool is_current_range =
        range_index == reader->range_index && reader->shared == &reader->unshared;
    int64 bytes = 0;

    for (int first_block = is_current_range ? reader->block_index : 0;
         column_count > 0 && first_block < range_state->block_count;) {
        int end_block = find_run_end(reader, range_index, first_block, range_state->block_count);

        if (end_block > first_block) {
            const YzChunk *chunk = yz_scan_range_get_chunk(reader->ranges, range_state);
            YzChunkRange *chunk_ranges = palloc(column_count * sizeof(YzChunkRange));

            for (int i = 0; i < column_count; i++) {
                chunk_ranges[i] = yz_stripe_get_chunk_range(range_state->stripe, chunk, columns[i],
                                                            first_block, end_block);
                bytes += chunk_ranges[i].length;
            }
            yz_smgr_prefetch(YZ_STORAGE_REF(reader->rel, YZ_DEFAULT_IO), chunk_ranges,
                             column_count);
            pfree(chunk_ranges);
        }
        first_block = end_block + 1;
    }
    return bytes;
}

static bool can_prefetch_range(YzReader *reader, int range_index)
{
    const YzStripeTuple *stripe = reader->ranges->items[range_index].stripe;

    if (stripe == nullptr || stripe->stripe.bytes == 0)
        return false;
    reader->open_range_end = Max(reader->open_range_end, range_index + 1);
    return yz_smgr_can_prefetch(
        yz_scan_range_get_chunk(reader->ranges, yz_scan_range_open(reader->ranges, range_index)));
}

static void prefetch_ranges(YzReader *reader, int64 budget_bytes)
{
    int end_index = Min(reader->ranges->count, reader->range_index + PREFETCH_RANGE_COUNT);
    uint64 next_index = pg_atomic_read_u64(&reader->shared->prefetched_range_count);

    while (!bms_is_empty(reader->options.columns) && reader->prefetched_bytes < budget_bytes) {
        int range_index = Max((int)next_index, reader->range_index);

        if (range_index >= end_index)
            break;
        if (!pg_atomic_compare_exchange_u64(&reader->shared->prefetched_range_count, &next_index,
                                            range_index + 1))
            continue;
        next_index = range_index + 1;
        if (can_prefetch_range(reader, range_index)) {
            int64 bytes = prefetch_stripe(reader, range_index);

            reader->ranges->items[range_index].prefetched_bytes += bytes;
            reader->prefetched_bytes += bytes;
        }
    }
}

void yz_reader_read_ahead(YzReader *reader)
{
    if (!reader->should_prefetch)
        return;
    reader->should_prefetch = false;
    prefetch_ranges(reader, PREFETCH_BYTES);
}

int64 yz_reader_prefetch(YzReader *reader, int64 budget_bytes)
{
    int64 previous_bytes = reader->prefetched_bytes;

    yz_reader_list_ranges(reader);
    prefetch_ranges(reader, budget_bytes);
    return reader->prefetched_bytes - previous_bytes;
}

void yz_reader_add_column(YzReader *reader, AttrNumber column)
{
    Assert(column >= 1);
    if (bms_is_member(column, reader->options.columns))
        return;

    MemoryContext old_context = MemoryContextSwitchTo(reader->context);

    if (reader->is_columnar)
        pg_atomic_write_u64(&reader->unshared.prefetched_range_count, 0);
    reader->options.columns = bms_add_member(reader->options.columns, column);
    reader->should_prefetch = true;
    MemoryContextSwitchTo(old_context);
}

static bool is_block_buffered(const YzReader *reader, AttrNumber column)
{
    const YzColumnReadBuffer *read_buffer = &reader->read_buffers[column];

    return read_buffer->range_index == reader->range_index &&
           read_buffer->first_block <= reader->block_index &&
           reader->block_index < read_buffer->end_block;
}

/*
 * Returns the range to read into the buffer of `column`, from the current block to `*end_block`.
 * Marks the buffer as empty until that read has succeeded.
 */
static YzChunkRange plan_read(YzReader *reader, AttrNumber column, int *end_block)
{
    YzScanRangeState *range_state = reader->block.range_state;
    const YzBlockEntry *entries = yz_stripe_get_block_entries(range_state->stripe, column);
    int column_count = reader->is_columnar ? Max(bms_num_members(reader->options.columns), 1) : 1;
    int64 end_offset = entries[reader->block_index].offset +
                       Max(BYTES_PER_READ / column_count, MIN_BYTES_PER_COLUMN_READ);
    YzColumnReadBuffer *read_buffer = &reader->read_buffers[column];

    *end_block = reader->block_index + 1;
    while (*end_block < reader->run_end_block &&
           (int64)entries[*end_block].offset + entries[*end_block].size <= end_offset)
        ++*end_block;

    YzChunkRange range = yz_stripe_get_chunk_range(
        range_state->stripe, yz_scan_range_get_chunk(reader->ranges, range_state), column,
        reader->block_index, *end_block);

    read_buffer->end_block = 0;
    if (read_buffer->capacity < (size_t)range.length ||
        read_buffer->capacity > 2 * BYTES_PER_READ) {
        if (read_buffer->data)
            pfree(read_buffer->data);
        *read_buffer = (YzColumnReadBuffer){};
        read_buffer->data =
            MemoryContextAllocHuge(reader->context, range.length + range.length / 8);
        read_buffer->capacity = range.length + range.length / 8;
    }
    range.buffer = read_buffer->data;
    return range;
}

void yz_reader_fetch_blocks(YzReader *reader, const AttrNumber *columns, int column_count)
{
    Assert(reader->block.range_state->stripe != nullptr);

    YzChunkRange *chunk_ranges =
        yz_arena_alloc(reader->batch_arena, column_count * sizeof(YzChunkRange));
    int *end_blocks = yz_arena_alloc(reader->batch_arena, column_count * sizeof(int));
    int range_count = 0;

    yz_reader_read_ahead(reader);
    if (reader->run_end_block <= reader->block_index)
        reader->run_end_block = find_run_end(
            reader, reader->range_index, reader->block_index + 1,
            Min(reader->end_block, reader->block_index + yz_reader_get_blocks_per_unit(reader)));
    for (int i = 0; i < column_count; i++) {
        end_blocks[i] = 0;
        if (!is_block_buffered(reader, columns[i]))
            chunk_ranges[range_count++] = plan_read(reader, columns[i], &end_blocks[i]);
    }

    MemoryContext old_context = MemoryContextSwitchTo(reader->batch_arena->context);
    yz_smgr_read(YZ_STORAGE_REF(reader->rel, YZ_DEFAULT_IO), chunk_ranges, range_count);
    MemoryContextSwitchTo(old_context);

    for (int i = 0; i < column_count; i++) {
        YzColumnReadBuffer *read_buffer = &reader->read_buffers[columns[i]];

        if (end_blocks[i] == 0)
            continue;
        read_buffer->range_index = reader->range_index;
        read_buffer->first_block = reader->block_index;
        read_buffer->end_block = end_blocks[i];
    }
}

const char *yz_reader_get_block_data(YzReader *reader, AttrNumber column)
{
    const YzBlockEntry *entries =
        yz_stripe_get_block_entries(reader->block.range_state->stripe, column);
    const YzColumnReadBuffer *read_buffer = &reader->read_buffers[column];

    if (!is_block_buffered(reader, column))
        yz_reader_fetch_blocks(reader, &column, 1);
    return read_buffer->data +
           (entries[reader->block_index].offset - entries[read_buffer->first_block].offset);
}
