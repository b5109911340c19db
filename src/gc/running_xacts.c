#include "gc/running_xacts.h"

#include "access/transam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "utils/snapmgr.h"

#include "ownership/ownership.h"

YzRunningXacts yz_get_running_xacts(void)
{
    Snapshot snapshot = GetLatestSnapshot();
    YzRunningXacts xacts = {U64FromFullTransactionId(ReadNextFullTransactionId()), snapshot->xmax,
                            list_make1_oid(GetTopTransactionIdIfAny())};

    for (uint32 i = 0; i < snapshot->xcnt; i++)
        xacts.running_xids = lappend_oid(xacts.running_xids, snapshot->xip[i]);
    return xacts;
}

/*
 * An `xid` more than half the 32-bit range before `next_xid` has ended, and cannot be compared
 * modulo 2^32.
 */
static bool is_xid_running(const YzRunningXacts *xacts, uint64 xid)
{
    if (xid >= xacts->next_xid || xacts->next_xid - xid > MaxTransactionId / 2)
        return false;
    return TransactionIdFollowsOrEquals((TransactionId)xid, xacts->xmax) ||
           list_member_oid(xacts->running_xids, (TransactionId)xid);
}

bool yz_is_writer_running(const YzRunningXacts *xacts, const YzObjectName *name)
{
    return name->boot_id == yz_server_get_boot_id() &&
           (name->xid >= xacts->next_xid || is_xid_running(xacts, name->xid));
}

bool yz_is_writer_possibly_prepared(const YzRunningXacts *xacts, const YzObjectName *name)
{
    return name->system_id == GetSystemIdentifier() && is_xid_running(xacts, name->xid);
}
