/*
 * A lock is a mark that is in effect while its inserter runs, so commit, abort and savepoints need
 * no further work. To lock, update or delete a row, a backend:
 * 1. takes the heavyweight lock of the row's range;
 * 2. reads the row's marks, and fails if a committed or own tombstone conflicts;
 * 3. if a running transaction's mark conflicts, releases the range lock, queues on the row's tuple
 *    lock, waits for that transaction, and starts again;
 * 4. adds its own mark, and releases the range lock.
 *
 * The range lock is never held while waiting for a transaction. An error releases it with the other
 * heavyweight locks.
 */
#include "am/mvcc/row_lock.h"

#include "access/xact.h"
#include "storage/lock.h"
#include "storage/procarray.h"

#include "am/base/row_number.h"
#include "am/catalog/row_mark_cache.h"

/*
 * After this many consecutive marks in one row range, further ones share a bitmap mark. Every
 * lookup in the range reads all its bitmap marks, so they must be few.
 */
static constexpr int MIN_BITMAP_RUN_LENGTH = 16;

/* The latest of a run of similar marks that this backend has written. */
typedef struct MarkRun {
    int64 storage;
    TransactionId xid;
    CommandId cid;
    YzRowMarkKind kind;
    int run_length;
    ItemPointerData tid; /* of the extensible mark; otherwise invalid */
    int64 last_row;
    int64 last_next_version;
} MarkRun;

static_assert((int)YZ_MARK_KEY_SHARE_LOCK == LockTupleKeyShare &&
              (int)YZ_MARK_SHARE_LOCK == LockTupleShare &&
              (int)YZ_MARK_NO_KEY_EXCLUSIVE_LOCK == LockTupleNoKeyExclusive &&
              (int)YZ_MARK_EXCLUSIVE_LOCK == LockTupleExclusive);

static MarkRun lock_run;
static MarkRun tombstone_run;

void yz_row_lock_reset(void)
{
    lock_run.storage = tombstone_run.storage = YZ_NO_STORAGE;
}

/* The tag is that of a tuple with offset 0, which no row has. */
static LOCKTAG make_range_lock_tag(const YzRowLockRequest *request)
{
    LOCKTAG tag;

    SET_LOCKTAG_TUPLE(tag, request->rel->rd_lockInfo.lockRelId.dbId, RelationGetRelid(request->rel),
                      request->row / YZ_ROW_RANGE_ROWS, 0);
    return tag;
}

void yz_row_lock_release(const YzRowLockRequest *request)
{
    LOCKTAG tag = make_range_lock_tag(request);

    LockRelease(&tag, ExclusiveLock, false);
}

static LockTupleMode get_mark_lock_mode(YzRowMarkKind kind)
{
    Assert(kind != YZ_MARK_RESERVATION);
    if (!yz_mark_is_tombstone(kind))
        return (LockTupleMode)kind;
    return kind == YZ_MARK_UPDATED ? LockTupleNoKeyExclusive : LockTupleExclusive;
}

/* PostgreSQL's conflict table for row locks, given that the modes are 0 to 3 by strength. */
static bool do_modes_conflict(LockTupleMode mode, LockTupleMode other_mode)
{
    return (int)mode + (int)other_mode >= LockTupleExclusive;
}

/*
 * Sets the output fields of `request`. Returns a running transaction with a conflicting mark, or
 * InvalidTransactionId.
 */
static TransactionId examine_marks(YzRowLockRequest *request)
{
    YzRowMarkList marks = yz_row_mark_cache_lookup(yz_storage_get_id(request->rel), request->row);
    TransactionId blocker = InvalidTransactionId;

    request->own_mode = YZ_NOT_LOCKED;
    request->key_share_xids = NIL;
    request->tombstone = yz_find_tombstone(marks);
    for (const YzRowMark *mark = marks.items; mark < marks.items + marks.count; mark++) {
        if (mark->kind == YZ_MARK_RESERVATION)
            continue;
        if (mark->xact.status == YZ_XACT_CURRENT)
            request->own_mode = Max(request->own_mode, (int)get_mark_lock_mode(mark->kind));
        else if (mark->xact.status != YZ_XACT_RUNNING)
            continue;
        else if (do_modes_conflict(request->mode, get_mark_lock_mode(mark->kind)))
            blocker = TransactionIdIsValid(blocker) ? blocker : mark->xact.xid;
        else if (mark->kind == YZ_MARK_KEY_SHARE_LOCK)
            request->key_share_xids =
                list_append_unique_oid(request->key_share_xids, mark->xact.xid);
    }
    return blocker;
}

/* Returns TM_Ok unless a committed or own tombstone conflicts; then fills in `*failure`. */
static TM_Result check_tombstone(const YzRowLockRequest *request, TM_FailureData *failure)
{
    const YzRowMark *tombstone = &request->tombstone;

    if (!yz_xact_is_committed_or_current(&tombstone->xact) ||
        (tombstone->xact.status == YZ_XACT_COMMITTED &&
         !do_modes_conflict(request->mode, get_mark_lock_mode(tombstone->kind))))
        return TM_Ok;

    failure->xmax = tombstone->xact.xid;
    if (tombstone->next_version != YZ_NO_ROW)
        failure->ctid = yz_row_to_tid(tombstone->next_version);
    else if (tombstone->kind == YZ_MARK_CHANGED_PARTITION)
        ItemPointerSetMovedPartitions(&failure->ctid);
    if (tombstone->xact.status == YZ_XACT_COMMITTED)
        return tombstone->kind == YZ_MARK_DELETED ? TM_Deleted : TM_Updated;
    failure->cmax = tombstone->xact.cid;
    return tombstone->xact.cid >= request->cid ? TM_SelfModified : TM_Invisible;
}

