/* Fetches the rows of each page of a TID bitmap by row number. */
#include "am/tableam/bitmap_scan.h"

#include "nodes/tidbitmap.h"
#include "pgstat.h"

#include "am/tableam/scan.h"

/* A negative `offset_count` means a lossy page, all of whose rows are tried. */
static void begin_page(YzScan *scan, BlockNumber page, const OffsetNumber *offsets,
                       int offset_count)
{
    Assert(offset_count <= YZ_ROWS_PER_PAGE);
    scan->page = page;
    scan->next_offset = 0;
    if (offset_count >= 0) {
        scan->offset_count = offset_count;
        memcpy(scan->offsets, offsets, offset_count * sizeof(OffsetNumber));
        return;
    }

    int64 reserved_row_count = yz_scan_get_row_limit(scan) - yz_get_page_first_row(page);

    scan->offset_count = (int)Min(Max(reserved_row_count, 0), YZ_ROWS_PER_PAGE);
    for (int i = 0; i < scan->offset_count; i++)
        scan->offsets[i] = i + 1;
}

static bool fetch_next_in_page(YzScan *scan, TupleTableSlot *slot)
{
    while (scan->next_offset < scan->offset_count) {
        int64 row = yz_get_page_first_row(scan->page) + scan->offsets[scan->next_offset++] - 1;

        if (yz_scan_fetch_row(scan, row, slot)) {
            pgstat_count_heap_fetch(scan->base.rs_rd);
            return true;
        }
    }
    return false;
}

#if YZ_METHOD_ITERATES_BITMAP

static bool fetch_next_row(TableScanDesc base, TupleTableSlot *slot, bool *recheck,
                           uint64 *lossy_pages, uint64 *exact_pages)
{
    YzScan *scan = (YzScan *)base;

    while (!fetch_next_in_page(scan, slot)) {
        OffsetNumber offsets[TBM_MAX_TUPLES_PER_PAGE];
        TBMIterateResult page;

        if (!tbm_iterate(&base->st.rs_tbmiterator, &page))
            return false;
        begin_page(scan, page.blockno, offsets,
                   page.lossy ? -1 : tbm_extract_page_tuple(&page, offsets, lengthof(offsets)));
        scan->recheck = page.recheck;
        ++*(page.lossy ? lossy_pages : exact_pages);
    }
    *recheck = scan->recheck;
    return true;
}

void yz_set_bitmap_callbacks(TableAmRoutine *routine)
{
    routine->scan_bitmap_next_tuple = fetch_next_row;
}

#else

static bool begin_next_page(TableScanDesc base, TBMIterateResult *page)
{
    begin_page((YzScan *)base, page->blockno, page->offsets, page->ntuples);
    return true;
}

static bool fetch_next_row(TableScanDesc base, TBMIterateResult *, TupleTableSlot *slot)
{
    return fetch_next_in_page((YzScan *)base, slot);
}

void yz_set_bitmap_callbacks(TableAmRoutine *routine)
{
    routine->scan_bitmap_next_block = begin_next_page;
    routine->scan_bitmap_next_tuple = fetch_next_row;
}

#endif
