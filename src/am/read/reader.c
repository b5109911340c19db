/*
 * The reader visits the scan ranges in order, block by block. A block is skipped if the caller's
 * filter rejects it or all its rows are dead, is aggregated from its statistics if the caller can
 * do that, and otherwise becomes a batch whose columns are read and decoded on first use.
 *
 * In a parallel scan each participant builds the same list of ranges from the same snapshot. The
 * list is divided into numbered work units: a delta range, or a fixed number of blocks of a stripe.
 * Participants take units from an atomic counter, and need no other coordination.
 */
#include "am/read/reader_state.h"

#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/memutils.h"

#include "am/base/relation_kind.h"
#include "base/bitmap.h"
#include "base/interrupt.h"

static YzStripeMetadata *get_metadata_with_column(const YzBlock *block, AttrNumber column)
{
    YzStripeMetadata *stripe = block->range_state->stripe;

    if (stripe == nullptr || !block->reader->is_columnar ||
        !yz_stripe_has_column(stripe, block->reader->desc, column))
        return nullptr;
    return stripe;
}

const YzBlockStats *yz_block_get_stats(const YzBlock *block, AttrNumber column)
{
    YzStripeMetadata *stripe = get_metadata_with_column(block, column);

    return stripe ? &yz_stripe_get_block_entries(stripe, column)[block->index].stats : nullptr;
}

const char *yz_block_get_bloom(const YzBlock *block, AttrNumber column, size_t *size)
{
    YzStripeMetadata *stripe = get_metadata_with_column(block, column);

    return stripe ? yz_stripe_get_bloom(stripe, column, block->index, size) : nullptr;
}

uint32 yz_block_get_row_count(const YzBlock *block)
{
    return block->row_count;
}

uint64 yz_block_get_id(const YzBlock *block)
{
    return (uint64)block->range_index << 32 | (uint32)block->index;
}

void yz_shared_scan_reset(YzSharedScan *shared)
{
    pg_atomic_init_u64(&shared->next_work_unit, 0);
    pg_atomic_init_u64(&shared->prefetched_range_count, 0);
}

YzReader *yz_reader_begin(Relation rel, Snapshot snapshot, const YzReaderOptions *options)
{
    Assert(snapshot->snapshot_type == SNAPSHOT_MVCC);

    MemoryContext context =
        AllocSetContextCreate(CurrentMemoryContext, "yezzey reader", ALLOCSET_SMALL_SIZES);
    MemoryContext old_context = MemoryContextSwitchTo(context);
    YzReader *reader = palloc0(sizeof(YzReader));

    reader->rel = rel;
    reader->desc = RelationGetDescr(rel);
    reader->snapshot = snapshot;
    reader->options = *options;
    reader->options.columns = bms_copy(options->columns);
    reader->is_columnar = yz_is_column_relation(rel);
    reader->context = context;
    reader->shared = &reader->unshared;
    yz_reader_restart(reader);
    MemoryContextSwitchTo(old_context);
    return reader;
}

void yz_reader_end(YzReader *reader)
{
    MemoryContextDelete(reader->context);
}

void yz_reader_share(YzReader *reader, YzSharedScan *shared)
{
    Assert(reader->range_index == -1);
    reader->shared = shared;
}

void yz_reader_set_descriptor(YzReader *reader, TupleDesc desc)
{
    reader->desc = desc;
}

