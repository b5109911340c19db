/*
 * Converts between row numbers and TIDs. A row keeps its number for the life of the storage. The
 * pages that TIDs name are logical: they hold YZ_ROWS_PER_PAGE numbers each, and are not stored.
 */
#ifndef YZ_AM_BASE_ROW_NUMBER_H
#define YZ_AM_BASE_ROW_NUMBER_H

#include "postgres.h"

#include "storage/itemptr.h"

#include "am/base/metapage.h"
#include "am/catalog/row_mark.h"

/* Returns the TID of row number `row`. */
static inline ItemPointerData yz_row_to_tid(int64 row)
{
    Assert(row >= 0);

    ItemPointerData tid;

    ItemPointerSet(&tid, (BlockNumber)(row / YZ_ROWS_PER_PAGE), row % YZ_ROWS_PER_PAGE + 1);
    return tid;
}

/* Returns the first row number of the logical page `page`. */
static inline int64 yz_get_page_first_row(BlockNumber page)
{
    return (int64)page * YZ_ROWS_PER_PAGE;
}

/* Returns the row number of `tid`, or YZ_NO_ROW if no row can have that TID. */
static inline int64 yz_tid_to_row(const ItemPointerData *tid)
{
    OffsetNumber offset = ItemPointerGetOffsetNumberNoCheck(tid);

    if (offset < 1 || offset > YZ_ROWS_PER_PAGE)
        return YZ_NO_ROW;
    return yz_get_page_first_row(ItemPointerGetBlockNumberNoCheck(tid)) + offset - 1;
}

/* Returns the number of logical pages that `row_count` row numbers occupy. */
static inline BlockNumber yz_rows_to_pages(int64 row_count)
{
    return (row_count + YZ_ROWS_PER_PAGE - 1) / YZ_ROWS_PER_PAGE;
}

/* Returns the number of logical pages that the reserved row numbers of `rel` occupy. */
static inline BlockNumber yz_get_logical_page_count(Relation rel)
{
    return yz_rows_to_pages(yz_storage_get_row_limit(rel));
}

#endif
