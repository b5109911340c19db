/* The function behind the view yezzey.stat_progress. */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "bgworker/progress.h"

/* As in pg_stat_activity, a role sees its own backends, and pg_read_all_stats sees all. */
PG_FUNCTION_INFO_V1(yz_running_activities);
Datum yz_running_activities(PG_FUNCTION_ARGS)
{
    ReturnSetInfo *result = (ReturnSetInfo *)fcinfo->resultinfo;
    bool can_read_all = has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);

    InitMaterializedSRF(fcinfo, 0);
    for (int i = 0; i < MaxBackends; i++) {
        YzProgress progress = yz_progress_get(i);

        if (progress.pid == 0 || !(can_read_all || has_privs_of_role(GetUserId(), progress.user)))
            continue;

        Datum values[] = {Int32GetDatum(progress.pid),
                          ObjectIdGetDatum(progress.database),
                          ObjectIdGetDatum(progress.relid),
                          CStringGetTextDatum(NameStr(progress.activity)),
                          Int64GetDatum(progress.bytes_done),
                          Int64GetDatum(progress.bytes_total),
                          TimestampTzGetDatum(progress.start_time)};
        bool nulls[lengthof(values)] = {[2] = !OidIsValid(progress.relid)};

        tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
    }
    PG_RETURN_VOID();
}
