/* The SQL functions that verify, clone and tier tables. */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"
#include "utils/varlena.h"

#include "api/functions/arguments.h"
#include "api/functions/shards.h"
#include "api/tables.h"
#include "maintenance/clone.h"
#include "maintenance/tiering.h"
#include "maintenance/verify.h"
#include "proxy_client/client.h"

static void put_corruption_row(void *argument, const YzCorruption *corruption)
{
    ReturnSetInfo *result = argument;
    Datum values[] = {
        ObjectIdGetDatum(corruption->relid),
        corruption->path ? CStringGetTextDatum(yz_proxy_get_full_key(corruption->path)) : 0,
        CStringGetTextDatum(corruption->problem),
        Int64GetDatum(corruption->row_count),
        PointerGetDatum(&corruption->first_row),
        PointerGetDatum(&corruption->last_row)};
    bool is_row_range_unknown = !ItemPointerIsValid(&corruption->first_row);
    bool nulls[] = {false, !corruption->path,    false,
                    false, is_row_range_unknown, is_row_range_unknown};

    tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

PG_FUNCTION_INFO_V1(yz_verify);
Datum yz_verify(PG_FUNCTION_ARGS)
{
    int next_argument;
    Oid relid = yz_get_table_argument(fcinfo, YZ_TABLE_READ, &next_argument);

    InitMaterializedSRF(fcinfo, 0);
    if (yz_forward_to_shards(fcinfo, relid, next_argument))
        return (Datum)0;
    yz_verify_tables(relid, yz_table_list_leaves(relid, AccessShareLock), put_corruption_row,
                     fcinfo->resultinfo);
    return (Datum)0;
}

static void reject_distributed_table(Oid relid, const char *action)
{
    if (yz_table_is_distributed(relid))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("cannot %s distributed table \"%s\"", action, get_rel_name(relid)),
                errdetail("Its rows are in shards on other servers."));
}

PG_FUNCTION_INFO_V1(yz_clone_relation);
Datum yz_clone_relation(PG_FUNCTION_ARGS)
{
    int next_argument;
    Oid relid = yz_get_table_argument(fcinfo, YZ_TABLE_CHANGE, &next_argument);
    RangeVar *name =
        makeRangeVarFromNameList(textToQualifiedNameList(PG_GETARG_TEXT_PP(next_argument)));

    reject_distributed_table(relid, "clone");
    PG_RETURN_OID(yz_clone_table(relid, name));
}

PG_FUNCTION_INFO_V1(yz_set_tiering_policy);
Datum yz_set_tiering_policy(PG_FUNCTION_ARGS)
{
    int next_argument;
    Oid relid = yz_lookup_table_argument(fcinfo, &next_argument);

    /* The hint of yz_get_table_argument, to convert the heap table, would not help here. */
    if (get_rel_relkind(relid) == RELKIND_RELATION && !yz_table_is_append_optimized(relid))
        yz_tiering_reject_table(get_rel_name(relid));
    relid = yz_get_table_argument(fcinfo, YZ_TABLE_CHANGE, &next_argument);
    reject_distributed_table(relid, "tier");
    yz_tiering_set_policy(relid, PG_ARGISNULL(next_argument) ? nullptr
                                                             : PG_GETARG_INTERVAL_P(next_argument));
    PG_RETURN_VOID();
}
