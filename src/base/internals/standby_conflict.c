/*
 * Relies on the redo of XLOG_BTREE_REUSE_PAGE, which resolves snapshot conflicts and reads no page.
 * No other record does only that, and a custom resource manager would make recovery depend on this
 * library.
 */
#include "base/internals/standby_conflict.h"

#include "access/nbtxlog.h"
#include "access/xlog.h"
#include "access/xloginsert.h"
#include "utils/rel.h"

#include "base/compat.h"

void yz_log_standby_conflict(Relation rel, FullTransactionId newest_xid)
{
    if (!XLogStandbyInfoActive() || !RelationNeedsWAL(rel))
        return;

    /* The fields have different names in 15. */
    xl_btree_reuse_page record = {rel->rd_locator, 0, newest_xid};

    XLogBeginInsert();
    XLogRegisterData((char *)&record, SizeOfBtreeReusePage);
    XLogInsert(RM_BTREE_ID, XLOG_BTREE_REUSE_PAGE);
}
