#include "catalog/xact_status.h"

#include "access/transam.h"
#include "access/xact.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"

/* Wraparound protection stops the server before any snapshot is this old. */
static constexpr int64 FROZEN_XID_AGE = (int64)PG_INT32_MAX - 1'000'000;

static int64 read_next_full_xid(void)
{
    return (int64)U64FromFullTransactionId(ReadNextFullTransactionId());
}

int64 yz_widen_xid(TransactionId xid)
{
    if (!TransactionIdIsNormal(xid))
        return YZ_FROZEN_ORIGINAL_XID;

    int64 next_xid = read_next_full_xid();
    return next_xid - (uint32)((uint32)next_xid - xid);
}

TransactionId yz_narrow_xid(int64 original_xid)
{
    if (original_xid == YZ_FROZEN_ORIGINAL_XID ||
        read_next_full_xid() - original_xid > FROZEN_XID_AGE)
        return FrozenTransactionId;
    return (TransactionId)original_xid;
}

YzXactInfo yz_get_xact_info(TransactionId xid)
{
    YzXactInfo xact = {YZ_XACT_NONE, xid, FirstCommandId};

    if (TransactionIdIsCurrentTransactionId(xid))
        xact.status = YZ_XACT_CURRENT;
    else if (TransactionIdIsInProgress(xid))
        xact.status = YZ_XACT_RUNNING;
    else if (TransactionIdDidCommit(xid))
        xact.status = YZ_XACT_COMMITTED;
    return xact;
}

static YzXactInfo make_committed_xact(TransactionId xid)
{
    return (YzXactInfo){YZ_XACT_COMMITTED, xid, FirstCommandId};
}

static YzXactInfo read_inserter(HeapTupleHeader header)
{
    TransactionId xid = HeapTupleHeaderGetXmin(header);

    if (HeapTupleHeaderXminCommitted(header))
        return make_committed_xact(xid);
    if (HeapTupleHeaderXminInvalid(header) || !TransactionIdIsValid(xid))
        return (YzXactInfo){YZ_XACT_NONE};

    YzXactInfo xact = yz_get_xact_info(xid);
    if (xact.status == YZ_XACT_CURRENT)
        xact.cid = HeapTupleHeaderGetCmin(header);
    return xact;
}

static YzXactInfo read_deleter(HeapTupleHeader header)
{
    if ((header->t_infomask & HEAP_XMAX_INVALID) || HEAP_XMAX_IS_LOCKED_ONLY(header->t_infomask))
        return (YzXactInfo){YZ_XACT_NONE};

    TransactionId xid = HeapTupleHeaderGetUpdateXid(header);
    if (header->t_infomask & HEAP_XMAX_COMMITTED)
        return make_committed_xact(xid);

    YzXactInfo xact = yz_get_xact_info(xid);
    if (xact.status == YZ_XACT_CURRENT)
        xact.cid = HeapTupleHeaderGetCmax(header);
    return xact;
}

YzTupleXacts yz_get_tuple_xacts(const YzCatalogScan *scan, int64 original_xid)
{
    Assert(scan->tuple);

    Buffer buffer = ((BufferHeapTupleTableSlot *)scan->slot)->buffer;

    LockBuffer(buffer, BUFFER_LOCK_SHARE);
    YzTupleXacts xacts = {read_inserter(scan->tuple->t_data), read_deleter(scan->tuple->t_data)};
    LockBuffer(buffer, BUFFER_LOCK_UNLOCK);

    if (original_xid != YZ_NO_ORIGINAL_XID && xacts.inserter.status != YZ_XACT_NONE)
        xacts.inserter = make_committed_xact(yz_narrow_xid(original_xid));
    return xacts;
}

bool yz_xact_is_visible(const YzXactInfo *xact, Snapshot snapshot)
{
    if (xact->status == YZ_XACT_CURRENT)
        return xact->cid < snapshot->curcid;
    return xact->status == YZ_XACT_COMMITTED && !XidInMVCCSnapshot(xact->xid, snapshot);
}
