/* Table access method callbacks for ANALYZE and size estimates. */
#ifndef YZ_AM_TABLEAM_ANALYZE_H
#define YZ_AM_TABLEAM_ANALYZE_H

#include "postgres.h"

#include "access/tableam.h"

#include "base/compat.h"

/* Implements scan_analyze_next_block. The first call chooses the sample. */
bool yz_analyze_next_page(TableScanDesc base, YZ_ANALYZE_BLOCK_PARAMETERS);

/* Implements scan_analyze_next_tuple. Returns the whole sample for the first page. */
bool yz_analyze_next_row(YZ_ANALYZE_ROW_PARAMETERS, double *live_row_count, double *dead_row_count,
                         TupleTableSlot *slot);

/* Implements relation_size. Returns the bytes of the logical pages of `rel`, not of its file. */
uint64 yz_get_logical_size(Relation rel, ForkNumber fork);

/*
 * Implements relation_estimate_size. `*page_count` is that of a heap with the same rows, which is
 * what the planner's cost formulas expect.
 */
void yz_estimate_size(Relation rel, int32 *widths, BlockNumber *page_count, double *row_count,
                      double *all_visible_fraction);

#endif
