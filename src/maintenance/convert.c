/*
 * After a rewrite by ALTER TABLE, a table appears empty to older snapshots, which is not acceptable
 * for background work. The rewrite therefore runs only if all snapshots see the same rows, and
 * writes those rows as frozen.
 */
#include "maintenance/convert.h"

#include "access/heapam.h"
#include "access/heapam_xlog.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "am/base/relation_kind.h"
#include "am/read/relation.h"
#include "am/write/frozen_rewrite.h"
#include "base/compat.h"
#include "base/internals/standby_conflict.h"
#include "catalog/xact_status.h"

/*
 * Returns whether every tuple of `rel` is dead or was inserted before `*horizon`, and none is being
 * deleted. Then lowers `*horizon` to just after the newest transaction in any tuple.
 */
static bool is_heap_all_visible(Relation rel, TransactionId *horizon)
{
    TableScanDesc scan = yz_table_beginscan(rel, SnapshotAny);
    TransactionId newest_xid = FrozenTransactionId;
    bool is_all_visible = true;
    HeapTuple tuple;

    while (is_all_visible && (tuple = heap_getnext(scan, ForwardScanDirection)) != nullptr) {
        Buffer buffer = ((HeapScanDesc)scan)->rs_cbuf;

        CHECK_FOR_INTERRUPTS();
        LockBuffer(buffer, BUFFER_LOCK_SHARE);

        HTSV_Result visibility = HeapTupleSatisfiesVacuum(tuple, *horizon, buffer);
        TransactionId inserter_xid = HeapTupleHeaderGetXmin(tuple->t_data);

        if (visibility == HEAPTUPLE_DEAD) {
            HeapTupleHeaderAdvanceConflictHorizon(tuple->t_data, &newest_xid);
        } else {
            is_all_visible =
                visibility == HEAPTUPLE_LIVE && TransactionIdPrecedes(inserter_xid, *horizon);
            newest_xid = TransactionIdFollows(inserter_xid, newest_xid) ? inserter_xid : newest_xid;
        }
        LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
    }
    table_endscan(scan);
    TransactionIdAdvance(newest_xid);
    *horizon = newest_xid;
    return is_all_visible;
}

/* A standby without hot_standby_feedback may have snapshots from before `horizon`. */
static void cancel_older_standby_snapshots(Relation rel, TransactionId horizon)
{
    if (horizon != FirstNormalTransactionId)
        yz_log_standby_conflict(rel, FullTransactionIdFromU64(yz_widen_xid(horizon) - 1));
}

static void check_all_visible(Relation rel)
{
    TransactionId horizon = GetOldestNonRemovableTransactionId(rel);
    bool is_heap = rel->rd_tableam == GetHeapamTableAmRoutine();

    Assert(CheckRelationLockedByMe(rel, AccessExclusiveLock, false));
    if (!is_heap && !yz_is_ao_relation(rel))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("table \"%s\" is neither heap nor append-optimized",
                       RelationGetRelationName(rel)),
                errhint("Convert it with ALTER TABLE ... SET ACCESS METHOD ao_column."));
    if (!(is_heap ? is_heap_all_visible(rel, &horizon) : yz_relation_is_all_visible(rel)))
        ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
                errmsg("a snapshot is older than the last change to table \"%s\"",
                       RelationGetRelationName(rel)));

    /* yz_relation_is_all_visible may have used a later horizon than the one above. */
    cancel_older_standby_snapshots(rel,
                                   is_heap ? horizon : GetOldestNonRemovableTransactionId(rel));
}

/* The rewrite runs the owner's index expressions, so it runs as the owner, like autovacuum. */
static void run_as_owner(Oid owner, const char *command)
{
    Oid saved_user;
    int saved_security_context;

    GetUserIdAndSecContext(&saved_user, &saved_security_context);
    SetUserIdAndSecContext(owner, saved_security_context | SECURITY_RESTRICTED_OPERATION);

    int guc_nest_level = NewGUCNestLevel();
    SPI_connect();
    if (SPI_execute(command, false, 0) != SPI_OK_UTILITY)
        elog(ERROR, "could not execute \"%s\"", command);
    SPI_finish();
    AtEOXact_GUC(false, guc_nest_level);
    SetUserIdAndSecContext(saved_user, saved_security_context);
}

void yz_convert_to_columns(Oid relid)
{
    Relation rel = table_open(relid, NoLock);
    Oid owner = rel->rd_rel->relowner;
    char *command =
        psprintf("ALTER TABLE %s SET ACCESS METHOD " YZ_COLUMN_AM,
                 quote_qualified_identifier(get_namespace_name(RelationGetNamespace(rel)),
                                            RelationGetRelationName(rel)));

    check_all_visible(rel);
    table_close(rel, NoLock);
    yz_request_frozen_rewrite(relid);
    run_as_owner(owner, command);
}
