/*
 * A server and a copy of its disk have the same id, so each record also holds a token.
 *
 * 1. At each start, at each heartbeat and before it deletes objects, a server reads the record with
 *    its id. It writes the next token to its data directory, and then to the record, on the
 *    condition that the record is unchanged.
 * 2. If the record has a later token than the directory, or a different one of the same generation,
 *    a copy has written it. The server takes a new id and pins itself. The copy keeps the record.
 * 3. The copy that writes first cannot know whether the other still runs. So a server that replaces
 *    a record with another control_file_id deletes nothing for HEARTBEATS_BEFORE_DELETING of that
 *    record's heartbeats.
 * 4. The other may also stop before it reaches step 2. Garbage collection then finds objects that
 *    have the boot id of an earlier start and an LSN after that start's end_lsn, and pins their
 *    writer.
 *
 * An earlier token from one of this directory's own starts is accepted: a write may have failed, or
 * the record may be in a copy of the prefix. The protocol does not need atomic conditional writes.
 * If the writes of two servers both succeed, the one that was overwritten detects that in step 2,
 * while the other waits in step 3.
 *
 * Within a server, an advisory lock serializes all changes to its records.
 */
#include "ownership/ownership.h"

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "access/xlogrecovery.h"
#include "common/hashfn.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "storage/lock.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "base/advisory_lock.h"
#include "base/fault_injection.h"
#include "base/health.h"
#include "base/shmem.h"
#include "catalog/commit_lsn.h"
#include "ownership/backup_horizon.h"
#include "ownership/object_name.h"
#include "proxy_client/client.h"

static constexpr int MIN_HEARTBEAT_MS = 1000;
static constexpr int MAX_HEARTBEAT_MS = 60000;
static constexpr int CYCLES_PER_HEARTBEAT = 6;
static constexpr int HEARTBEATS_BEFORE_DELETING = 3;
static constexpr int HEARTBEATS_BEFORE_STALE = 10;

/* The backoff doubles, so the last attempt comes after 3 to 6 seconds. */
static constexpr int MAX_ATTEMPTS = 8;
static constexpr int FIRST_BACKOFF_MS = 25;

typedef enum RegistrationResult {
    REGISTRATION_CONFLICT, /* the record or this server's id changed; try again */
    REGISTRATION_NONE,     /* the prefix is unused, and nothing was written */
    REGISTRATION_PINNED,
    REGISTRATION_OWNER
} RegistrationResult;

int yz_maintenance_interval_ms = 10000;

/* The yz_ownership_get_context in which this server last registered. */
static pg_atomic_uint64 *registered_context;

int yz_ownership_get_heartbeat_ms(void)
{
    int64 interval_ms = (int64)CYCLES_PER_HEARTBEAT * yz_maintenance_interval_ms;

    if (interval_ms == 0)
        return MAX_HEARTBEAT_MS;
    return (int)Min(Max(interval_ms, MIN_HEARTBEAT_MS), MAX_HEARTBEAT_MS);
}

static uint64 hash_setting(const char *name, uint64 seed)
{
    const char *value = GetConfigOption(name, false, false);

    return hash_bytes_extended((const unsigned char *)value, (int)strlen(value), seed);
}

uint64 yz_ownership_get_context(void)
{
    return hash_setting("yezzey.s3_endpoint",
                        hash_setting("yezzey.storage_url", yz_server_get_id())) |
           1;
}

static bool is_registered(void)
{
    return pg_atomic_read_u64(registered_context) == yz_ownership_get_context();
}

/* ---- Tokens ---- */

/* Whether `record`, which may be nullptr, was written by the server with `identity`, not a copy. */
static bool matches_identity(const YzServerRecord *record, YzIdentity identity)
{
    if (!record || record->server_id != identity.server_id)
        return false;
    if (record->token.generation == 0)
        return true;
    if (record->token.generation < identity.token.generation)
        return record->in_recovery || yz_server_has_boot_id(record->token.boot_id);
    return record->token.generation == identity.token.generation &&
           record->token.boot_id == identity.token.boot_id &&
           record->token.nonce == identity.token.nonce;
}

