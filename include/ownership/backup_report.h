/*
 * Reports backups of a standby to the upstream server, since the owner of the prefix must retain
 * their objects. It connects with primary_conninfo, because the standby's store credentials may be
 * read-only.
 */
#ifndef YZ_OWNERSHIP_BACKUP_REPORT_H
#define YZ_OWNERSHIP_BACKUP_REPORT_H

#include "postgres.h"

#include "access/xlogdefs.h"

/* The setting in which the replication connection passes the backup's start LSN. */
#define YZ_REPORTED_BACKUP_SETTING "yezzey.reported_backup_lsn"

/* Requests the lock of the file that holds the pending report. Call from _PG_init. */
void yz_backup_report_init(void);

/*
 * Durably records a pending report of a backup that starts at `lsn`. Only the lowest LSN is kept.
 */
void yz_backup_report_add(XLogRecPtr lsn);

/* Discards the pending report. Call when an operator sets the horizon, which supersedes it. */
void yz_backup_report_cancel(void);

/* Whether a report is pending. */
bool yz_backup_report_is_pending(void);

/*
 * Sends the pending report, if any. After a failure, which shows in yezzey.health, it stays
 * pending.
 */
void yz_backup_report_send(void);

#endif
