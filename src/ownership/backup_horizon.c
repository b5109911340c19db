/* The file's first entry is the LSN. From version 1.1 on, a second holds a YzBackupHorizon. */
#include "ownership/backup_horizon.h"

#include <sys/stat.h>

#include "access/xlog.h"
#include "utils/timestamp.h"

#include "base/shmem.h"
#include "catalog/commit_lsn.h"
#include "ownership/state_file.h"

static constexpr char HORIZON_FILE[] = "backup_horizon";

typedef struct SharedHorizon {
    LWLock lock; /* protects the file */
    uint64 change_count;
} SharedHorizon;

static SharedHorizon *shared;

static YzBackupHorizon read_horizon_file(void)
{
    Assert(LWLockHeldByMe(&shared->lock));

    FILE *file = yz_state_file_open(HORIZON_FILE);
    YzBackupHorizon horizon = {};
    XLogRecPtr lsn;

    if (!file)
        return horizon;
    if (yz_state_file_read(file, &lsn, sizeof(lsn)) != sizeof(lsn))
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("file \"%s\" is corrupted", yz_state_file_get_path(HORIZON_FILE)),
                errhint("Call yezzey_set_backup_horizon() again."));
    if (yz_state_file_read(file, &horizon, sizeof(horizon)) != sizeof(horizon)) {
        struct stat file_status;

        horizon = (YzBackupHorizon){.lsn = lsn};
        if (fstat(fileno(file), &file_status) == 0)
            horizon.set_time = time_t_to_timestamptz(file_status.st_mtime);
    }
    FreeFile(file);
    return horizon;
}

static void write_horizon_file(YzBackupHorizon horizon)
{
    Assert(LWLockHeldByMeInMode(&shared->lock, LW_EXCLUSIVE));
    horizon.changed_by = yz_server_get_id();
    horizon.change_time = GetCurrentTimestamp();

    FILE *file = yz_state_file_create_temp(HORIZON_FILE);

    yz_state_file_write(file, &horizon.lsn, sizeof(horizon.lsn));
    yz_state_file_write(file, &horizon, sizeof(horizon));
    yz_state_file_commit(file, HORIZON_FILE, HORIZON_FILE);
    shared->change_count++;
}

YzBackupHorizon yz_backup_horizon_read(void)
{
    LWLockAcquire(&shared->lock, LW_SHARED);
    YzBackupHorizon horizon = read_horizon_file();
    LWLockRelease(&shared->lock);
    return horizon;
}

bool yz_backup_horizon_should_retain_all(YzBackupHorizon horizon)
{
    return XLogArchivingActive() && (XLogRecPtrIsInvalid(horizon.lsn) || horizon.is_automatic);
}

char *yz_backup_horizon_describe(YzBackupHorizon horizon)
{
    if (yz_backup_horizon_should_retain_all(horizon))
        return pstrdup("archive_mode is on, and no operator has set the backup horizon");
    return psprintf("the backup horizon %X/%X was set by %s at %s", LSN_FORMAT_ARGS(horizon.lsn),
                    horizon.is_automatic ? "a base backup" : "an operator",
                    timestamptz_to_str(horizon.set_time));
}

uint64 yz_backup_horizon_get_change_count(void)
{
    LWLockAcquire(&shared->lock, LW_SHARED);
    uint64 change_count = shared->change_count;
    LWLockRelease(&shared->lock);
    return change_count;
}

void yz_backup_horizon_set(XLogRecPtr lsn)
{
    LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
    write_horizon_file((YzBackupHorizon){.lsn = lsn, .set_time = GetCurrentTimestamp()});
    LWLockRelease(&shared->lock);
}

/* Returns `horizon`, extended to cover `lsn`. */
static YzBackupHorizon extend_horizon(YzBackupHorizon horizon, XLogRecPtr lsn, bool is_automatic)
{
    if (XLogRecPtrIsInvalid(lsn))
        return horizon;
    if (XLogRecPtrIsInvalid(horizon.lsn))
        return (YzBackupHorizon){lsn, is_automatic, GetCurrentTimestamp()};
    horizon.lsn = Min(horizon.lsn, lsn);
    horizon.is_automatic &= is_automatic;
    return horizon;
}

bool yz_backup_horizon_lower(XLogRecPtr lsn)
{
    LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
    YzBackupHorizon old_horizon = read_horizon_file();
    YzBackupHorizon new_horizon = extend_horizon(old_horizon, lsn, true);

    write_horizon_file(new_horizon);
    LWLockRelease(&shared->lock);
    return new_horizon.lsn != old_horizon.lsn;
}

void yz_backup_horizon_adopt(void)
{
    yz_backup_horizon_lower(InvalidXLogRecPtr);
}

void yz_backup_horizon_inherit(const YzServerRecord *former_owner)
{
    XLogRecPtr lsn = Min(former_owner->backup_horizon, yz_get_current_lsn_timestamp().lsn);

    LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
    YzBackupHorizon horizon = read_horizon_file();

    /*
     * If this horizon is an older value of the former owner, restored from a backup, that server's
     * record supersedes it.
     */
    if (horizon.changed_by == former_owner->server_id &&
        horizon.change_time < former_owner->last_seen)
        horizon = (YzBackupHorizon){};
    write_horizon_file(extend_horizon(horizon, lsn, former_owner->is_horizon_automatic));
    LWLockRelease(&shared->lock);
}

static Size get_shared_size(void)
{
    return sizeof(SharedHorizon);
}

static void initialize_shared(void)
{
    yz_shmem_init_lwlock(&shared->lock, "YezzeyBackupHorizon");
}

void yz_backup_horizon_init(void)
{
    yz_shmem_request("yezzey backup horizon", get_shared_size, (void **)&shared, initialize_shared);
}