static LOCKMODE get_tuple_lock_mode(const YzRowLockRequest *request)
{
    static const LOCKMODE modes[] = {AccessShareLock, RowShareLock, ExclusiveLock,
                                     AccessExclusiveLock};

    return modes[request->mode];
}

/*
 * Returns false if the wait policy is to skip the row. Waiters queue on the row's tuple lock, so
 * that none starves. A transaction that has already locked the row bypasses the queue, whose head
 * may be waiting for it.
 */
static bool wait_for_blocker(const YzRowLockRequest *request, TransactionId blocker,
                             bool *is_queued)
{
    ItemPointerData tid = yz_row_to_tid(request->row);
    bool should_queue = !*is_queued && request->own_mode == YZ_NOT_LOCKED;

    if (request->wait_policy == LockWaitBlock) {
        if (should_queue)
            LockTuple(request->rel, &tid, get_tuple_lock_mode(request));
        *is_queued |= should_queue;
        XactLockTableWait(blocker, request->rel, &tid, request->operation);
        return true;
    }
    if (!TransactionIdIsInProgress(blocker))
        return true;
    if (request->wait_policy == LockWaitError)
        ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
                errmsg("could not obtain lock on row in relation \"%s\"",
                       RelationGetRelationName(request->rel)));
    return false;
}

TM_Result yz_row_lock_acquire(YzRowLockRequest *request, TM_FailureData *failure)
{
    Assert(request->row >= 0);

    ItemPointerData tid = yz_row_to_tid(request->row);
    LOCKTAG range_tag = make_range_lock_tag(request);
    bool is_queued = false;
    TM_Result result;

    failure->ctid = tid;
    failure->xmax = InvalidTransactionId;
    failure->cmax = InvalidCommandId;
    GetCurrentTransactionId();
    for (;;) {
        LockAcquire(&range_tag, ExclusiveLock, false, false);

        TransactionId blocker = examine_marks(request);

        result = check_tombstone(request, failure);
        if (result == TM_Ok && !TransactionIdIsValid(blocker))
            break;
        yz_row_lock_release(request);
        if (result != TM_Ok)
            break;
        if (!wait_for_blocker(request, blocker, &is_queued)) {
            result = TM_WouldBlock;
            break;
        }
    }
    if (is_queued)
        UnlockTuple(request->rel, &tid, get_tuple_lock_mode(request));
    return result;
}

/* A bitmap mark derives each next version from the row's rank, so those must be consecutive. */
static bool is_run_continuation(const MarkRun *run, const MarkRun *mark)
{
    bool is_lock = !yz_mark_is_tombstone(mark->kind);

    return run->storage == mark->storage && run->xid == mark->xid && run->kind == mark->kind &&
           (run->cid == mark->cid || is_lock) &&
           (mark->last_next_version == YZ_NO_ROW ||
            (mark->last_row > run->last_row &&
             mark->last_next_version == run->last_next_version + 1));
}

static void write_mark(int64 storage, int64 row, YzRowMarkKind kind, int64 next_version,
                       CommandId cid)
{
    MarkRun *run = yz_mark_is_tombstone(kind) ? &tombstone_run : &lock_run;
    MarkRun mark = {.storage = storage,
                    .xid = GetCurrentTransactionId(),
                    .cid = cid,
                    .kind = kind,
                    .last_row = row,
                    .last_next_version = next_version};
    int64 range_distance = row / YZ_ROW_RANGE_ROWS - run->last_row / YZ_ROW_RANGE_ROWS;
    bool is_continuation =
        is_run_continuation(run, &mark) && (range_distance == 0 || range_distance == 1);

    mark.run_length = is_continuation && range_distance == 0 ? run->run_length + 1 : 0;
    if (mark.run_length > 0 && ItemPointerIsValid(&run->tid)) {
        mark.tid = run->tid;
        yz_mark_add_row(mark.tid, storage, row);
    } else {
        bool is_extensible = is_continuation && run->run_length >= MIN_BITMAP_RUN_LENGTH;
        YzRowMarkRecord stored = yz_make_row_mark(kind, row);

        stored.next_version = next_version;

        ItemPointerData tid = yz_mark_insert(storage, &stored, cid, is_extensible);
        if (is_extensible)
            mark.tid = tid;
    }
    *run = mark;
}

void yz_row_lock_add_mark(const YzRowLockRequest *request, YzRowMarkKind kind, int64 next_version)
{
    Assert(kind != YZ_MARK_RESERVATION);
    Assert(yz_mark_has_next_version(kind) == (next_version != YZ_NO_ROW));

    int64 storage = yz_storage_get_id(request->rel);
    ListCell *cell;

    write_mark(storage, request->row, kind, next_version, request->cid);
    if (next_version == YZ_NO_ROW)
        return;
    foreach (cell, request->key_share_xids) {
        YzRowMarkRecord inherited_lock = yz_make_row_mark(YZ_MARK_KEY_SHARE_LOCK, next_version);

        inherited_lock.original_xid = yz_widen_xid(lfirst_oid(cell));
        yz_mark_insert(storage, &inherited_lock, request->cid, false);
    }
}
