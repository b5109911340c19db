/*
 * On a primary, each heartbeat registers the server and checks the other servers' pins.
 *
 * A standby needs a pin only for a replay position that its upstream server cannot see: while it is
 * disconnected, if it delays replay, or if it has standbys of its own. Its job has the LSN to pin
 * as YzJob.argument, or an invalid LSN to remove the pin. A pin is created or moved back at once,
 * and moved forward every PIN_ADVANCE_INTERVAL_MS.
 *
 * A failed heartbeat is retried with exponential backoff. All state is in the launcher's memory.
 */
#include "postgres.h"

#include "gc/pin_scheduler.h"

#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "replication/walreceiver.h"

#include "bgworker/jobs.h"
#include "bgworker/worker.h"
#include "gc/retention.h"
#include "ownership/backup_report.h"
#include "proxy_client/client.h"

static constexpr int MIN_RETRY_DELAY_MS = 1000;
static constexpr int PIN_ADVANCE_INTERVAL_MS = 10000;
static constexpr int RECONNECT_GRACE_MS = 10000;

typedef struct HeartbeatState {
    uint64 context;              /* yz_ownership_get_context(); a change resets this state */
    uint64 job_context;          /* `context` when the last job started */
    uint64 horizon_change_count; /* when the last job started */
    bool is_store_current;       /* the store has `pin_lsn` or, on a primary, our registration */
    XLogRecPtr pin_lsn;
    TimestampTz last_write_time;
    TimestampTz last_connected_time;
    TimestampTz retry_time;
    int retry_delay_ms;
} HeartbeatState;

static HeartbeatState heartbeat;

static bool is_streaming(void)
{
    SpinLockAcquire(&WalRcv->mutex);
    bool is_in_streaming_state = WalRcv->walRcvState == WALRCV_STREAMING;
    SpinLockRelease(&WalRcv->mutex);
    return is_in_streaming_state && WalRcv->ready_to_display;
}

/*
 * The upstream server knows our replay position, but not those of our own standbys. Returns the
 * oldest position that it does not protect, or an invalid LSN if there is none.
 */
static XLogRecPtr get_lsn_to_pin(void)
{
    XLogRecPtr downstream_lsn = yz_find_oldest_replica().lsn;
    XLogRecPtr replay_lsn = GetXLogReplayRecPtr(nullptr);
    XLogRecPtr oldest_lsn =
        XLogRecPtrIsInvalid(downstream_lsn) ? replay_lsn : Min(downstream_lsn, replay_lsn);

    /*
     * If a delayed standby stops, only its slot remains, at the receive position and not the replay
     * position.
     */
    if (recovery_min_apply_delay > 0)
        return oldest_lsn;
    if (is_streaming()) {
        heartbeat.last_connected_time = GetCurrentTimestamp();
        return downstream_lsn;
    }
    if (PrimaryConnInfo[0] != '\0' &&
        !yz_has_time_elapsed(heartbeat.last_connected_time, RECONNECT_GRACE_MS))
        return heartbeat.pin_lsn;
    return oldest_lsn;
}

/* Returns whether a standby should write `pin_lsn` to the store now. */
static bool is_replay_pin_due(XLogRecPtr pin_lsn, bool is_heartbeat_due)
{
    bool has_pin = !XLogRecPtrIsInvalid(heartbeat.pin_lsn);

    /* A pin from before a restart is kept until streaming shows that it is not needed. */
    if (!heartbeat.is_store_current && XLogRecPtrIsInvalid(pin_lsn) && !is_streaming())
        return false;
    if (heartbeat.is_store_current && pin_lsn == heartbeat.pin_lsn)
        return is_heartbeat_due && (has_pin || yz_backup_report_is_pending());
    return !has_pin || pin_lsn <= heartbeat.pin_lsn || is_heartbeat_due ||
           yz_has_time_elapsed(heartbeat.last_write_time, PIN_ADVANCE_INTERVAL_MS);
}

