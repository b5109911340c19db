#include "am/mvcc/serializable.h"

#include "access/subtrans.h"
#include "storage/predicate.h"

void yz_check_serializable_conflict_out(Relation rel, const YzXactInfo *xact, Snapshot snapshot)
{
    if (xact->status == YZ_XACT_NONE || xact->status == YZ_XACT_CURRENT ||
        !CheckForSerializableConflictOutNeeded(rel, snapshot) ||
        TransactionIdPrecedes(xact->xid, TransactionXmin) || yz_xact_is_visible(xact, snapshot))
        return;

    TransactionId top_xid = SubTransGetTopmostTransaction(xact->xid);
    if (!TransactionIdPrecedes(top_xid, TransactionXmin))
        CheckForSerializableConflictOut(rel, top_xid, snapshot);
}
