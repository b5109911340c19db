/*
 * Converts the batches of a scan's reader to executor batches of the rows that pass.
 *
 * Expressions may turn short values into long ones, so a reader's batch is returned in slices. The
 * first slice is small, and each later one is sized from the memory used for the previous one.
 * Columns are decoded on first use.
 */
#include "postgres.h"

#include "base/bitmap.h"
#include "base/compat.h"
#include "exec/nodes/scan_state.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "proxy_client/client.h"
#include "utils/rel.h"

static constexpr int INITIAL_SLICE_ROWS = 128;
static constexpr int MIN_SLICE_ROWS = 16;
static constexpr Size TARGET_SLICE_BYTES = (Size)32 * 1024 * 1024;

YzReader *yz_scan_node_begin_reader(const YzScanNodeState *scan, const YzReaderOptions *options)
{
    const ScanState *state = &scan->node.state.ss;
    MemoryContext old_context = MemoryContextSwitchTo(state->ps.state->es_query_cxt);
    YzReader *reader =
        yz_reader_begin(state->ss_currentRelation, state->ps.state->es_snapshot, options);

    MemoryContextSwitchTo(old_context);
    return reader;
}

void yz_scan_node_open_reader(YzScanNodeState *scan)
{
    YzReaderOptions options = {.columns = scan->early_attributes,
                               .should_read_block = yz_scan_node_should_read_block,
                               .aggregate_from_stats = scan->stats_agg_callback != nullptr
                                                           ? yz_scan_node_aggregate_from_stats
                                                           : nullptr,
                               .argument = scan};

    if (scan->reader != nullptr)
        return;
    scan->reader = yz_scan_node_begin_reader(scan, &options);
    if (scan->shared != nullptr)
        yz_reader_share(scan->reader, &scan->shared->scan);
}

void yz_scan_node_add_counters(const YzReader *reader, int64 *counters)
{
    const YzReaderCounters *reader_counters = yz_reader_get_counters(reader);

    counters[YZ_COUNT_BLOCKS_READ] += reader_counters->blocks_read;
    counters[YZ_COUNT_BLOCKS_SKIPPED] += reader_counters->blocks_skipped;
    counters[YZ_COUNT_BLOCKS_FROM_STATS] += reader_counters->blocks_from_stats;
    counters[YZ_COUNT_DELTA_ROWS] += reader_counters->delta_rows;
}

void yz_scan_node_close_reader(YzScanNodeState *scan)
{
    if (scan->reader == nullptr)
        return;
    yz_scan_node_add_counters(scan->reader, scan->counters);
    yz_reader_end(scan->reader);
    scan->reader = nullptr;
    scan->reader_batch = nullptr;
}

static void add_proxy_usage(YzScanNodeState *scan, const YzProxyUsage *usage_before)
{
    scan->counters[YZ_COUNT_STORE_REQUESTS] +=
        yz_proxy_usage.request_count - usage_before->request_count;
    scan->counters[YZ_COUNT_STORE_BYTES] += yz_proxy_usage.bytes - usage_before->bytes;
    scan->counters[YZ_COUNT_STORE_WAIT_US] += yz_proxy_usage.wait_us - usage_before->wait_us;
    scan->counters[YZ_COUNT_CACHE_BYTES] += yz_proxy_usage.cache_bytes - usage_before->cache_bytes;
}

static const YzVector *load_scan_column(YzBatch *batch, int column_index)
{
    YzScanNodeState *scan = batch->load_context;
    YzProxyUsage usage_before = yz_proxy_usage;

    if (!scan->has_fetched_late && bms_is_member(column_index + 1, scan->late_attributes)) {
        yz_reader_fetch_columns(scan->reader, scan->late_attributes);
        scan->has_fetched_late = true;
    }

    const YzVector *vector = yz_reader_get_column(scan->reader, (AttrNumber)(column_index + 1));

    add_proxy_usage(scan, &usage_before);
    return yz_vector_slice(batch->arena, vector, scan->slice_start, batch->row_count);
}

