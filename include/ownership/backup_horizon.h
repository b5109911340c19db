/*
 * The backup horizon: the start LSN of the oldest backup that is still kept. Each change is durable
 * on return, and is written to the store by the next yz_ownership_register.
 */
#ifndef YZ_OWNERSHIP_BACKUP_HORIZON_H
#define YZ_OWNERSHIP_BACKUP_HORIZON_H

#include "ownership/server_record.h"

typedef struct YzBackupHorizon {
    XLogRecPtr lsn; /* invalid if none is set */

    /*
     * True if only detected backups have set it. It then does not cover undetected ones, such as
     * disk snapshots.
     */
    bool is_automatic;
    TimestampTz set_time; /* when an operator last set it, or the first backup did */

    /* The last change. In a horizon restored from a base backup, it is another server's. */
    uint64 changed_by; /* a server id */
    TimestampTz change_time;
} YzBackupHorizon;

static_assert(sizeof(YzBackupHorizon) == 40, "stored in yezzey_state/backup_horizon");

/* Requests the lock of the horizon's file. Call from _PG_init. */
void yz_backup_horizon_init(void);

/*
 * Returns the horizon, which is all zeroes if it has never been set. Raises an error if its file is
 * corrupted.
 */
YzBackupHorizon yz_backup_horizon_read(void);

/*
 * Whether no object may be deleted: archive_mode is on, so undetected backups may exist, and no
 * operator has set `horizon`.
 */
bool yz_backup_horizon_should_retain_all(YzBackupHorizon horizon);

/*
 * Returns a message that explains why `horizon` retains objects. Requires that it has a valid LSN
 * or retains all objects.
 */
char *yz_backup_horizon_describe(YzBackupHorizon horizon);

/* Returns the number of changes since shared memory was created. */
uint64 yz_backup_horizon_get_change_count(void);

/* Sets the horizon to `lsn` on behalf of an operator. An invalid `lsn` removes it. */
void yz_backup_horizon_set(XLogRecPtr lsn);

/* Makes the horizon cover a backup that starts at `lsn`. Returns whether its LSN has changed. */
bool yz_backup_horizon_lower(XLogRecPtr lsn);

/*
 * Sets changed_by to this server's id. Call after the id has changed, so that
 * yz_backup_horizon_inherit does not replace the horizon with that of the copy that has the old id.
 */
void yz_backup_horizon_adopt(void);

/* Makes the horizon cover the backups that the horizon of `former_owner` covers. */
void yz_backup_horizon_inherit(const YzServerRecord *former_owner);

#endif
