/*
 * Relies on XLOG_NOOP accepting any payload. LogLogicalMessage is public, but output plugins would
 * show its records.
 */
#include "base/internals/noop_record.h"

#include "access/rmgr.h"
#include "access/xloginsert.h"
#include "catalog/pg_control.h"

XLogRecPtr yz_log_noop_record(int64 label)
{
    XLogBeginInsert();
    XLogRegisterData((char *)&label, sizeof(label));
    return XLogInsert(RM_XLOG_ID, XLOG_NOOP);
}
