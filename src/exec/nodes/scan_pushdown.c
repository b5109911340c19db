/*
 * Block selection in a scan: by its own quals, by the block filters of parent nodes, and by
 * aggregation from statistics. A prescan runs the same scan node with a second, temporary reader.
 */
#include "postgres.h"

#include "am/base/relation_kind.h"
#include "exec/nodes/scan_state.h"

typedef struct AttachedFilter {
    YzBlockFilter callback;
    void *argument;
    AttrNumber attribute;
} AttachedFilter;

bool yz_scan_node_should_read_block(void *argument, const YzBlock *block)
{
    YzScanNodeState *scan = argument;
    ListCell *cell;

    foreach (cell, scan->block_filters) {
        const AttachedFilter *filter = lfirst(cell);

        if (!filter->callback(filter->argument, block, filter->attribute))
            return false;
    }
    return yz_pruner_check_block(scan->pruner, block, nullptr) != YZ_MATCH_NONE;
}

bool yz_scan_node_aggregate_from_stats(void *argument, const YzBlock *block, bool is_dry_run)
{
    YzScanNodeState *scan = argument;

    Assert(scan->stats_agg_callback != nullptr);
    return yz_pruner_check_block(scan->pruner, block, nullptr) == YZ_MATCH_ALL &&
           scan->stats_agg_callback(scan->stats_agg_argument, block, scan->output_attributes,
                                    is_dry_run);
}

void yz_scan_node_add_block_filter(const YzScanColumnRef *column_ref, YzBlockFilter callback,
                                   void *argument)
{
    Assert(column_ref->scan->methods == &yz_scan_methods);

    YzScanNodeState *scan = (YzScanNodeState *)column_ref->scan;
    AttachedFilter *filter = palloc(sizeof(AttachedFilter));

    *filter = (AttachedFilter){callback, argument, column_ref->attribute};
    scan->block_filters = lappend(scan->block_filters, filter);
}

bool yz_scan_node_enable_late_fetch(const YzScanColumnRef *column_ref)
{
    Assert(column_ref->scan->methods == &yz_scan_methods);

    YzScanNodeState *scan = (YzScanNodeState *)column_ref->scan;
    Bitmapset *early_attributes = bms_add_member(
        yz_scan_node_get_attributes(column_ref->scan, yz_scan_node_get_quals(column_ref->scan)),
        column_ref->attribute);

    scan->late_attributes =
        bms_union(scan->late_attributes, bms_difference(scan->early_attributes, early_attributes));
    scan->early_attributes = early_attributes;
    return !bms_is_empty(scan->late_attributes) &&
           yz_is_column_relation(scan->node.state.ss.ss_currentRelation);
}

typedef struct Prescan {
    YzScanNodeState *scan;
    AttrNumber attribute;
    const YzPrescanCallbacks *callbacks;
} Prescan;

static bool can_use_stats(const Prescan *prescan, const YzBlock *block)
{
    return yz_block_get_stats(block, prescan->attribute) != nullptr &&
           yz_pruner_check_block(prescan->scan->pruner, block, nullptr) == YZ_MATCH_ALL;
}

static bool should_prescan_block(void *argument, const YzBlock *block)
{
    const Prescan *prescan = argument;

    return prescan->callbacks->visit_rows != nullptr
               ? yz_scan_node_should_read_block(prescan->scan, block)
               : can_use_stats(prescan, block);
}

static bool prescan_from_stats(void *argument, const YzBlock *block, bool is_dry_run)
{
    const Prescan *prescan = argument;

    if (!can_use_stats(prescan, block))
        return false;
    if (!is_dry_run)
        prescan->callbacks->visit_block(prescan->callbacks->argument, block, prescan->attribute);
    return true;
}

void yz_scan_node_prescan(const YzScanColumnRef *column_ref, const YzPrescanCallbacks *callbacks)
{
    Assert(column_ref->scan->methods == &yz_scan_methods);
    Assert(callbacks->visit_block != nullptr);

    YzScanNodeState *scan = (YzScanNodeState *)column_ref->scan;
    YzReader *saved_reader = scan->reader;
    Prescan prescan = {scan, column_ref->attribute, callbacks};
    YzReaderOptions options = {.columns = callbacks->visit_rows != nullptr ? scan->early_attributes
                                                                           : nullptr,
                               .should_read_block = should_prescan_block,
                               .aggregate_from_stats = prescan_from_stats,
                               .argument = &prescan};
    YzBatch *batch;

    /* A rescan with changed parameters is deferred until the scan's next execution. */
    yz_pruner_reset(scan->pruner);
    scan->reader_batch = nullptr;
    scan->reader = yz_scan_node_begin_reader(scan, &options);
    while ((batch = yz_scan_node_read_batch(scan, ForwardScanDirection)) != nullptr) {
        if (callbacks->visit_rows != nullptr)
            callbacks->visit_rows(callbacks->argument, batch, column_ref->attribute - 1);
    }
    if (callbacks->visit_rows != nullptr)
        scan->counters[YZ_COUNT_BLOCKS_READ] += yz_reader_get_counters(scan->reader)->blocks_read;
    yz_reader_end(scan->reader);
    yz_arena_release(scan->arena);
    scan->reader = saved_reader;
}

void yz_scan_node_set_stats_agg_callback(YzNodeState *node, YzStatsAggCallback callback,
                                         void *argument)
{
    Assert(node->methods == &yz_scan_methods && node->consumer != nullptr);

    YzScanNodeState *scan = (YzScanNodeState *)node;

    scan->stats_agg_callback = callback;
    scan->stats_agg_argument = argument;
    scan->output_attributes = palloc(sizeof(AttrNumber) * node->consumer->column_count);
    for (int i = 0; i < node->consumer->column_count; i++)
        scan->output_attributes[i] = (AttrNumber)(node->output_column_map[i] + 1);
}
