/* Table locks for maintenance, taken so that they delay users' statements as little as possible. */
#ifndef YZ_MAINTENANCE_LOCKS_H
#define YZ_MAINTENANCE_LOCKS_H

#include "postgres.h"

#include "access/xact.h"
#include "nodes/pg_list.h"
#include "storage/lockdefs.h"

/*
 * Locks `relid` and all its partitions against other maintenance. Returns the OIDs of the
 * append-optimized tables among them, and sets `parents` to those of the partitioned ones. Raises
 * an error if there are leaf tables and none is append-optimized.
 */
List *yz_lock_leaves(Oid relid, List **parents);

/*
 * Locks all of `relids` in `mode`, in short attempts so that other backends do not queue behind the
 * request for long. Honors lock_timeout and detects deadlocks.
 */
void yz_lock_with_backoff(List *relids, LOCKMODE mode);

/*
 * Until the transaction ends, makes yz_check_lock_waiters raise ERRCODE_LOCK_NOT_AVAILABLE soon
 * after another backend starts waiting for this one's lock on `relid` in `mode`.
 */
void yz_enable_lock_conflict_cancel(Oid relid, LOCKMODE mode);

/* Call in long loops. Scans, writers and waits for the store call it through yz_interrupt_hook. */
void yz_check_lock_waiters(void);

/* Disables the check for lock waiters if `event` is a commit or an abort. */
void yz_lock_conflict_on_xact_event(XactEvent event);

#endif
