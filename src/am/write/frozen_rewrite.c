#include "am/write/frozen_rewrite.h"

#include "access/xact.h"
#include "utils/rel.h"

/* The transaction id makes the request expire without being reset. */
static Oid requested_relid;
static FullTransactionId requesting_xid;

void yz_request_frozen_rewrite(Oid relid)
{
    Assert(OidIsValid(relid));
    requesting_xid = GetTopFullTransactionId();
    requested_relid = relid;
}

bool yz_is_frozen_rewrite(Relation rel)
{
    return OidIsValid(requested_relid) && rel->rd_rel->relrewrite == requested_relid &&
           FullTransactionIdEquals(requesting_xid, GetTopFullTransactionIdIfAny());
}