bool yz_ownership_is_own_record(const YzServerRecord *record)
{
    return !RecoveryInProgress() &&
           matches_identity(record, yz_server_get_identity(YZ_ROLE_PRIMARY));
}

/* Serializes this server's changes to its records, until unlock_records or the next abort. */
static LOCKTAG lock_records(void)
{
    LOCKTAG lock;

    SET_LOCKTAG_ADVISORY(lock, InvalidOid, 0, 0, YZ_LOCK_SERVER_RECORD);
    LockAcquire(&lock, ExclusiveLock, false, false);
    return lock;
}

static void unlock_records(LOCKTAG lock)
{
    LockRelease(&lock, ExclusiveLock, false);
}

/* Sleeps after a conflict in `attempt`, which counts from 1. Raises an error after the last. */
static void wait_before_retry(int attempt)
{
    Assert(attempt >= 1 && attempt <= MAX_ATTEMPTS);

    long backoff_ms = FIRST_BACKOFF_MS << (attempt - 1);

    if (attempt == MAX_ATTEMPTS)
        ereport(ERROR, errcode(ERRCODE_IO_ERROR),
                errmsg("could not update this server's record under \"%s\"",
                       yz_proxy_get_full_key("control")),
                errdetail("The store rejected %d conditional writes in a row.", MAX_ATTEMPTS),
                errhint("Check whether other servers are claiming the prefix at the same time."));
    (void)WaitLatch(nullptr, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
                    backoff_ms + (long)pg_prng_uint64_range(&pg_global_prng_state, 0, backoff_ms),
                    PG_WAIT_EXTENSION);
    CHECK_FOR_INTERRUPTS();
}

/* Returns this server's record for `role`, without a token. */
static YzServerRecord make_own_record(YzServerRole role)
{
    YzServerRecord record = {
        .server_id = yz_server_get_identity(role).server_id,
        .system_id = GetSystemIdentifier(),
        .in_recovery = role == YZ_ROLE_STANDBY,
        .lsn = yz_get_current_lsn_timestamp().lsn,
        .write_time = GetCurrentTimestamp(),
        .control_file_id = yz_server_get_file_id(XLOG_CONTROL_FILE),
        .directory_id = yz_server_get_file_id("."),
        .last_seen = GetCurrentTimestamp(), /* not later than the read of the horizon */
        .heartbeat_ms = yz_ownership_get_heartbeat_ms(),
        .location = yz_server_get_location(),
    };
    YzBackupHorizon horizon = yz_backup_horizon_read();

    record.backup_horizon = horizon.lsn;
    record.is_horizon_automatic = horizon.is_automatic;
    if (record.in_recovery)
        GetXLogReplayRecPtr(&record.timeline);
    else
        record.timeline = GetWALInsertionTimeLine();
    return record;
}

/*
 * Writes `own_record` with the next token to `key`. `previous` is the record that was read from
 * there, which has the same id, or nullptr. Returns false if the object has changed since.
 */
static bool write_next_token(const char *key, YzServerRecord *own_record,
                             const YzServerRecord *previous)
{
    YzServerRole role = own_record->in_recovery ? YZ_ROLE_STANDBY : YZ_ROLE_PRIMARY;
    bool has_new_control_file = previous && previous->heartbeat_ms > 0 &&
                                previous->control_file_id != own_record->control_file_id;

    Assert(!previous || previous->server_id == own_record->server_id);
    own_record->token = yz_server_advance_token(role, previous ? previous->token.generation : 0);
    own_record->delete_after = previous ? previous->delete_after : 0;
    if (has_new_control_file)
        own_record->delete_after = Max(
            own_record->delete_after,
            TimestampTzPlusMilliseconds(GetCurrentTimestamp(), (int64)HEARTBEATS_BEFORE_DELETING *
                                                                   previous->heartbeat_ms));
    if (!yz_server_record_write(key, own_record, previous ? previous->etag : YZ_PUT_IF_ABSENT))
        return false;
    if (has_new_control_file && strcmp(key, YZ_OWNER_KEY) == 0)
        ereport(LOG,
                errmsg("this server owns the storage prefix, and deletes no object until %s",
                       timestamptz_to_str(own_record->delete_after)),
                errdetail("Its data directory last ran on another disk or before a reboot, at %s. "
                          "If a copy still runs there, it will be pinned by then.",
                          previous->location));
    return true;
}

