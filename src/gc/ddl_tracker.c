/*
 * A drop counts as running from its object access hook until its transaction has ended, and then
 * advances `last_drop`. While one is running it may already be visible, so the current LSN and time
 * are returned instead. `mutex` orders these steps.
 */
#include "gc/ddl_tracker.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "catalog/pg_database.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/spin.h"

#include "base/attributes.h"
#include "base/shmem.h"

static constexpr int DDL_COUNTER_COUNT = 257;

typedef struct DdlTrackerShared {
    slock_t mutex; /* protects all fields but `ddl_counts` */
    int running_drop_count;
    bool is_last_drop_initialized; /* whether last_drop is after the end of recovery */
    YzLsnTimestamp last_drop;
    pg_atomic_uint32 ddl_counts[DDL_COUNTER_COUNT];
} DdlTrackerShared;

static DdlTrackerShared *shared;

/* The state of the current transaction. */
static bool is_dropping;
static bool has_changed_tables;

YzLsnTimestamp yz_get_last_unrecorded_drop(void)
{
    bool in_recovery = RecoveryInProgress();
    YzLsnTimestamp now = yz_get_current_lsn_timestamp();

    if (in_recovery)
        return now;

    SpinLockAcquire(&shared->mutex);
    if (!shared->is_last_drop_initialized)
        shared->last_drop = yz_lsn_timestamp_max(shared->last_drop, now);
    shared->is_last_drop_initialized = true;
    YzLsnTimestamp last_drop = shared->running_drop_count > 0 ? now : shared->last_drop;
    SpinLockRelease(&shared->mutex);
    return last_drop;
}

uint32 yz_get_database_ddl_count(Oid database)
{
    return pg_atomic_read_u32(&shared->ddl_counts[database % DDL_COUNTER_COUNT]);
}

static void begin_drop(void)
{
    if (is_dropping)
        return;
    SpinLockAcquire(&shared->mutex);
    shared->running_drop_count++;
    SpinLockRelease(&shared->mutex);
    is_dropping = true;
}

/* Also called after an abort, since DROP DATABASE cannot be rolled back once it has begun. */
static void end_drop(void)
{
    YzLsnTimestamp now = yz_get_current_lsn_timestamp();

    Assert(is_dropping);
    SpinLockAcquire(&shared->mutex);
    shared->running_drop_count--;
    shared->last_drop = yz_lsn_timestamp_max(shared->last_drop, now);
    SpinLockRelease(&shared->mutex);
    is_dropping = false;
}

YZ_HOT_PATH void yz_ddl_tracker_on_object_access(ObjectAccessType access, Oid class_id,
                                                 Oid object_id, int)
{
    if (class_id == RelationRelationId) {
        has_changed_tables |= access == OAT_POST_CREATE || access == OAT_POST_ALTER;
    } else if (access == OAT_DROP) {
        if (class_id == DatabaseRelationId ||
            (class_id == ExtensionRelationId && object_id == get_extension_oid("yezzey", true)))
            begin_drop();
    }
}

YZ_HOT_PATH void yz_ddl_tracker_on_xact_event(XactEvent event)
{
    if (event == XACT_EVENT_PRE_PREPARE && is_dropping)
        ereport(
            ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("cannot PREPARE a transaction that has dropped extension \"yezzey\""),
            errdetail(
                "Garbage collection could not determine when its objects were last referenced."),
            errhint("Drop the extension in a transaction that is not prepared."));
    if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE)
        return;

    if (is_dropping)
        end_drop();
    if (has_changed_tables && event != XACT_EVENT_ABORT)
        pg_atomic_fetch_add_u32(&shared->ddl_counts[MyDatabaseId % DDL_COUNTER_COUNT], 1);
    has_changed_tables = false;
}

static Size get_shared_size(void)
{
    return sizeof(DdlTrackerShared);
}

static void initialize_shared(void)
{
    SpinLockInit(&shared->mutex);
    for (int i = 0; i < DDL_COUNTER_COUNT; i++)
        pg_atomic_init_u32(&shared->ddl_counts[i], 0);
}

void yz_ddl_tracker_init(void)
{
    yz_shmem_request("yezzey DDL tracker", get_shared_size, (void **)&shared, initialize_shared);
}
