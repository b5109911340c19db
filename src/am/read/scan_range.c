#include "am/read/scan_range.h"

#include "access/detoast.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "am/base/metapage.h"
#include "base/bitmap.h"

static constexpr size_t DELTA_BLOCK_BYTES = 8 << 20;

static void append_range(YzScanRangeList *ranges, int64 first_row, const YzStripeTuple *stripe)
{
    /* The capacity doubles whenever the count reaches a power of two. */
    if ((ranges->count & (ranges->count - 1)) == 0)
        ranges->items = repalloc(ranges->items, Max(ranges->count, 1) * sizeof(YzScanRange) * 2);
    ranges->items[ranges->count++] = (YzScanRange){first_row, stripe};
}

YzScanRangeList *yz_list_scan_ranges(const YzTableSnapshot *table_snapshot, bool keep_recently_dead)
{
    YzScanRangeList *ranges = palloc(sizeof(YzScanRangeList));

    *ranges =
        (YzScanRangeList){*table_snapshot, keep_recently_dead, CurrentMemoryContext, palloc(0)};
    if (table_snapshot->storage == YZ_NO_STORAGE)
        return ranges;

    List *stripes = yz_table_snapshot_list_stripes(table_snapshot);
    int stripe_index = 0;
    YzDeltaScan scan;
    bool has_delta_row = true;

    yz_delta_scan_begin(&scan, table_snapshot->storage, 0, YZ_MAX_ROWS);
    while (has_delta_row) {
        has_delta_row = yz_table_snapshot_next_delta(table_snapshot, &scan);
        for (; stripe_index < list_length(stripes); stripe_index++) {
            const YzStripeTuple *stripe = list_nth(stripes, stripe_index);

            if (has_delta_row && stripe->stripe.first_row > scan.row)
                break;
            append_range(ranges, stripe->stripe.first_row, stripe);
        }
        if (!has_delta_row)
            break;

        /* A delta range ends where a stripe begins, to keep a single writer's rows in order. */
        int64 end_row = (scan.row / YZ_ROW_RANGE_ROWS + 1) * YZ_ROW_RANGE_ROWS;

        if (stripe_index < list_length(stripes))
            end_row =
                Min(end_row, ((YzStripeTuple *)list_nth(stripes, stripe_index))->stripe.first_row);
        append_range(ranges, scan.row, nullptr);
        yz_delta_scan_restart(&scan, end_row, YZ_MAX_ROWS);
    }
    yz_delta_scan_end(&scan);
    return ranges;
}

static bool is_recently_dead(const YzScanRangeList *ranges, const YzRowMarkScan *scan)
{
    return ranges->keep_recently_dead && !yz_xact_is_all_visible(&scan->xact);
}

static void set_position_bit(YzScanRangeState *state, uint64 **bitmap, uint32 position_count,
                             uint32 position)
{
    if (*bitmap == nullptr)
        *bitmap = MemoryContextAllocZero(state->context, yz_bitmap_get_size(position_count));
    yz_bitmap_set(*bitmap, position);
}

/* Fills in the visible delta rows in [`first_row`, `last_row`], and returns their count. */
static int collect_delta_rows(const YzScanRangeList *ranges, YzScanRangeState *state,
                              int64 first_row, int64 last_row)
{
    Assert(last_row - first_row < YZ_ROW_RANGE_ROWS);

    uint64 dead[YZ_ROW_RANGE_WORDS] = {};
    uint64 recently_dead[YZ_ROW_RANGE_WORDS] = {};
    YzRowMarkScan mark_scan;
    YzDeltaScan scan;
    int row_count = 0;

    yz_mark_scan_begin(&mark_scan, ranges->table_snapshot.storage, first_row, last_row);
    while (yz_table_snapshot_next_tombstone(&ranges->table_snapshot, &mark_scan))
        yz_row_range_bitmap_or(is_recently_dead(ranges, &mark_scan) ? recently_dead : dead,
                               mark_scan.mark.row_bitmap);
    yz_mark_scan_end(&mark_scan);

    state->delta_rows = palloc((last_row - first_row + 1) * sizeof(YzDeltaRow));
    yz_delta_scan_begin(&scan, ranges->table_snapshot.storage, first_row, last_row);
    while (yz_table_snapshot_next_delta(&ranges->table_snapshot, &scan)) {
        Datum packed_image = yz_delta_scan_get_packed_image(&scan);

        if (yz_bitmap_test(dead, scan.row % YZ_ROW_RANGE_ROWS))
            continue;
        if (yz_bitmap_test(recently_dead, scan.row % YZ_ROW_RANGE_ROWS))
            set_position_bit(state, &state->recently_dead, YZ_ROW_RANGE_ROWS, row_count);

        bool is_toasted = VARATT_IS_EXTERNAL(DatumGetPointer(packed_image)) ||
                          VARATT_IS_COMPRESSED(DatumGetPointer(packed_image));
        state->delta_rows[row_count++] =
            (YzDeltaRow){scan.row, scan.xacts.inserter,
                         is_toasted ? datumCopy(packed_image, false, -1)
                                    : PointerGetDatum(yz_delta_image_unpack(packed_image))};
    }
    yz_delta_scan_end(&scan);
    return row_count;
}

