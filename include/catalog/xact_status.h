/*
 * The inserter and deleter of a catalog row, copied from its tuple header so that visibility can be
 * tested without the buffer lock.
 */
#ifndef YZ_CATALOG_XACT_STATUS_H
#define YZ_CATALOG_XACT_STATUS_H

#include "catalog/catalog_access.h"

typedef enum YzXactStatus {
    YZ_XACT_NONE, /* no transaction, or an aborted one */
    YZ_XACT_RUNNING,
    YZ_XACT_CURRENT,
    YZ_XACT_COMMITTED
} YzXactStatus;

/* A transaction, with the status that it had when the row was read. */
typedef struct YzXactInfo {
    YzXactStatus status;
    TransactionId xid;
    CommandId cid; /* valid only for YZ_XACT_CURRENT */
} YzXactInfo;

typedef struct YzTupleXacts {
    YzXactInfo inserter;
    YzXactInfo deleter;
} YzTupleXacts;

/*
 * An original xid is a committed transaction that replaces a catalog row's inserter in visibility
 * tests, so that a table rewrite preserves visibility. It has 64 bits and never needs freezing.
 */
static constexpr int64 YZ_NO_ORIGINAL_XID = 0;
static constexpr int64 YZ_FROZEN_ORIGINAL_XID = FrozenTransactionId;

/* Returns `xid` with its epoch, or YZ_FROZEN_ORIGINAL_XID if `xid` is not a normal xid. */
int64 yz_widen_xid(TransactionId xid);

/*
 * Returns `original_xid` without its epoch, or FrozenTransactionId if it is so old that every
 * snapshot sees it.
 */
TransactionId yz_narrow_xid(int64 original_xid);

/* Returns the current status of `xid`. The cid of the result is FirstCommandId. */
YzXactInfo yz_get_xact_info(TransactionId xid);

/*
 * Returns the inserter and deleter of the current row of `scan`. Unless it is YZ_NO_ORIGINAL_XID,
 * `original_xid` replaces an inserter that has not aborted.
 */
YzTupleXacts yz_get_tuple_xacts(const YzCatalogScan *scan, int64 original_xid);

/* Whether the MVCC `snapshot` sees the changes of `xact`. */
bool yz_xact_is_visible(const YzXactInfo *xact, Snapshot snapshot);

/* Whether the MVCC `snapshot` sees the row that has the inserter and deleter `xacts`. */
static inline bool yz_tuple_is_visible(const YzTupleXacts *xacts, Snapshot snapshot)
{
    return yz_xact_is_visible(&xacts->inserter, snapshot) &&
           !yz_xact_is_visible(&xacts->deleter, snapshot);
}

/* Whether `xact` has committed or is part of the current transaction. */
static inline bool yz_xact_is_committed_or_current(const YzXactInfo *xact)
{
    return xact->status == YZ_XACT_CURRENT || xact->status == YZ_XACT_COMMITTED;
}

/* Whether `xact` has committed and its xid precedes `horizon`. */
static inline bool yz_xact_precedes(const YzXactInfo *xact, TransactionId horizon)
{
    return xact->status == YZ_XACT_COMMITTED && TransactionIdPrecedes(xact->xid, horizon);
}

#endif
