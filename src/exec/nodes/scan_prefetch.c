/*
 * Prefetch across the scans under one Append. When a scan starts, it issues the first reads of the
 * following scans, up to a byte budget, so that they do not each begin with a round trip to the
 * object store.
 */
#include "postgres.h"

#include "exec/nodes/plan_fields.h"
#include "exec/nodes/scan_state.h"

/* Limits on the prefetch into the partitions that follow a scan. */
static constexpr int64 MAX_PREFETCH_BYTES = (int64)256 * 1024 * 1024;
static constexpr int MAX_PREFETCH_SCANS = 64;

/* An Append initializes its children in order, so each scan links itself to the previous one. */
static YzScanNodeState *last_initialized_scan;

static void clear_last_initialized_scan(void *scan)
{
    if (last_initialized_scan == scan)
        last_initialized_scan = nullptr;
}

static int get_append_id(const YzScanNodeState *scan)
{
    return intVal(list_nth(yz_node_get_plan(&scan->node)->custom_private, YZ_SCAN_APPEND_ID));
}

void yz_scan_node_link_siblings(YzScanNodeState *scan)
{
    EState *estate = scan->node.state.ss.ps.state;

    scan->next_sibling = scan;
    if (get_append_id(scan) < 0)
        return;
    if (last_initialized_scan != nullptr &&
        last_initialized_scan->node.state.ss.ps.state == estate &&
        get_append_id(last_initialized_scan) == get_append_id(scan)) {
        scan->next_sibling = last_initialized_scan->next_sibling;
        last_initialized_scan->next_sibling = scan;
    }

    MemoryContextCallback *callback = palloc(sizeof(MemoryContextCallback));

    *callback = (MemoryContextCallback){.func = clear_last_initialized_scan, .arg = scan};
    MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
    last_initialized_scan = scan;
}

void yz_scan_node_prefetch_siblings(YzScanNodeState *first)
{
    Assert(first->next_sibling != nullptr);

    YzScanNodeState *scan = first;
    int64 budget_bytes = MAX_PREFETCH_BYTES;

    for (int i = 0; i < MAX_PREFETCH_SCANS && budget_bytes > 0; i++) {
        if (!scan->has_prefetched) {
            scan->has_prefetched = true;
            yz_scan_node_open_reader(scan);
            scan->prefetched_bytes = yz_reader_prefetch(scan->reader, budget_bytes);
        }
        if (!scan->is_started)
            budget_bytes -= scan->prefetched_bytes;
        scan = scan->next_sibling;
        if (scan == first)
            break;
    }
}
