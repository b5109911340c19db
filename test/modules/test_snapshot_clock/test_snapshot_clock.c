/* Advances the clock of old_snapshot_threshold, so that a test need not wait for minutes. */
#include "postgres.h"

#include "fmgr.h"
#include "utils/timestamp.h"

#include "base/compat.h"

PG_MODULE_MAGIC;

/* (minutes integer). The clock never moves backward, so it stays ahead until real time catches up.
 */
PG_FUNCTION_INFO_V1(advance_snapshot_clock);
Datum advance_snapshot_clock(PG_FUNCTION_ARGS)
{
#if PG_VERSION_NUM < 170000
    TimestampTz timestamp = GetSnapshotCurrentTimestamp() + PG_GETARG_INT32(0) * USECS_PER_MINUTE;

    SpinLockAcquire(&oldSnapshotControl->mutex_current);
    oldSnapshotControl->current_timestamp = timestamp;
    SpinLockRelease(&oldSnapshotControl->mutex_current);
    PG_RETURN_VOID();
#else
    elog(ERROR, "this server has no old_snapshot_threshold");
#endif
}
