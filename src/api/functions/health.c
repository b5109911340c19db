/* The function behind yezzey.health. It sends no request, so it works while the store is down. */
#include "postgres.h"

#include "access/xlog.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "base/encoding.h"
#include "base/health.h"
#include "bgworker/launcher.h"
#include "ownership/backup_horizon.h"
#include "proxy_client/client.h"

/* `since` is 0 if it is unknown. `detail` may come from a database with another encoding. */
static void put_condition(FunctionCallInfo fcinfo, YzHealthKey key, TimestampTz since,
                          const char *detail)
{
    ReturnSetInfo *result = (ReturnSetInfo *)fcinfo->resultinfo;
    Datum values[] = {CStringGetTextDatum(yz_health_get_name(key.kind)),
                      ObjectIdGetDatum(key.database), TimestampTzGetDatum(since),
                      yz_make_valid_text(detail),
                      CStringGetTextDatum(yz_health_get_hint(key.kind))};
    bool nulls[lengthof(values)] = {[1] = !OidIsValid(key.database), [2] = since == 0};

    tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

/*
 * Reports a horizon that no operator has set, since it never advances, even if it retains no object
 * yet.
 */
static void put_horizon_condition(FunctionCallInfo fcinfo)
{
    YzHealthKey key = {YZ_HEALTH_STUCK_HORIZON};

    if (RecoveryInProgress() || !yz_proxy_is_configured() || yz_health_is_reported(key))
        return;

    YzBackupHorizon horizon = yz_backup_horizon_read();
    if (horizon.is_automatic || yz_backup_horizon_should_retain_all(horizon))
        put_condition(fcinfo, key, horizon.is_automatic ? horizon.set_time : 0,
                      yz_backup_horizon_describe(horizon));
}

PG_FUNCTION_INFO_V1(yz_read_health);
Datum yz_read_health(PG_FUNCTION_ARGS)
{
    ListCell *cell;

    InitMaterializedSRF(fcinfo, 0);
    foreach (cell, yz_health_list_conditions()) {
        const YzHealthCondition *condition = lfirst(cell);

        put_condition(fcinfo, condition->key, condition->first_reported, condition->detail);
    }
    put_horizon_condition(fcinfo);
    if (yz_launcher_is_missing())
        put_condition(fcinfo, (YzHealthKey){YZ_HEALTH_NO_WORKER_SLOT}, PgStartTime,
                      "the launcher has not started, so no background work runs");
    return (Datum)0;
}
