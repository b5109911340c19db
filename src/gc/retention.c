/*
 * An unreferenced object is kept while any of these is true:
 *
 * - This server is in recovery, or does not own the storage prefix.
 * - A running copy of this data directory may not have written its pin yet.
 * - Another server's pin covers the object.
 * - A replication slot or connected standby has not passed the object's expiry LSN.
 * - The backup horizon is not above that LSN.
 * - The object expired less than yezzey.gc_retention ago.
 *
 * No lock covers these sources. Another server changes from a connected standby to a pinned server
 * to the owner, so they are read in that order: one that changes role during the reads is still
 * found.
 */
#include "gc/retention.h"

#include <limits.h>

#include "access/xlog.h"
#include "lib/stringinfo.h"
#include "replication/slot.h"
#include "replication/walsender.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "base/internals/wal_senders.h"

static constexpr int DEFAULT_RETENTION_SECONDS = 7 * SECS_PER_DAY;

/* For a standby that has not replied yet: valid, and below every expiry LSN. */
static constexpr XLogRecPtr UNKNOWN_REPLAY_LSN = 1;

int yz_gc_retention_seconds = DEFAULT_RETENTION_SECONDS;

void yz_retention_init(void)
{
    DefineCustomIntVariable("yezzey.gc_retention", "How long an unreferenced object is kept.",
                            nullptr, &yz_gc_retention_seconds, DEFAULT_RETENTION_SECONDS, 0,
                            INT_MAX, PGC_SIGHUP, GUC_UNIT_S, nullptr, nullptr, nullptr);
}

static bool is_older_than_replica(XLogRecPtr lsn, const YzOldestReplica *oldest)
{
    return !XLogRecPtrIsInvalid(lsn) && (XLogRecPtrIsInvalid(oldest->lsn) || lsn < oldest->lsn);
}

static void scan_replication_slots(YzOldestReplica *oldest)
{
    LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
    for (int i = 0; i < max_replication_slots; i++) {
        ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];

        if (!slot->in_use)
            continue;
        SpinLockAcquire(&slot->mutex);
        ReplicationSlotPersistentData slot_data = slot->data;
        SpinLockRelease(&slot->mutex);

        XLogRecPtr lsn = slot_data.restart_lsn;
        if (OidIsValid(slot_data.database) && !XLogRecPtrIsInvalid(lsn))
            lsn = Max(lsn, slot_data.confirmed_flush);
        if (is_older_than_replica(lsn, oldest))
            *oldest = (YzOldestReplica){
                lsn, psprintf("replication slot \"%s\"", NameStr(slot_data.name))};
    }
    LWLockRelease(ReplicationSlotControlLock);
}

static void scan_wal_senders(YzOldestReplica *oldest)
{
    for (int i = 0; i < max_wal_senders; i++) {
        YzWalSenderState sender;

        if (!yz_get_wal_sender_state(i, &sender))
            continue;

        /* A client that replies with no replay position, like pg_receivewal, reads no table. */
        XLogRecPtr lsn = sender.has_replied ? sender.replay_lsn : UNKNOWN_REPLAY_LSN;

        if (is_older_than_replica(lsn, oldest))
            *oldest = (YzOldestReplica){lsn, psprintf("the standby of WAL sender %d", sender.pid)};
    }
}

YzOldestReplica yz_find_oldest_replica(void)
{
    YzOldestReplica oldest = {InvalidXLogRecPtr, nullptr};

    scan_replication_slots(&oldest);
    scan_wal_senders(&oldest);
    return oldest;
}

YzRetentionState *yz_retention_read_state(void)
{
    YzRetentionState *state = palloc0(sizeof(YzRetentionState));
    ListCell *cell;

    state->in_recovery = RecoveryInProgress();
    state->oldest_replica = yz_find_oldest_replica();
    state->pins = yz_server_record_list_pins();
    foreach (cell, state->pins)
        if (((YzServerRecord *)lfirst(cell))->server_id == yz_server_get_id())
            state->pins = foreach_delete_current(state->pins, cell);

    YzServerRecord *owner = yz_server_record_read(YZ_OWNER_KEY);
    state->owns_prefix = yz_ownership_is_own_record(owner);
    state->needs_registration =
        !owner || (owner->server_id == yz_server_get_id() && !state->owns_prefix);
    state->delete_after = owner && state->owns_prefix ? owner->delete_after : 0;
    state->backup_horizon = yz_backup_horizon_read();
    state->now = GetCurrentTimestamp();
    return state;
}

bool yz_retention_is_writer_pinned(const YzRetentionState *state, const YzObjectName *name)
{
    ListCell *cell;

    foreach (cell, state->pins)
        if (((YzServerRecord *)lfirst(cell))->server_id == name->server_id)
            return true;
    return false;
}