static void open_delta_range(const YzScanRangeList *ranges, int index, YzScanRangeState *state)
{
    MemoryContext old_context = MemoryContextSwitchTo(state->context);
    int64 first_row = ranges->items[index].first_row;
    int64 end_row = (first_row / YZ_ROW_RANGE_ROWS + 1) * YZ_ROW_RANGE_ROWS;

    if (index + 1 < ranges->count)
        end_row = Min(end_row, ranges->items[index + 1].first_row);

    int row_count = collect_delta_rows(ranges, state, first_row, end_row - 1);
    size_t bytes = 0;

    state->delta_block_ends = palloc(row_count * sizeof(uint32));
    for (int i = 0; i < row_count; i++) {
        bytes += toast_raw_datum_size(state->delta_rows[i].image);
        if (bytes >= DELTA_BLOCK_BYTES || i + 1 == row_count) {
            state->delta_block_ends[state->block_count++] = i + 1;
            bytes = 0;
        }
    }
    state->has_applied_tombstones = true;
    MemoryContextSwitchTo(old_context);
}

YzScanRangeState *yz_scan_range_open(YzScanRangeList *ranges, int index)
{
    Assert(index >= 0 && index < ranges->count);

    YzScanRange *range = &ranges->items[index];

    if (range->state)
        return range->state;

    MemoryContext context =
        AllocSetContextCreate(ranges->context, "yezzey scan range", ALLOCSET_DEFAULT_SIZES);
    YzScanRangeState *state = MemoryContextAllocZero(context, sizeof(YzScanRangeState));

    state->context = context;
    if (range->stripe) {
        state->stripe = yz_stripe_open(range->stripe, context);
        state->block_count = range->stripe->stripe.block_count;
    } else {
        open_delta_range(ranges, index, state);
    }
    return range->state = state;
}

void yz_scan_range_close(YzScanRangeList *ranges, int index)
{
    Assert(index >= 0 && index < ranges->count);

    YzScanRange *range = &ranges->items[index];

    if (range->state)
        MemoryContextDelete(range->state->context);
    range->state = nullptr;
}

/*
 * Adds the rows of `mark` to `bitmap` a word at a time. Returns false, without changes, unless
 * `bitmap` exists and `stripe` is dense and contains the mark's whole row range.
 */
static bool apply_mark_by_words(const YzStripe *stripe, const YzRowMarkRecord *mark, uint64 *bitmap)
{
    int64 start_position = mark->row_range * YZ_ROW_RANGE_ROWS - stripe->first_row;

    if (bitmap == nullptr || !yz_stripe_is_dense(stripe) || start_position < 0 ||
        start_position + YZ_ROW_RANGE_ROWS > stripe->row_count)
        return false;
    for (int word = 0; word < YZ_ROW_RANGE_WORDS; word++) {
        bitmap[start_position / 64 + word] |= mark->row_bitmap[word] << (start_position % 64);
        if (start_position % 64 != 0)
            bitmap[start_position / 64 + word + 1] |=
                mark->row_bitmap[word] >> (64 - start_position % 64);
    }
    return true;
}

void yz_scan_range_apply_tombstones(const YzScanRangeList *ranges, YzScanRangeState *state)
{
    if (state->has_applied_tombstones)
        return;

    const YzStripe *stripe = &state->stripe->tuple.stripe;
    YzRowMarkScan scan;

    /* The metadata is private to this range, so its bitmap can be modified. */
    state->dead = (uint64 *)yz_stripe_get_deleted_bitmap(state->stripe);
    yz_mark_scan_begin(&scan, stripe->storage, stripe->first_row, stripe->last_row);
    while (yz_table_snapshot_next_tombstone(&ranges->table_snapshot, &scan)) {
        uint64 **bitmap = is_recently_dead(ranges, &scan) ? &state->recently_dead : &state->dead;

        if (apply_mark_by_words(stripe, &scan.mark, *bitmap))
            continue;
        YZ_FOR_EACH_BIT (bit, scan.mark.row_bitmap, 0, YZ_ROW_RANGE_ROWS) {
            int32 position = yz_stripe_find_position(state->stripe,
                                                     scan.mark.row_range * YZ_ROW_RANGE_ROWS + bit);

            if (position != YZ_NO_POSITION)
                set_position_bit(state, bitmap, stripe->row_count, position);
        }
    }
    yz_mark_scan_end(&scan);
    state->has_applied_tombstones = true;
}

const YzChunk *yz_scan_range_get_chunk(const YzScanRangeList *ranges, YzScanRangeState *state)
{
    Assert(state->stripe != nullptr);
    if (state->chunk == nullptr) {
        YzChunk chunk =
            yz_stripe_get_chunk(ranges->table_snapshot.rel, &state->stripe->tuple.stripe);

        state->chunk = MemoryContextAlloc(state->context, sizeof(YzChunk));
        *state->chunk = chunk;
    }
    return state->chunk;
}

uint32 yz_scan_range_get_block_start(YzScanRangeState *state, int block)
{
    Assert(block >= 0 && block <= state->block_count);
    if (state->stripe)
        return yz_stripe_get_block_start(state->stripe, block);
    return block == 0 ? 0 : state->delta_block_ends[block - 1];
}
