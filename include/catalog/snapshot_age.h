/*
 * With old_snapshot_threshold, PostgreSQL 15 and 16 prune and freeze catalog rows regardless of old
 * snapshots. The server's "snapshot too old" test covers only MVCC scans of a page, so this module
 * makes its own: a snapshot is too old for a storage if the pruning horizon has passed it, and the
 * storage has changed since it was taken. Without that setting these functions do nothing.
 */
#ifndef YZ_CATALOG_SNAPSHOT_AGE_H
#define YZ_CATALOG_SNAPSHOT_AGE_H

#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

typedef enum YzStorageChange {
    YZ_CHANGE_WRITE,      /* inserted catalog rows; freezing makes them visible to old snapshots */
    YZ_CHANGE_COMPACTION, /* deleted catalog rows; pruning hides them from old snapshots */
    YZ_CHANGE_KIND_COUNT
} YzStorageChange;

/* Requests the shared memory that records changes. Call from _PG_init. */
void yz_snapshot_age_init(void);

/* Records a `change` of `storage`. It takes effect when this transaction commits or is prepared. */
void yz_record_storage_change(int64 storage, YzStorageChange change);

/*
 * Raises "snapshot too old" if catalog rows of `storage` may be wrong for `snapshot`. Call it after
 * reading them. If `snapshot` is nullptr or not MVCC, tests whether rows that this backend's xmin
 * should retain may have been pruned.
 */
void yz_check_snapshot_age(int64 storage, Snapshot snapshot);

/* Raises "snapshot too old" if any row that the MVCC `snapshot` sees may have been pruned. */
void yz_check_snapshot_not_pruned(Snapshot snapshot);

/* Transaction callback: publishes the recorded changes, or discards them if `event` is an abort. */
void yz_snapshot_age_on_xact_event(XactEvent event);

#endif