static bool find_due_heartbeat(YzJob *job)
{
    if (!yz_proxy_is_configured()) {
        yz_health_clear_store_conditions();
        return false;
    }
    if (heartbeat.context != yz_ownership_get_context())
        heartbeat = (HeartbeatState){.context = yz_ownership_get_context(),
                                     .last_connected_time = GetCurrentTimestamp()};

    bool is_due = yz_has_time_elapsed(heartbeat.last_write_time, yz_ownership_get_heartbeat_ms());

    if (RecoveryInProgress()) {
        job->argument = get_lsn_to_pin();
        is_due = is_replay_pin_due(job->argument, is_due);
    } else {
        is_due |= !heartbeat.is_store_current ||
                  heartbeat.horizon_change_count != yz_backup_horizon_get_change_count() ||
                  yz_health_is_reported((YzHealthKey){YZ_HEALTH_STORE_FAILING});
    }
    return is_due && yz_has_time_elapsed(heartbeat.retry_time, 0);
}

static void record_heartbeat_start(const YzJob *)
{
    heartbeat.job_context = heartbeat.context;
    heartbeat.horizon_change_count = yz_backup_horizon_get_change_count();
}

static void record_heartbeat_end(const YzJob *job)
{
    if (heartbeat.job_context != yz_ownership_get_context())
        return;
    heartbeat.is_store_current = job->is_complete;
    if (job->is_complete) {
        heartbeat.pin_lsn = job->argument;
        heartbeat.last_write_time = GetCurrentTimestamp();
        heartbeat.retry_delay_ms = 0;
    } else {
        heartbeat.retry_delay_ms = Min(Max(2 * heartbeat.retry_delay_ms, MIN_RETRY_DELAY_MS),
                                       yz_ownership_get_heartbeat_ms());
        heartbeat.retry_time =
            TimestampTzPlusMilliseconds(GetCurrentTimestamp(), heartbeat.retry_delay_ms);
    }
}

static TimestampTz get_next_heartbeat_time(void)
{
    if (!yz_proxy_is_configured())
        return DT_NOEND;
    if (!heartbeat.is_store_current)
        return heartbeat.retry_time;
    return TimestampTzPlusMilliseconds(heartbeat.last_write_time, yz_ownership_get_heartbeat_ms());
}

static void cancel_backoff(void)
{
    heartbeat.retry_time = 0;
}

static void update_standby_pin(void *argument)
{
    yz_backup_report_send();
    yz_ownership_pin_replay(((const YzJob *)argument)->argument);
    yz_health_clear((YzHealthKey){YZ_HEALTH_STORE_FAILING});
}

static void register_primary(void *)
{
    yz_health_clear((YzHealthKey){YZ_HEALTH_UNREPORTED_BACKUP});
    yz_ownership_register(false);
    yz_health_clear((YzHealthKey){YZ_HEALTH_STORE_FAILING});
}

static void check_pins(void *)
{
    bool is_pinned = yz_health_is_reported((YzHealthKey){YZ_HEALTH_NOT_OWNER});

    yz_ownership_check_pins(is_pinned ? NIL : yz_server_record_list_pins());
}

static bool run_heartbeat(YzJob *job)
{
    YzHealthKey store_failing = {YZ_HEALTH_STORE_FAILING};

    if (RecoveryInProgress())
        return yz_job_run_step("update this standby's pin", store_failing, update_standby_pin, job);
    if (!yz_job_run_step("check the ownership of the storage prefix", store_failing,
                         register_primary, nullptr))
        return false;

    /* An unreadable pin stops collection, and must not stop uploads. */
    yz_job_run_step("read the pins", (YzHealthKey){YZ_HEALTH_COLLECTION_FAILING}, check_pins,
                    nullptr);
    return true;
}

void yz_pin_scheduler_init(void)
{
    static const YzJobKind kind = {.worker_type = "yezzey pin",
                                   .slot = YZ_WORKER_HEARTBEAT,
                                   .find_due_job = find_due_heartbeat,
                                   .record_start = record_heartbeat_start,
                                   .run = run_heartbeat,
                                   .record_end = record_heartbeat_end,
                                   .get_wake_time = get_next_heartbeat_time,
                                   .handle_reload = cancel_backoff};

    yz_job_register_kind(&kind);
}
