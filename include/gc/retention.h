/*
 * The conditions outside this server's catalogs that keep an unreferenced object in the store.
 *
 * Below, `state` is a result of yz_retention_read_state, `name` is an object's parsed name, and
 * `expiry` is when that object became unreferenced.
 */
#ifndef YZ_GC_RETENTION_H
#define YZ_GC_RETENTION_H

#include "catalog/commit_lsn.h"
#include "ownership/backup_horizon.h"
#include "ownership/object_name.h"
#include "ownership/ownership.h"

/* yezzey.gc_retention, in seconds. */
extern int yz_gc_retention_seconds;

/* Defines yezzey.gc_retention. */
void yz_retention_init(void);

typedef struct YzOldestReplica {
    XLogRecPtr lsn; /* invalid if there is no replica */
    char *name;     /* for messages */
} YzOldestReplica;

/* Returns the replication slot or connected standby with the lowest LSN. */
YzOldestReplica yz_find_oldest_replica(void);

typedef struct YzRetentionState {
    bool in_recovery;
    bool needs_registration; /* the prefix has no owner, or one that is a copy of this server */
    bool owns_prefix;
    List *pins; /* of YzServerRecord; other servers' only */
    YzOldestReplica oldest_replica;
    TimestampTz delete_after; /* see YzServerRecord */
    YzBackupHorizon backup_horizon;
    TimestampTz now;
} YzRetentionState;

/*
 * Reads the current state, partly from the store. Call after listing the objects: a server writes
 * its pin before its first object, so the writer of every listed object is then included.
 */
YzRetentionState *yz_retention_read_state(void);

/* Returns whether the writer of `name` has a pin in `state`, and so may still reference it. */
bool yz_retention_is_writer_pinned(const YzRetentionState *state, const YzObjectName *name);

/* Returns whether less than yezzey.gc_retention lies between `expire_time` and `state->now`. */
bool yz_retention_is_within_period(const YzRetentionState *state, TimestampTz expire_time);

/* Returns whether the backup horizon in `state` keeps an object with `expiry`. */
bool yz_retention_is_kept_for_backups(const YzRetentionState *state, YzLsnTimestamp expiry);

/* Returns whether the oldest replica in `state` has yet to pass `expiry`. */
bool yz_retention_is_kept_for_replica(const YzRetentionState *state, YzLsnTimestamp expiry);

/* Returns the first pin in `state` that keeps the object `name` with `expiry`, or nullptr. */
const YzServerRecord *yz_retention_find_pin(const YzRetentionState *state, const YzObjectName *name,
                                            YzLsnTimestamp expiry);

/*
 * Returns every reason in `state` to keep the object `name` with `expiry`, separated by semicolons,
 * or nullptr if it can be deleted.
 */
[[nodiscard]] char *yz_get_retention_reasons(const YzRetentionState *state,
                                             const YzObjectName *name, YzLsnTimestamp expiry);

#endif