/* Takes a new id for `role`, because a copy has written `record` under the current one. */
static void fork_id(YzServerRole role, const YzServerRecord *record)
{
    yz_server_fork_id(role);
    yz_backup_horizon_adopt();
    ereport(LOG,
            errmsg("another copy of this data directory uses the storage prefix as server %s",
                   yz_server_id_to_text(record->server_id)),
            errdetail("That copy ran at %s. This server continues as %s: it deletes nothing, and "
                      "pins the objects that it needs.",
                      record->location,
                      yz_server_id_to_text(yz_server_get_identity(role).server_id)),
            errhint("If this server replaces the other, call yezzey_claim_storage()."));
}

/* ---- Pins ---- */

/*
 * Whether the server with `identity` may replace `pin`. That includes a backup restored into the
 * directory of the pinned server, which has no token.
 */
static bool is_own_pin(const YzServerRecord *pin, YzIdentity identity)
{
    return matches_identity(pin, identity) ||
           (identity.token.generation == 0 && pin->directory_id == yz_server_get_file_id("."));
}

/*
 * Creates or updates this server's pin for `role`; `replay_lsn` is for a standby. A primary's pin
 * keeps its LSN, except that the first write after a start advances it, in case the directory was
 * restored from a backup.
 */
static RegistrationResult write_pin(YzServerRole role, XLogRecPtr replay_lsn)
{
    Assert((role == YZ_ROLE_STANDBY) == !XLogRecPtrIsInvalid(replay_lsn));

    YzIdentity identity = yz_server_get_identity(role);
    YzServerRecord own_record = make_own_record(role);
    const char *key = yz_server_record_make_pin_key(own_record.server_id);
    const YzServerRecord *pin = yz_server_record_read(key);

    if (pin && !is_own_pin(pin, identity)) {
        fork_id(role, pin);
        return REGISTRATION_CONFLICT;
    }

    if (role == YZ_ROLE_STANDBY)
        own_record.lsn = replay_lsn;
    else if (pin)
        own_record.lsn = is_registered() ? pin->lsn : Max(own_record.lsn, pin->lsn);
    if (pin && pin->lsn == own_record.lsn)
        own_record.write_time = pin->write_time;
    return write_next_token(key, &own_record, pin) ? REGISTRATION_PINNED : REGISTRATION_CONFLICT;
}

/* Deletes this server's pin for `role`, unless a copy with the same id has written it. */
static void delete_own_pin(YzServerRole role)
{
    YzIdentity identity = yz_server_get_identity(role);
    const char *key = yz_server_record_make_pin_key(identity.server_id);
    const YzServerRecord *pin = yz_server_record_read(key);

    if (pin && is_own_pin(pin, identity))
        yz_server_record_delete(key);
}

void yz_ownership_pin_replay(XLogRecPtr lsn)
{
    LOCKTAG lock = lock_records();

    /* After a promotion, registration takes this lock before it deletes the standby's pin. */
    if (RecoveryInProgress() && XLogRecPtrIsInvalid(lsn)) {
        delete_own_pin(YZ_ROLE_STANDBY);
    } else if (RecoveryInProgress() && yz_server_record_read(YZ_OWNER_KEY)) {
        for (int attempt = 1; write_pin(YZ_ROLE_STANDBY, lsn) == REGISTRATION_CONFLICT; attempt++)
            wait_before_retry(attempt);
    }
    unlock_records(lock);
}