static void advance_reader(YzScanNodeState *scan, ScanDirection direction)
{
    Relation rel = scan->node.state.ss.ss_currentRelation;
    YzProxyUsage usage_before = yz_proxy_usage;

    scan->reader_batch = yz_reader_next_batch(scan->reader, direction);
    add_proxy_usage(scan, &usage_before);
    if (scan->reader_batch == nullptr)
        return;
    if (pgstat_should_count_relation(rel))
        yz_tuples_returned(rel) +=
            scan->reader_batch->row_count - scan->reader_batch->dead_row_count;
    scan->has_fetched_late = false;
    yz_pruner_check_block(scan->pruner, scan->reader_batch->block, scan->always_true);
}

/* Advances to the adjacent slice in `direction`. Returns false at the end of the table. */
static bool advance_slice(YzScanNodeState *scan, ScanDirection direction)
{
    const bool is_backward = ScanDirectionIsBackward(direction);
    uint32 boundary = scan->slice_start + (is_backward ? 0 : scan->slice_row_count);

    if (scan->reader_batch != nullptr) {
        Size row_limit = TARGET_SLICE_BYTES * scan->slice_row_count / (scan->arena->used_bytes + 1);

        scan->max_slice_rows = Max(Min(row_limit, YZ_BLOCK_MAX_ROWS), MIN_SLICE_ROWS);
    }
    yz_arena_reset(scan->arena);
    if (scan->reader_batch == nullptr ||
        boundary == (is_backward ? 0 : scan->reader_batch->row_count)) {
        advance_reader(scan, direction);
        if (scan->reader_batch == nullptr)
            return false;
        boundary = is_backward ? scan->reader_batch->row_count : 0;
    }
    scan->slice_row_count =
        Min(scan->max_slice_rows > 0 ? scan->max_slice_rows : INITIAL_SLICE_ROWS,
            is_backward ? boundary : scan->reader_batch->row_count - boundary);
    scan->slice_start = boundary - (is_backward ? scan->slice_row_count : 0);
    return true;
}

/* Returns a bitmap of the rows of the current slice that are not deleted. */
static const uint64 *make_live_bitmap(const YzScanNodeState *scan)
{
    Assert(scan->slice_row_count > 0);

    const uint32 first_bit = scan->reader_batch->first_bit + scan->slice_start;
    const uint32 shift = first_bit % 64;
    const uint32 word_count = (scan->slice_row_count + 63) / 64;
    const uint32 last_word = (shift + scan->slice_row_count - 1) / 64;
    const uint64 *dead = scan->reader_batch->dead + (first_bit / 64);
    uint64 *restrict live = YZ_ARRAY(scan->arena, uint64, word_count);

    for (uint32 i = 0; i < word_count; i++)
        live[i] = ~(dead[i] >> shift);
    for (uint32 i = 0; shift > 0 && i < last_word; i++)
        live[i] &= ~(dead[i + 1] << (64 - shift));
    return live;
}

static YzBatch *filter_slice(YzScanNodeState *scan)
{
    YzNodeState *node = &scan->node;

    if (scan->reader_batch->dead_row_count == 0)
        return yz_node_filter(node, scan->slice, nullptr, scan->always_true);
    if (memchr(scan->always_true, false, list_length(node->batch_quals)) == nullptr)
        return yz_node_filter(node, yz_batch_filter_bits(scan->slice, make_live_bitmap(scan)),
                              nullptr, scan->always_true);
    return yz_node_filter(
        node, scan->slice,
        yz_mask_from_bits(scan->arena, make_live_bitmap(scan), scan->slice_row_count),
        scan->always_true);
}

YzBatch *yz_scan_node_read_batch(YzScanNodeState *scan, ScanDirection direction)
{
    Assert(scan->reader != nullptr);

    const int column_count = RelationGetNumberOfAttributes(scan->node.state.ss.ss_currentRelation);
    YzBatch *filtered = nullptr;

    while (filtered == nullptr && advance_slice(scan, direction)) {
        CHECK_FOR_INTERRUPTS();
        scan->slice = yz_batch_create(scan->arena, scan->slice_row_count, column_count);
        scan->slice->load_column = load_scan_column;
        scan->slice->load_context = scan;
        filtered = filter_slice(scan);
    }
    return filtered;
}
