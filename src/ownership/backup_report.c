#include "ownership/backup_report.h"

#include <libpq-fe.h>

#include "access/xlogrecovery.h"
#include "common/string.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "utils/timestamp.h"

#include "base/health.h"
#include "base/shmem.h"
#include "ownership/state_file.h"

static constexpr char PENDING_FILE[] = YZ_STATE_FILE_NOT_BACKED_UP "unreported_backup";
static constexpr int CONNECT_TIMEOUT_MS = 10000;

/* Serializes writers of PENDING_FILE, which holds one LSN. It is replaced atomically. */
static LWLock *file_lock;

static XLogRecPtr read_pending_lsn(void)
{
    FILE *file = yz_state_file_open(PENDING_FILE);
    XLogRecPtr lsn;

    if (!file)
        return InvalidXLogRecPtr;
    if (yz_state_file_read(file, &lsn, sizeof(lsn)) != sizeof(lsn))
        lsn = InvalidXLogRecPtr;
    FreeFile(file);
    return lsn;
}

static void write_pending_lsn(XLogRecPtr lsn)
{
    Assert(LWLockHeldByMeInMode(file_lock, LW_EXCLUSIVE));

    FILE *file = yz_state_file_create_temp(PENDING_FILE);

    yz_state_file_write(file, &lsn, sizeof(lsn));
    yz_state_file_commit(file, PENDING_FILE, PENDING_FILE);
}

void yz_backup_report_add(XLogRecPtr lsn)
{
    LWLockAcquire(file_lock, LW_EXCLUSIVE);
    XLogRecPtr pending_lsn = read_pending_lsn();

    if (XLogRecPtrIsInvalid(pending_lsn) || lsn < pending_lsn)
        write_pending_lsn(lsn);
    LWLockRelease(file_lock);
}

void yz_backup_report_cancel(void)
{
    LWLockAcquire(file_lock, LW_EXCLUSIVE);
    if (yz_backup_report_is_pending())
        write_pending_lsn(InvalidXLogRecPtr);
    LWLockRelease(file_lock);
    yz_health_clear((YzHealthKey){YZ_HEALTH_UNREPORTED_BACKUP});
}

bool yz_backup_report_is_pending(void)
{
    return !XLogRecPtrIsInvalid(read_pending_lsn());
}

/* Returns nullptr once `connection` is established, or an error message. */
static char *wait_for_connection(PGconn *connection)
{
    TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), CONNECT_TIMEOUT_MS);
    PostgresPollingStatusType status = PGRES_POLLING_WRITING;

    while (status != PGRES_POLLING_OK) {
        if (status == PGRES_POLLING_FAILED || PQstatus(connection) == CONNECTION_BAD)
            return pchomp(PQerrorMessage(connection));

        int socket_event =
            status == PGRES_POLLING_READING ? WL_SOCKET_READABLE : WL_SOCKET_WRITEABLE;
        int events = WaitLatchOrSocket(
            MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH | socket_event,
            PQsocket(connection), TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline),
            PG_WAIT_EXTENSION);

        ResetLatch(MyLatch);
        CHECK_FOR_INTERRUPTS();
        if (events & socket_event)
            status = PQconnectPoll(connection);
        else if (events & WL_TIMEOUT)
            return psprintf("the connection timed out after %d ms", CONNECT_TIMEOUT_MS);
    }
    return nullptr;
}

/*
 * Reports `lsn` by connecting: the upstream server stores it before it accepts the connection.
 * Returns nullptr on success, or an error message.
 */
static char *connect_upstream(XLogRecPtr lsn)
{
    /* The first dbname is expanded; the second is the one that password files are searched for. */
    const char *keywords[] = {"dbname",           "replication", "dbname",
                              "application_name", "options",     nullptr};
    const char *values[] = {
        PrimaryConnInfo,
        "true",
        "replication",
        "yezzey backup report",
        psprintf("-c " YZ_REPORTED_BACKUP_SETTING "=%X/%X", LSN_FORMAT_ARGS(lsn)),
        nullptr};
    PGconn *connection = PQconnectStartParams(keywords, values, true);
    char *volatile error = nullptr;

    PG_TRY();
    {
        error = wait_for_connection(connection);
    }
    PG_FINALLY();
    {
        PQfinish(connection);
    }
    PG_END_TRY();
    return error;
}

void yz_backup_report_send(void)
{
    YzHealthKey condition = {YZ_HEALTH_UNREPORTED_BACKUP};
    XLogRecPtr lsn = read_pending_lsn();

    if (XLogRecPtrIsInvalid(lsn))
        return;

    const char *error =
        PrimaryConnInfo[0] == '\0' ? "primary_conninfo is not set" : connect_upstream(lsn);
    if (error) {
        yz_health_report(condition,
                         psprintf("could not report the backup at %X/%X to the upstream server: %s",
                                  LSN_FORMAT_ARGS(lsn), error));
        return;
    }
    LWLockAcquire(file_lock, LW_EXCLUSIVE);
    if (read_pending_lsn() == lsn)
        write_pending_lsn(InvalidXLogRecPtr);
    LWLockRelease(file_lock);
    yz_health_clear(condition);
}

static Size get_shared_size(void)
{
    return sizeof(LWLock);
}

static void initialize_shared(void)
{
    yz_shmem_init_lwlock(file_lock, "YezzeyBackupReport");
}

void yz_backup_report_init(void)
{
    yz_shmem_request("yezzey backup report", get_shared_size, (void **)&file_lock,
                     initialize_shared);
}