void yz_reader_list_ranges(YzReader *reader)
{
    if (reader->ranges)
        return;

    /* yz_get_latest_snapshot is for maintenance, whose reads take no part in serializability. */
    bool is_serializable = reader->snapshot->curcid != InvalidCommandId &&
                           CheckForSerializableConflictOutNeeded(reader->rel, reader->snapshot);
    if (is_serializable)
        PredicateLockRelation(reader->rel, reader->snapshot);

    MemoryContext old_context = MemoryContextSwitchTo(reader->context);
    YzTableSnapshot table_snapshot = yz_make_table_snapshot(reader->rel, reader->snapshot);
    int column_slot_count =
        Max(reader->desc->natts, RelationGetNumberOfAttributes(reader->rel)) + 1;

    table_snapshot.is_serializable = is_serializable;
    reader->read_buffers = palloc0(column_slot_count * sizeof(YzColumnReadBuffer));
    reader->vectors = palloc0(column_slot_count * sizeof(YzVector *));
    reader->batch_arena = yz_arena_create_coalescing();
    reader->decode_arena = yz_arena_create_coalescing();
    reader->ranges = yz_list_scan_ranges(&table_snapshot, reader->options.keep_recently_dead);
    MemoryContextSwitchTo(old_context);
}

static void leave_range(YzReader *reader, int index)
{
    if (index < 0 || index >= reader->ranges->count)
        return;
    reader->prefetched_bytes -= reader->ranges->items[index].prefetched_bytes;
    reader->ranges->items[index].prefetched_bytes = 0;

    /* Keep a small table open, since it may be rescanned on the inner side of a nested loop. */
    if (reader->ranges->count > 2)
        yz_scan_range_close(reader->ranges, index);
}

void yz_reader_restart(YzReader *reader)
{
    for (int i = reader->range_index; reader->ranges && i < reader->open_range_end; i++)
        leave_range(reader, i);
    yz_shared_scan_reset(&reader->unshared);
    reader->range_index = -1;
    reader->block_index = reader->end_block = reader->run_end_block = reader->open_range_end = 0;
    reader->range_first_unit = 0;
}

/* Moves to the next range if `step` is 1, or to the previous one if it is -1. */
static void change_range(YzReader *reader, int step)
{
    Assert(step == 1 || step == -1);
    leave_range(reader, reader->range_index);
    reader->range_index += step;
    reader->open_range_end = Max(reader->open_range_end, reader->range_index + 1);
    reader->block_index = reader->end_block = reader->run_end_block = 0;
}

static bool has_current_range(const YzReader *reader)
{
    return reader->range_index >= 0 && reader->range_index < reader->ranges->count;
}

static int64 get_range_unit_count(const YzReader *reader)
{
    if (!has_current_range(reader))
        return 0;

    const YzStripeTuple *stripe = reader->ranges->items[reader->range_index].stripe;
    int blocks_per_unit = yz_reader_get_blocks_per_unit(reader);

    return stripe ? (stripe->stripe.block_count + blocks_per_unit - 1) / blocks_per_unit : 1;
}

/* Takes the next unit of a parallel scan, and moves to its first block or past the last range. */
static void take_work_unit(YzReader *reader)
{
    int64 unit = (int64)pg_atomic_fetch_add_u64(&reader->shared->next_work_unit, 1);

    while (reader->range_index < reader->ranges->count &&
           unit >= reader->range_first_unit + get_range_unit_count(reader)) {
        reader->range_first_unit += get_range_unit_count(reader);
        change_range(reader, 1);
    }
    if (!has_current_range(reader))
        return;

    const YzScanRangeState *range_state = yz_scan_range_open(reader->ranges, reader->range_index);
    int blocks_per_unit =
        range_state->stripe ? yz_reader_get_blocks_per_unit(reader) : range_state->block_count;

    reader->block_index = (int)(unit - reader->range_first_unit) * blocks_per_unit;
    reader->end_block = Min(reader->block_index + blocks_per_unit, range_state->block_count);
}

/* Moves to the next block. Returns false at the end. */
static bool move_forward(YzReader *reader)
{
    reader->block_index++;
    while (reader->block_index >= reader->end_block) {
        if (reader->range_index == reader->ranges->count)
            return false;
        if (reader->shared != &reader->unshared) {
            take_work_unit(reader);
        } else {
            change_range(reader, 1);
            if (has_current_range(reader))
                reader->end_block =
                    yz_scan_range_open(reader->ranges, reader->range_index)->block_count;
        }
        reader->should_prefetch = true;
    }
    return true;
}

