#include "maintenance/compaction_common.h"

#include "access/xact.h"
#include "storage/lmgr.h"

#include "catalog/index_check.h"
#include "maintenance/subtransaction.h"

bool yz_compaction_can_move_rows(const YzTupleXacts *xacts)
{
    return !IsolationUsesXactSnapshot() || xacts->inserter.status == YZ_XACT_CURRENT ||
           yz_xact_is_visible(&xacts->inserter, GetTransactionSnapshot());
}

void yz_compaction_run_steps(void (*steps)(void *argument), void *argument)
{
    ErrorData *error = yz_try_in_subtransaction(steps, argument);

    if (error)
        ReThrowError(error);
}

YzTableSnapshot yz_compaction_begin_step(Relation rel)
{
    Assert(CheckRelationLockedByMe(rel, ShareUpdateExclusiveLock, true));
    yz_check_row_indexes(ERROR);

    YzTableSnapshot table_snapshot = yz_make_table_snapshot(rel, yz_get_latest_snapshot());

    CommandCounterIncrement();
    return table_snapshot;
}

void yz_compaction_end_step(YzTableSnapshot *table_snapshot)
{
    UnregisterSnapshot(table_snapshot->snapshot);
    CommandCounterIncrement();
}
