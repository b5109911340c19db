#include "gc/summary.h"

#include "base/health.h"

static void add_object(YzObjectTotal *total, const YzGcRecord *candidate)
{
    total->object_count++;
    total->bytes += candidate->bytes;
}

void yz_gc_summary_add(YzGcSummary *summary, const YzRetentionState *state,
                       const YzObjectName *name, const YzGcRecord *candidate)
{
    Assert(candidate->kind == YZ_GC_CANDIDATE);
    if (candidate->delete_error_count > 0)
        add_object(&summary->delete_errors, candidate);
    if (yz_retention_is_within_period(state, candidate->expiry.time))
        return;
    if (yz_retention_is_kept_for_backups(state, candidate->expiry))
        add_object(&summary->kept_for_backups, candidate);
    if (yz_retention_find_pin(state, name, candidate->expiry))
        add_object(&summary->kept_for_pins, candidate);
    if (yz_retention_is_kept_for_replica(state, candidate->expiry))
        add_object(&summary->kept_for_replicas, candidate);
}

static char *describe_total(YzObjectTotal total)
{
    return psprintf(INT64_FORMAT " unreferenced objects (" INT64_FORMAT " bytes)",
                    total.object_count, total.bytes);
}

/* Reports the condition `kind` with `detail`, or clears it if `detail` is nullptr. */
static void set_condition(YzHealthKind kind, const char *detail)
{
    if (detail)
        yz_health_report((YzHealthKey){kind}, detail);
    else
        yz_health_clear((YzHealthKey){kind});
}

/* A horizon that an operator has set within yezzey.gc_retention is not reported as stuck. */
static char *describe_stuck_horizon(YzObjectTotal total, const YzRetentionState *state)
{
    if (total.object_count == 0)
        return nullptr;

    YzBackupHorizon horizon = state->backup_horizon;
    if (!horizon.is_automatic && yz_retention_is_within_period(state, horizon.set_time))
        return nullptr;
    return psprintf("%s are kept for backups: %s", describe_total(total),
                    yz_backup_horizon_describe(horizon));
}

void yz_gc_summary_report(const YzGcSummary *summary, const YzRetentionState *state)
{
    Assert(state != nullptr || (summary->kept_for_backups.object_count == 0 &&
                                summary->kept_for_replicas.object_count == 0));
    set_condition(YZ_HEALTH_STUCK_HORIZON,
                  describe_stuck_horizon(summary->kept_for_backups, state));
    set_condition(YZ_HEALTH_LAGGING_REPLICA,
                  summary->kept_for_replicas.object_count == 0
                      ? nullptr
                      : psprintf("%s are kept for %s", describe_total(summary->kept_for_replicas),
                                 state->oldest_replica.name));
    set_condition(YZ_HEALTH_DELETE_FAILING, summary->delete_errors.object_count == 0
                                                ? nullptr
                                                : psprintf("the store rejected the deletion of %s",
                                                           describe_total(summary->delete_errors)));

    if (summary->kept_for_pins.object_count > 0)
        ereport(LOG,
                errmsg("collection keeps %s for other servers or copies of this one",
                       describe_total(summary->kept_for_pins)),
                errhint("See yezzey.pins. After a server is decommissioned, call "
                        "yezzey_release_pin() with its id."));
}
