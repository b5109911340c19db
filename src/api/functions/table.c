/* The SQL functions that move a table's data. */
#include "postgres.h"

#include "utils/builtins.h"

#include "api/functions/arguments.h"
#include "api/functions/shards.h"
#include "api/tables.h"
#include "maintenance/compaction.h"
#include "maintenance/offload.h"

static void set_policy(Oid relid, YzPolicy policy, bool should_keep_cached)
{
    yz_table_check_policy(relid, policy);
    yz_table_set_policy(relid, policy, should_keep_cached);
}

/*
 * PostgreSQL resolves f('t', 'cache_writes') to the (schema, table) overload. If there is no such
 * table and the second string names a policy, sets `*policy` and returns the table that the first
 * string names. Otherwise returns InvalidOid.
 */
static Oid resolve_table_and_policy(FunctionCallInfo fcinfo, YzPolicy *policy)
{
    int next_argument;

    if (OidIsValid(yz_lookup_table_argument(fcinfo, &next_argument)) || next_argument != 2 ||
        !yz_policy_parse(text_to_cstring(PG_GETARG_TEXT_PP(1)), policy))
        return InvalidOid;

    Oid relid = yz_resolve_first_argument(fcinfo);

    yz_check_can_write(fcinfo);
    yz_check_table_access(relid, YZ_TABLE_CHANGE);
    return relid;
}

PG_FUNCTION_INFO_V1(yz_define_offload_policy);
Datum yz_define_offload_policy(PG_FUNCTION_ARGS)
{
    YzPolicy policy = YZ_POLICY_REMOTE_ALWAYS;
    int next_argument = 1;
    Oid relid = resolve_table_and_policy(fcinfo, &policy);

    if (!OidIsValid(relid)) {
        relid = yz_get_table_argument(fcinfo, YZ_TABLE_CHANGE, &next_argument);
        if (next_argument < PG_NARGS())
            policy = yz_policy_from_text(text_to_cstring(PG_GETARG_TEXT_PP(next_argument)));
    }
    yz_forward_to_shards(fcinfo, relid, next_argument);
    set_policy(relid, policy, policy == YZ_POLICY_CACHE_WRITES);
    PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(yz_offload_relation);
Datum yz_offload_relation(PG_FUNCTION_ARGS)
{
    int next_argument;
    Oid relid = yz_get_table_argument(fcinfo, YZ_TABLE_CHANGE, &next_argument);

    yz_forward_to_shards(fcinfo, relid, next_argument);
    set_policy(relid, YZ_POLICY_REMOTE_ALWAYS, !PG_GETARG_BOOL(next_argument));
    PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(yz_load_relation);
Datum yz_load_relation(PG_FUNCTION_ARGS)
{
    int next_argument;
    Oid relid = yz_get_table_argument(fcinfo, YZ_TABLE_CHANGE, &next_argument);

    yz_forward_to_shards(fcinfo, relid, next_argument);
    set_policy(relid, YZ_POLICY_LOCAL, false);
    PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(yz_compact);
Datum yz_compact(PG_FUNCTION_ARGS)
{
    int next_argument;
    Oid relid = yz_get_table_argument(fcinfo, YZ_TABLE_CHANGE, &next_argument);

    yz_forward_to_shards(fcinfo, relid, next_argument);
    yz_table_compact(relid);
    PG_RETURN_VOID();
}
