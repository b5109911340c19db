/*
 * WAL positions with timestamps, which garbage collection compares with backups, standbys and pins;
 * and a cache of the positions of recent commits.
 */
#ifndef YZ_CATALOG_COMMIT_LSN_H
#define YZ_CATALOG_COMMIT_LSN_H

#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "access/xlogdefs.h"
#include "datatype/timestamp.h"

/*
 * `lsn` is the last byte of WAL at `time`, so a backup or standby whose position is above `lsn`
 * contains everything that happened until then. All zeroes precedes every other value.
 */
typedef struct YzLsnTimestamp {
    XLogRecPtr lsn;
    TimestampTz time;
} YzLsnTimestamp;

static_assert(sizeof(YzLsnTimestamp) == 16, "stored in yezzey_state/garbage");

/* Requests the shared memory of the commit cache. Call from _PG_init. */
void yz_commit_lsn_init(void);

/*
 * Returns the current time and the last byte of WAL: inserted on a primary, replayed on a standby.
 */
YzLsnTimestamp yz_get_current_lsn_timestamp(void);

/* Returns the field-by-field maximum of `a` and `b`. */
static inline YzLsnTimestamp yz_lsn_timestamp_max(YzLsnTimestamp a, YzLsnTimestamp b)
{
    return (YzLsnTimestamp){Max(a.lsn, b.lsn), Max(a.time, b.time)};
}

/* Adds the current transaction to the commit cache when it commits. Assigns an xid. */
void yz_commit_lsn_track(void);

/*
 * Returns the position and time at which `xid` committed or, if that is not cached, the current
 * ones, which are an upper bound. `xid` must have committed.
 */
YzLsnTimestamp yz_commit_lsn_get(FullTransactionId xid);

/* Transaction callback: caches the commit of a tracked transaction if `event` is the commit. */
void yz_commit_lsn_on_xact_event(XactEvent event);

#endif
