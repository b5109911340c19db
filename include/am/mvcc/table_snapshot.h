/* Filters scans of a table's stripes, delta rows and tombstones by one MVCC snapshot. */
#ifndef YZ_AM_MVCC_TABLE_SNAPSHOT_H
#define YZ_AM_MVCC_TABLE_SNAPSHOT_H

#include "am/catalog/delta.h"
#include "am/catalog/row_mark.h"
#include "am/catalog/stripes.h"

typedef struct YzTableSnapshot {
    Relation rel;
    int64 storage;
    Snapshot snapshot;
    bool is_serializable; /* report skipped changes as read-write conflicts */
} YzTableSnapshot;

/* Returns the view of `rel` under `snapshot`, after flushing the write buffers that it must see. */
YzTableSnapshot yz_make_table_snapshot(Relation rel, Snapshot snapshot);

/* Advances `scan` to the next stripe that `table_snapshot` sees. Returns false at the end. */
bool yz_table_snapshot_next_stripe(const YzTableSnapshot *table_snapshot, YzStripeScan *scan);

/*
 * Advances `scan` to the next delta row that `table_snapshot` sees, disregarding tombstones.
 * Returns false at the end.
 */
bool yz_table_snapshot_next_delta(const YzTableSnapshot *table_snapshot, YzDeltaScan *scan);

/* Advances `scan` to the next tombstone that `table_snapshot` sees. Returns false at the end. */
bool yz_table_snapshot_next_tombstone(const YzTableSnapshot *table_snapshot, YzRowMarkScan *scan);

/* Returns the stripes that `table_snapshot` sees, as a list of YzStripeTuple by first row. */
List *yz_table_snapshot_list_stripes(const YzTableSnapshot *table_snapshot);

#endif