/* Moves to the previous block. Returns false at the start. */
static bool move_backward(YzReader *reader)
{
    Assert(reader->shared == &reader->unshared);
    while (reader->block_index == 0 || !has_current_range(reader)) {
        if (reader->range_index < 0)
            return false;
        change_range(reader, -1);
        if (has_current_range(reader))
            reader->block_index = reader->end_block =
                yz_scan_range_open(reader->ranges, reader->range_index)->block_count;
    }
    reader->run_end_block = reader->block_index--;
    return true;
}

YzBlock yz_reader_make_block(YzReader *reader, int range_index, int index)
{
    YzScanRangeState *range_state = yz_scan_range_open(reader->ranges, range_index);
    uint32 start_position = yz_scan_range_get_block_start(range_state, index);
    uint32 end_position = yz_scan_range_get_block_start(range_state, index + 1);

    return (YzBlock){.reader = reader,
                     .range_state = range_state,
                     .range_index = range_index,
                     .index = index,
                     .start_position = start_position,
                     .row_count = end_position - start_position};
}

static uint32 count_bits_in_block(const uint64 *bitmap, const YzBlock *block)
{
    return bitmap ? yz_bitmap_count(bitmap, block->start_position,
                                    block->start_position + block->row_count)
                  : 0;
}

typedef enum BlockAction {
    BLOCK_SKIP,
    BLOCK_AGGREGATE_FROM_STATS,
    BLOCK_READ
} BlockAction;

static BlockAction choose_block_action(YzReader *reader, const YzBlock *block, bool is_dry_run)
{
    const YzReaderOptions *options = &reader->options;

    if (options->should_read_block && !options->should_read_block(options->argument, block))
        return BLOCK_SKIP;
    yz_scan_range_apply_tombstones(reader->ranges, block->range_state);

    uint32 dead_row_count = count_bits_in_block(block->range_state->dead, block);
    if (dead_row_count == block->row_count)
        return BLOCK_SKIP;
    if (options->aggregate_from_stats && dead_row_count == 0 && reader->is_columnar &&
        block->range_state->stripe &&
        options->aggregate_from_stats(options->argument, block, is_dry_run))
        return BLOCK_AGGREGATE_FROM_STATS;
    return BLOCK_READ;
}

bool yz_reader_will_read_block(YzReader *reader, const YzBlock *block)
{
    return choose_block_action(reader, block, true) == BLOCK_READ;
}

static void begin_batch(YzReader *reader)
{
    const YzBlock *block = &reader->block;
    const YzScanRangeState *range_state = block->range_state;

    yz_reader_reset_batch(reader);
    reader->batch = (YzReaderBatch){.row_count = block->row_count,
                                    .dead_row_count = count_bits_in_block(range_state->dead, block),
                                    .block = block,
                                    .dead = range_state->dead,
                                    .recently_dead = range_state->recently_dead,
                                    .first_bit = block->start_position};
    if (range_state->stripe)
        reader->counters.blocks_read++;
    else
        reader->counters.delta_rows += block->row_count;
}

const YzReaderBatch *yz_reader_next_batch(YzReader *reader, ScanDirection direction)
{
    yz_reader_list_ranges(reader);
    while (ScanDirectionIsBackward(direction) ? move_backward(reader) : move_forward(reader)) {
        CHECK_FOR_INTERRUPTS();
        yz_run_interrupt_hook();
        yz_reader_read_ahead(reader);
        reader->block = yz_reader_make_block(reader, reader->range_index, reader->block_index);

        BlockAction action = choose_block_action(reader, &reader->block, false);
        if (action == BLOCK_READ) {
            begin_batch(reader);
            return &reader->batch;
        }
        if (action == BLOCK_AGGREGATE_FROM_STATS)
            reader->counters.blocks_from_stats++;
        else if (reader->block.range_state->stripe)
            reader->counters.blocks_skipped++;
    }
    return nullptr;
}

const YzReaderCounters *yz_reader_get_counters(const YzReader *reader)
{
    return &reader->counters;
}