void yz_ownership_pin_copy(const YzEarlierStart *start, XLogRecPtr lsn)
{
    Assert(!RecoveryInProgress());

    const char *key = yz_server_record_make_pin_key(start->copy_server_id);
    YzServerRecord new_pin = {.server_id = start->copy_server_id,
                              .system_id = GetSystemIdentifier(),
                              .timeline = GetWALInsertionTimeLine(),
                              .lsn = lsn,
                              .write_time = GetCurrentTimestamp(),
                              .location = psprintf("a copy of %s", yz_server_get_location())};

    for (int attempt = 1;; attempt++) {
        YzServerRecord *pin = yz_server_record_read(key);

        if (pin && pin->lsn >= lsn)
            return;
        if (pin)
            pin->lsn = lsn;
        if (yz_server_record_write(key, pin ? pin : &new_pin, pin ? pin->etag : YZ_PUT_IF_ABSENT))
            break;
        wait_before_retry(attempt);
    }
    ereport(LOG,
            errmsg("another copy of this data directory has written to the storage prefix, and is "
                   "now pinned as server %s",
                   yz_server_id_to_text(new_pin.server_id)),
            errdetail("The two copies diverged at %X/%X.", LSN_FORMAT_ARGS(start->end_lsn)),
            errhint("After that copy is decommissioned, call yezzey_release_pin('%s').",
                    yz_server_id_to_text(new_pin.server_id)));
}

bool yz_ownership_release_pin(uint64 server_id)
{
    const char *key = yz_server_record_make_pin_key(server_id);

    if (yz_proxy_get_object_size(key) < 0)
        return false;
    yz_server_record_delete(key);
    yz_server_accept_earlier_start(server_id);
    yz_health_clear((YzHealthKey){YZ_HEALTH_STALE_PIN, .object_id = server_id});
    return true;
}

void yz_ownership_check_pins(List *pins)
{
    TimestampTz now = GetCurrentTimestamp();
    ListCell *cell;

    foreach (cell, pins) {
        const YzServerRecord *pin = lfirst(cell);
        TimestampTz last_seen = pin->last_seen != 0 ? pin->last_seen : pin->write_time;
        int heartbeat_ms =
            pin->heartbeat_ms > 0 ? pin->heartbeat_ms : yz_ownership_get_heartbeat_ms();

        if (now >
            TimestampTzPlusMilliseconds(last_seen, (int64)HEARTBEATS_BEFORE_STALE * heartbeat_ms))
            yz_health_report((YzHealthKey){YZ_HEALTH_STALE_PIN, .object_id = pin->server_id},
                             psprintf("objects are kept for server %s at %s, last seen at %s",
                                      yz_server_id_to_text(pin->server_id), pin->location,
                                      timestamptz_to_str(last_seen)));
    }
    yz_health_clear_older(YZ_HEALTH_STALE_PIN, InvalidOid, now);
}

/* ---- The owner ---- */

/* The state of a listing that finds out which servers have written to a prefix without owner. */
typedef struct WriterSearch {
    uint64 server_id;
    bool has_own_object;
    bool has_foreign_object;
} WriterSearch;

static bool record_object_writer(void *argument, const YzListedObject *object)
{
    WriterSearch *search = argument;
    YzObjectName name;

    if (yz_object_name_parse(object->key, &name)) {
        search->has_own_object |= name.server_id == search->server_id;
        search->has_foreign_object |= name.server_id != search->server_id;
    }
    return !search->has_foreign_object;
}