/*
 * LSNs increase from a server to every copy of it, including across pg_upgrade, so an object that a
 * copy inherited has an LSN no higher than the copy's pin. The expiry LSN on this server applies to
 * the copy only if the copy is replaying this server's timeline.
 */
static bool is_covered_by_pin(const YzServerRecord *pin, const YzObjectName *name,
                              YzLsnTimestamp expiry)
{
    bool is_inherited = name->lsn <= pin->lsn;

    if (!pin->in_recovery)
        return is_inherited || name->server_id == pin->server_id;
    if (expiry.lsn >= pin->lsn)
        return true;
    return is_inherited &&
           (pin->system_id != GetSystemIdentifier() || pin->timeline != GetWALInsertionTimeLine());
}

const YzServerRecord *yz_retention_find_pin(const YzRetentionState *state, const YzObjectName *name,
                                            YzLsnTimestamp expiry)
{
    ListCell *cell;

    foreach (cell, state->pins)
        if (is_covered_by_pin(lfirst(cell), name, expiry))
            return lfirst(cell);
    return nullptr;
}

bool yz_retention_is_within_period(const YzRetentionState *state, TimestampTz expire_time)
{
    return yz_gc_retention_seconds > 0 &&
           state->now < expire_time + yz_gc_retention_seconds * USECS_PER_SEC;
}

bool yz_retention_is_kept_for_backups(const YzRetentionState *state, YzLsnTimestamp expiry)
{
    XLogRecPtr horizon_lsn = state->backup_horizon.lsn;

    return yz_backup_horizon_should_retain_all(state->backup_horizon) ||
           (!XLogRecPtrIsInvalid(horizon_lsn) && expiry.lsn >= horizon_lsn);
}

bool yz_retention_is_kept_for_replica(const YzRetentionState *state, YzLsnTimestamp expiry)
{
    return !XLogRecPtrIsInvalid(state->oldest_replica.lsn) &&
           expiry.lsn >= state->oldest_replica.lsn;
}

/* Appends a separator to `reasons` unless it is empty, and returns it. */
static StringInfo begin_reason(StringInfo reasons)
{
    if (reasons->len > 0)
        appendStringInfoString(reasons, "; ");
    return reasons;
}

static void append_other_server_reasons(const YzRetentionState *state, const YzObjectName *name,
                                        YzLsnTimestamp expiry, StringInfo reasons)
{
    const YzServerRecord *pin = yz_retention_find_pin(state, name, expiry);

    Assert(!state->in_recovery);
    if (!state->owns_prefix)
        appendStringInfoString(begin_reason(reasons),
                               "this server does not own the storage prefix: "
                               "call yezzey_claim_storage() if it should");
    if (state->now < state->delete_after)
        appendStringInfo(begin_reason(reasons),
                         "a running copy of this data directory has until %s to be pinned",
                         timestamptz_to_str(state->delete_after));
    if (pin)
        appendStringInfo(begin_reason(reasons), "pinned by server %s: see yezzey.pins",
                         yz_server_id_to_text(pin->server_id));
    if (yz_retention_is_kept_for_replica(state, expiry))
        appendStringInfo(begin_reason(reasons), "%s has not passed %X/%X",
                         state->oldest_replica.name, LSN_FORMAT_ARGS(expiry.lsn));
}

char *yz_get_retention_reasons(const YzRetentionState *state, const YzObjectName *name,
                               YzLsnTimestamp expiry)
{
    TimestampTz kept_until = expiry.time + yz_gc_retention_seconds * USECS_PER_SEC;
    StringInfoData reasons;

    if (state->in_recovery)
        return pstrdup("this server is in recovery, and only the owner of the storage prefix "
                       "deletes: after promotion, call yezzey_claim_storage()");

    initStringInfo(&reasons);
    append_other_server_reasons(state, name, expiry, &reasons);
    if (yz_retention_is_kept_for_backups(state, expiry))
        appendStringInfo(
            begin_reason(&reasons),
            "a backup can need it, as it expired at %X/%X and %s: when backups expire, "
            "call yezzey_set_backup_horizon() with the start LSN of the oldest one "
            "that is kept",
            LSN_FORMAT_ARGS(expiry.lsn), yz_backup_horizon_describe(state->backup_horizon));
    if (yz_retention_is_within_period(state, expiry.time))
        appendStringInfo(begin_reason(&reasons), "yezzey.gc_retention keeps it until %s",
                         timestamptz_to_str(kept_until));

    char *result = reasons.len > 0 ? pstrdup(reasons.data) : nullptr;
    pfree(reasons.data);
    return result;
}
