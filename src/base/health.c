#include "base/health.h"

#include "storage/lwlock.h"
#include "utils/timestamp.h"

#include "base/shmem.h"

static constexpr int MAX_CONDITIONS = 256;

/* A condition with an object_id is not added beyond this count, to leave room for the others. */
static constexpr int MAX_TABLE_CONDITIONS = 192;

typedef struct SharedHealth {
    LWLock lock;
    int condition_count;
    YzHealthCondition conditions[MAX_CONDITIONS];
} SharedHealth;

static const struct {
    const char *name;
    const char *hint;
} kind_descriptions[] = {
    [YZ_HEALTH_NOT_OWNER] = {"not_owner", "If this server replaces the owner, call "
                                          "yezzey_claim_storage(). On a staging copy, do nothing."},
    [YZ_HEALTH_STALE_PIN] = {"stale_pin", "Start that server or, if it is decommissioned, call "
                                          "yezzey_release_pin() with its id."},
    [YZ_HEALTH_STUCK_HORIZON] = {"stuck_horizon",
                                 "Whenever backups expire, call yezzey_set_backup_horizon() with "
                                 "the start LSN of the oldest one that is kept. If none is kept, "
                                 "pass pg_current_wal_lsn(), or with archive_mode off call "
                                 "yezzey_clear_backup_horizon()."},
    [YZ_HEALTH_UNREPORTED_BACKUP] =
        {"unreported_backup",
         "Restore the connection in primary_conninfo, or call "
         "yezzey_set_backup_horizon() on the primary and then on this standby."},
    [YZ_HEALTH_LAGGING_REPLICA] = {"lagging_replica",
                                   "Let the standby or subscriber catch up, or drop its slot."},
    [YZ_HEALTH_NO_WORKER_SLOT] = {"no_worker_slot",
                                  "Raise max_worker_processes and restart the server. yezzey uses "
                                  "2 slots at all times, and needs 2 more to be free."},
    [YZ_HEALTH_STORE_FAILING] = {"store_failing",
                                 "Check the object store, its settings and the credentials. "
                                 "Background uploads resume when a request succeeds."},
    [YZ_HEALTH_UPLOAD_FAILING] = {"upload_failing",
                                  "Remove the cause of the error. Until then the new rows stay on "
                                  "local disk, and the upload is retried."},
    [YZ_HEALTH_MAINTENANCE_FAILING] = {"maintenance_failing",
                                       "Remove the cause of the error; yezzey_compact() on the "
                                       "table reproduces it."},
    [YZ_HEALTH_COLLECTION_FAILING] = {"collection_failing",
                                      "Remove the cause of the error; yezzey_vacuum_garbage() "
                                      "reproduces it."},
    [YZ_HEALTH_DELETE_FAILING] = {"delete_failing",
                                  "See yezzey.garbage for the store's replies, and check the "
                                  "bucket's access policy and retention rules."},
};

static_assert(lengthof(kind_descriptions) == YZ_HEALTH_DELETE_FAILING + 1);

static SharedHealth *shared;

const char *yz_health_get_name(YzHealthKind kind)
{
    Assert(kind < lengthof(kind_descriptions));
    return kind_descriptions[kind].name;
}

const char *yz_health_get_hint(YzHealthKind kind)
{
    Assert(kind < lengthof(kind_descriptions));
    return kind_descriptions[kind].hint;
}

static YzHealthCondition *find_condition(YzHealthKey key)
{
    Assert(LWLockHeldByMe(&shared->lock));
    for (int i = 0; i < shared->condition_count; i++) {
        YzHealthKey other = shared->conditions[i].key;

        if (other.kind == key.kind && other.database == key.database &&
            other.object_id == key.object_id)
            return &shared->conditions[i];
    }
    return nullptr;
}

/* Overwrites `condition` with the last element, so loops that remove must run backwards. */
static void remove_condition(YzHealthCondition *condition)
{
    Assert(LWLockHeldByMeInMode(&shared->lock, LW_EXCLUSIVE));
    Assert(shared->condition_count > 0);
    *condition = shared->conditions[--shared->condition_count];
}

void yz_health_report(YzHealthKey key, const char *detail)
{
    TimestampTz now = GetCurrentTimestamp();
    int capacity = key.object_id != 0 ? MAX_TABLE_CONDITIONS : MAX_CONDITIONS;

    LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
    YzHealthCondition *condition = find_condition(key);
    bool is_new = condition == nullptr;

    if (is_new && shared->condition_count < capacity) {
        condition = &shared->conditions[shared->condition_count++];
        *condition = (YzHealthCondition){.key = key, .first_reported = now};
    }
    if (condition) {
        condition->last_reported = now;
        strlcpy(condition->detail, detail, sizeof(condition->detail));
    }
    LWLockRelease(&shared->lock);

    if (is_new)
        ereport(LOG,
                errmsg("yezzey.health reports %s: %s", kind_descriptions[key.kind].name, detail),
                errhint("%s", kind_descriptions[key.kind].hint));
}

void yz_health_clear(YzHealthKey key)
{
    LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
    YzHealthCondition *condition = find_condition(key);

    if (condition)
        remove_condition(condition);
    LWLockRelease(&shared->lock);
}

void yz_health_clear_older(YzHealthKind kind, Oid database, TimestampTz cutoff)
{
    LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
    for (int i = shared->condition_count - 1; i >= 0; i--) {
        YzHealthCondition *condition = &shared->conditions[i];

        if (condition->key.kind == kind && condition->key.database == database &&
            condition->last_reported < cutoff)
            remove_condition(condition);
    }
    LWLockRelease(&shared->lock);
}

void yz_health_clear_store_conditions(void)
{
    for (YzHealthKind kind = 0; kind < lengthof(kind_descriptions); kind++)
        if (kind != YZ_HEALTH_NO_WORKER_SLOT)
            yz_health_clear_older(kind, InvalidOid, DT_NOEND);
}

bool yz_health_is_reported(YzHealthKey key)
{
    LWLockAcquire(&shared->lock, LW_SHARED);
    bool is_reported = find_condition(key) != nullptr;
    LWLockRelease(&shared->lock);
    return is_reported;
}

List *yz_health_list_conditions(void)
{
    YzHealthCondition *copies = palloc(sizeof(shared->conditions));
    List *conditions = NIL;

    LWLockAcquire(&shared->lock, LW_SHARED);
    for (int i = 0; i < shared->condition_count; i++) {
        copies[i] = shared->conditions[i];
        conditions = lappend(conditions, &copies[i]);
    }
    LWLockRelease(&shared->lock);
    return conditions;
}

static Size get_shared_size(void)
{
    return sizeof(SharedHealth);
}

static void initialize_shared(void)
{
    yz_shmem_init_lwlock(&shared->lock, "YezzeyHealth");
}

void yz_health_init(void)
{
    yz_shmem_request("yezzey health", get_shared_size, (void **)&shared, initialize_shared);
}
