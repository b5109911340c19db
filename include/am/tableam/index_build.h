/* Table access method callbacks that scan a table for an index build. */
#ifndef YZ_AM_TABLEAM_INDEX_BUILD_H
#define YZ_AM_TABLEAM_INDEX_BUILD_H

#include "postgres.h"

#include "access/tableam.h"
#include "nodes/execnodes.h"

#include "base/compat.h"

/* Implements index_build_range_scan. `first_page` and `page_count` are in logical pages. */
double yz_index_build_scan(Relation rel, Relation index, IndexInfo *info, bool allow_sync,
                           bool any_visible, bool should_report_progress, BlockNumber first_page,
                           BlockNumber page_count, IndexBuildCallback callback,
                           void *callback_state, TableScanDesc base);

/* Implements index_validate_scan: inserts the rows that `snapshot` sees and `index` lacks. */
void yz_index_validate_scan(Relation rel, Relation index, IndexInfo *info, Snapshot snapshot,
                            struct ValidateIndexState *state);

#endif