static RegistrationResult try_to_register(bool should_claim_unused)
{
    YzServerRecord own_record = make_own_record(YZ_ROLE_PRIMARY);
    const YzServerRecord *owner = yz_server_record_read(YZ_OWNER_KEY);
    WriterSearch search = {.server_id = own_record.server_id};

    if (!owner)
        yz_proxy_list_objects("", record_object_writer, &search);
    if (owner ? owner->server_id != own_record.server_id : search.has_foreign_object) {
        yz_health_report((YzHealthKey){YZ_HEALTH_NOT_OWNER},
                         owner ? psprintf("this server collects no garbage, because server %s at "
                                          "%s owns the storage prefix",
                                          yz_server_id_to_text(owner->server_id), owner->location)
                               : "no garbage is collected, because the storage prefix has objects "
                                 "of another server and no owner");
        return write_pin(YZ_ROLE_PRIMARY, InvalidXLogRecPtr);
    }

    if (owner && !yz_ownership_is_own_record(owner)) {
        fork_id(YZ_ROLE_PRIMARY, owner);
        return REGISTRATION_CONFLICT;
    }
    yz_health_clear((YzHealthKey){YZ_HEALTH_NOT_OWNER});
    if (!owner && !search.has_own_object && !should_claim_unused)
        return REGISTRATION_NONE;
    if (owner) {
        own_record.lsn = owner->lsn;
        own_record.write_time = owner->write_time;
    }
    return write_next_token(YZ_OWNER_KEY, &own_record, owner) ? REGISTRATION_OWNER
                                                              : REGISTRATION_CONFLICT;
}

bool yz_ownership_register(bool should_claim_unused)
{
    Assert(!RecoveryInProgress());

    LOCKTAG lock = lock_records();
    RegistrationResult result;

    for (int attempt = 1; (result = try_to_register(should_claim_unused)) == REGISTRATION_CONFLICT;
         attempt++)
        wait_before_retry(attempt);

    if (result != REGISTRATION_NONE && !is_registered()) {
        /* The pin from before a promotion is deleted only after its replacement exists. */
        if (result == REGISTRATION_PINNED)
            delete_own_pin(YZ_ROLE_STANDBY);
        pg_atomic_write_u64(registered_context, yz_ownership_get_context());
    }
    unlock_records(lock);
    return result == REGISTRATION_OWNER;
}

void yz_ownership_prepare_write(void)
{
    if (!is_registered())
        yz_ownership_register(true);
}

/*
 * Pins the owner and replaces its record, which it stores in `*former_owner`. Returns false if
 * another server changed that record first.
 */
static bool replace_owner(YzServerRecord **former_owner)
{
    YzServerRecord *owner = yz_server_record_read(YZ_OWNER_KEY);

    if (owner && owner->server_id == yz_server_get_id())
        return true;
    *former_owner = owner;
    if (owner) {
        yz_backup_horizon_inherit(owner);
        owner->write_time = GetCurrentTimestamp();
        yz_server_record_write(yz_server_record_make_pin_key(owner->server_id), owner,
                               YZ_PUT_ALWAYS);
    }

    YzServerRecord own_record = make_own_record(YZ_ROLE_PRIMARY);
    const YzServerRecord *pin =
        yz_server_record_read(yz_server_record_make_pin_key(own_record.server_id));

    own_record.delete_after = pin ? pin->delete_after : 0;
    own_record.token = yz_server_advance_token(YZ_ROLE_PRIMARY, pin ? pin->token.generation : 0);
    return yz_server_record_write(YZ_OWNER_KEY, &own_record,
                                  owner ? owner->etag : YZ_PUT_IF_ABSENT);
}

/*
 * The former owner is pinned before the owner's record changes, and the new one is unpinned after.
 * Garbage collection reads the pins and then the owner, so it finds this server in at least one.
 */
YzServerRecord *yz_ownership_claim(void)
{
    LOCKTAG lock = lock_records();
    YzServerRecord *former_owner = nullptr;

    /* A server with a stale token must first take an id of its own. */
    if (!yz_ownership_register(true)) {
        for (int attempt = 1; !replace_owner(&former_owner); attempt++)
            wait_before_retry(attempt);
    }
    yz_inject_fault("claim-recorded");
    delete_own_pin(YZ_ROLE_PRIMARY);
    delete_own_pin(YZ_ROLE_STANDBY);

    /*
     * If another server has claimed the prefix meanwhile, the deleted pin was the one that it
     * created for this server, and must be created again.
     */
    yz_ownership_register(false);
    unlock_records(lock);
    return former_owner;
}

void yz_ownership_init(void)
{
    yz_shmem_request_counters("yezzey registration", 1, &registered_context);
}
