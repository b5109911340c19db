/*
 * PostgreSQL has no hook for backups, so each kind is detected where it passes through one:
 *
 * - pg_backup_start() and pg_backup_stop(), by the object access hook, before they run.
 * - BASE_BACKUP, by the messages of the WAL sender. It sends a result set after the backup has
 *   started and before any file, and another after it has stopped.
 * - A backup of a standby, by a setting in the replication connection that the standby opens.
 *
 * If the horizon cannot be stored, the backup fails. It is lowered again at the end of a backup,
 * since an operator may have moved it meanwhile; a restored backup needs no object that expired
 * before that end.
 */
#include "postgres.h"

#include "ownership/backup_tracker.h"

/* No field of Port is used here, so the build need not depend on Kerberos's headers. */
#undef ENABLE_GSS

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "libpq/auth.h"
#include "replication/walsender.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/pg_lsn.h"

#include "base/attributes.h"
#include "base/compat.h"
#include "base/internals/result_set_hook.h"
#include "catalog/commit_lsn.h"
#include "ownership/backup_horizon.h"
#include "ownership/backup_report.h"

static ClientAuthentication_hook_type next_authentication_hook;
static char *reported_backup_setting;

/* Not later than the start of this session's backup; invalid if it has none. */
static XLogRecPtr session_backup_lsn;

/* Makes the horizon, here and on the upstream server, cover a backup that starts at `lsn`. */
static void protect_backup(XLogRecPtr lsn)
{
    if (yz_backup_horizon_lower(lsn))
        ereport(LOG,
                errmsg("a base backup has set the yezzey backup horizon to %X/%X",
                       LSN_FORMAT_ARGS(lsn)),
                errdetail("Objects that are in use at or after that LSN are kept in the store."),
                errhint("When backups expire, call yezzey_set_backup_horizon() with the start LSN "
                        "of the oldest one that is kept, or yezzey_clear_backup_horizon() if none "
                        "is."));
    if (RecoveryInProgress()) {
        yz_backup_report_add(lsn);
        yz_backup_report_send();
    }
}

static XLogRecPtr get_last_checkpoint_redo(void)
{
    XLogRecPtr lsn;
    TimeLineID timeline;

    GetOldestRestartPoint(&lsn, &timeline);
    return lsn;
}

static void begin_backup(XLogRecPtr lsn)
{
    protect_backup(lsn);
    session_backup_lsn = lsn;
}

static void end_backup(void)
{
    if (!XLogRecPtrIsInvalid(session_backup_lsn))
        protect_backup(session_backup_lsn);
    session_backup_lsn = InvalidXLogRecPtr;
}

YZ_HOT_PATH void yz_backup_tracker_on_function_call(Oid function)
{
    /* A primary starts the backup at a new checkpoint, and a standby at its last restart point. */
    if (function == F_PG_BACKUP_START && XLogIsNeeded() &&
        get_backup_status() != SESSION_BACKUP_RUNNING)
        begin_backup(RecoveryInProgress() ? get_last_checkpoint_redo()
                                          : yz_get_current_lsn_timestamp().lsn);
    else if (function == F_PG_BACKUP_STOP)
        end_backup();
}

/* Called in a WAL sender for each result set that it sends. */
static void on_result_set(void)
{
    if (get_backup_status() != SESSION_BACKUP_RUNNING)
        end_backup();
    else if (XLogRecPtrIsInvalid(session_backup_lsn))
        begin_backup(get_last_checkpoint_redo());
}

static void on_authentication(Port *port, int status)
{
    if (next_authentication_hook)
        next_authentication_hook(port, status);
    if (am_walsender)
        yz_set_result_set_hook(on_result_set);
}

/*
 * The check hook of YZ_REPORTED_BACKUP_SETTING. It runs after the role's replication privilege is
 * checked. An error fails the connection.
 */
static bool accept_reported_backup(char **value, void **, GucSource source)
{
    XLogRecPtr lsn;

    if (**value == '\0')
        return true;
    if (!am_walsender || source != PGC_S_CLIENT) {
        GUC_check_errdetail("Only a standby sets this, in a replication connection.");
        return false;
    }

    if (!yz_parse_lsn(*value, &lsn))
        return false;
    protect_backup(lsn);
    return true;
}

void yz_backup_tracker_init(void)
{
    DefineCustomStringVariable(YZ_REPORTED_BACKUP_SETTING,
                               "The start LSN of a backup that a standby reports.", nullptr,
                               &reported_backup_setting, "", PGC_BACKEND,
                               GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE | GUC_DISALLOW_IN_FILE,
                               accept_reported_backup, nullptr, nullptr);
    yz_backup_report_init();
    next_authentication_hook = ClientAuthentication_hook;
    ClientAuthentication_hook = on_authentication;
}
