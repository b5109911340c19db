/* Detects base backups, and lowers the backup horizon to cover them. */
#ifndef YZ_OWNERSHIP_BACKUP_TRACKER_H
#define YZ_OWNERSHIP_BACKUP_TRACKER_H

#include "postgres.h"

/*
 * Defines the setting with which a standby reports a backup, and installs the hook that watches WAL
 * senders. Call from _PG_init.
 */
void yz_backup_tracker_init(void);

/* Call before each execution of `function`, to detect pg_backup_start() and pg_backup_stop(). */
void yz_backup_tracker_on_function_call(Oid function);

#endif
