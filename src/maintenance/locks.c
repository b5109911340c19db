/*
 * Two protocols keep maintenance from blocking users.
 *
 * Acquiring with backoff: a waiting request for a strong lock blocks every later request, for as
 * long as an earlier query runs. Each attempt therefore requests all its locks in a subtransaction
 * with a short lock timeout. On a timeout the rollback releases them, and the backend sleeps before
 * it tries again.
 *
 * Canceling on conflict: while background maintenance holds a lock, a timer sets a flag every
 * CHECK_INTERVAL_MS. At the next yz_check_lock_waiters, the backend asks the lock manager for
 * waiters, and raises an error if there is one. The rollback releases the lock.
 */
#include "maintenance/locks.h"

#include <signal.h>

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "am/base/relation_kind.h"
#include "base/attributes.h"
#include "base/compat.h"
#include "base/interrupt.h"
#include "maintenance/subtransaction.h"

/* The timeout doubles with each attempt, so that the lock on a busy table is eventually granted. */
static constexpr int MIN_LOCK_TIMEOUT_MS = 50;
static constexpr int MAX_LOCK_TIMEOUT_MS = 800;
static constexpr int SLEEP_TO_TIMEOUT_RATIO = 2;

static constexpr int CHECK_INTERVAL_MS = 100;

typedef struct LockRequest {
    List *relids;
    LOCKMODE mode;
} LockRequest;

/* The lock whose waiters cancel this transaction; `monitored_mode` is NoLock if there is none. */
static LOCKTAG monitored_tag;
static LOCKMODE monitored_mode = NoLock;
static NameData monitored_table_name;
static volatile sig_atomic_t is_check_due;
static TimeoutId check_timer = MAX_TIMEOUTS;

List *yz_lock_leaves(Oid relid, List **parents)
{
    List *leaves = NIL;
    List *other_tables = NIL;
    ListCell *cell;

    LockRelationOid(relid, ShareUpdateExclusiveLock);
    *parents = NIL;
    if (get_rel_relkind(relid) == '\0')
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
                errmsg("table with OID %u does not exist", relid));
    foreach (cell, get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE
                       ? find_all_inheritors(relid, ShareUpdateExclusiveLock, nullptr)
                       : list_make1_oid(relid)) {
        Oid member = lfirst_oid(cell);

        if (get_rel_relkind(member) == RELKIND_PARTITIONED_TABLE)
            *parents = lappend_oid(*parents, member);
        else if (yz_is_ao_method(get_rel_relam(member)))
            leaves = lappend_oid(leaves, member);
        else
            other_tables = lappend_oid(other_tables, member);
    }
    if (leaves == NIL && other_tables != NIL)
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("\"%s\" is not an append-optimized table and has no partition that is",
                       get_rel_name(relid)),
                errhint("Convert a table with ALTER TABLE ... SET ACCESS METHOD ao_column."));
    foreach (cell, other_tables)
        ereport(NOTICE, errmsg("skipping \"%s\", which is not append-optimized",
                               get_rel_name(lfirst_oid(cell))));
    return leaves;
}

static void lock_relations(void *argument)
{
    const LockRequest *request = argument;
    ListCell *cell;

    foreach (cell, request->relids)
        LockRelationOid(lfirst_oid(cell), request->mode);

    /* A timeout may have fired just as the lock was granted. */
    CHECK_FOR_INTERRUPTS();
}

/*
 * Returns nullptr if every lock was granted within `timeout_ms`, and otherwise the error. The
 * deadlock check is moved forward so that it runs before the timeout.
 */
static ErrorData *try_lock_relations(LockRequest *request, int timeout_ms)
{
    int saved_lock_timeout = LockTimeout;
    int saved_deadlock_timeout = DeadlockTimeout;

    LockTimeout = timeout_ms;
    DeadlockTimeout = Min(saved_deadlock_timeout, Max(timeout_ms / 2, 1));

    ErrorData *error = yz_try_in_subtransaction(lock_relations, request);

    LockTimeout = saved_lock_timeout;
    DeadlockTimeout = saved_deadlock_timeout;
    return error;
}

void yz_lock_with_backoff(List *relids, LOCKMODE mode)
{
    LockRequest request = {relids, mode};
    TimestampTz start_time = GetCurrentTimestamp();

    Assert(mode != NoLock);
    for (int timeout_ms = MIN_LOCK_TIMEOUT_MS;;
         timeout_ms = Min(timeout_ms * 2, MAX_LOCK_TIMEOUT_MS)) {
        ErrorData *error = try_lock_relations(&request, timeout_ms);

        if (error == nullptr)
            return;
        if (error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE ||
            (LockTimeout > 0 &&
             TimestampDifferenceExceeds(start_time, GetCurrentTimestamp(), LockTimeout)))
            ReThrowError(error);
        FreeErrorData(error);
        yz_check_lock_waiters();
        ResetLatch(MyLatch);
        (void)WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
                        (long)timeout_ms * SLEEP_TO_TIMEOUT_RATIO, PG_WAIT_EXTENSION);
        CHECK_FOR_INTERRUPTS();
    }
}

void yz_check_lock_waiters(void)
{
    if (likely(!is_check_due))
        return;
    is_check_due = false;
    if (monitored_mode != NoLock && LockHasWaiters(&monitored_tag, monitored_mode, false))
        ereport(
            ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
            errmsg("canceling maintenance of table \"%s\" because of a conflicting lock request",
                   NameStr(monitored_table_name)));
}

static void handle_check_timer(void)
{
    is_check_due = true;
}

YZ_HOT_PATH void yz_lock_conflict_on_xact_event(XactEvent event)
{
    if (monitored_mode == NoLock || (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT))
        return;
    disable_timeout(check_timer, false);
    monitored_mode = NoLock;
    yz_interrupt_hook = nullptr;
}

void yz_enable_lock_conflict_cancel(Oid relid, LOCKMODE mode)
{
    if (check_timer == MAX_TIMEOUTS)
        check_timer = RegisterTimeout(USER_TIMEOUT, handle_check_timer);
    SET_LOCKTAG_RELATION(monitored_tag, MyDatabaseId, relid);
    Assert(yz_lock_held_by_me(&monitored_tag, mode));
    monitored_mode = mode;

    /* The check runs inside scans and waits, where it must not access the catalogs. */
    const char *table_name = get_rel_name(relid);

    namestrcpy(&monitored_table_name, table_name ? table_name : "");
    yz_interrupt_hook = yz_check_lock_waiters;
    enable_timeout_every(check_timer,
                         TimestampTzPlusMilliseconds(GetCurrentTimestamp(), CHECK_INTERVAL_MS),
                         CHECK_INTERVAL_MS);
}
