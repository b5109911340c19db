#include "api/functions/shards.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "nodes/execnodes.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/tuplestore.h"

#include "base/compat.h"

/* Each query returns one row per remote call: (logical table, host, port, leading argument). */

#define SHARDS_QUERY(tables)                                                                       \
    "SELECT logicalrelid::oid, nodename, nodeport,"                                                \
    "       format('%L::regclass', shard_name(logicalrelid, shardid)) "                            \
    "FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) JOIN pg_dist_node USING (groupid) " \
    "WHERE logicalrelid IN (" tables ") AND noderole = 'primary' AND isactive"

static constexpr char TABLE_SHARDS_QUERY[] = SHARDS_QUERY("$1");

static constexpr char LEAF_SHARDS_QUERY[] =
    SHARDS_QUERY("SELECT relid FROM pg_partition_tree($1) WHERE isleaf "
                 "UNION SELECT oid FROM pg_class WHERE oid = $1 AND relkind = 'r'");

static constexpr char WORKERS_QUERY[] =
    "SELECT NULL::oid, nodename, nodeport, NULL FROM pg_dist_node "
    "WHERE noderole = 'primary' AND isactive AND groupid <> 0"
    "      AND (SELECT groupid FROM pg_dist_local_group) = 0";

/* Runs the read-only `query`, whose $1 is `relid`, with a safe search_path. Call inside SPI. */
static void run_query(const char *query, Oid relid)
{
    Oid type = REGCLASSOID;
    Datum value = ObjectIdGetDatum(relid);
    int guc_nest_level = NewGUCNestLevel();

    set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION,
                      GUC_ACTION_SAVE, true, 0, false);
    if (SPI_execute_with_args(query, 1, &type, &value, nullptr, true, 0) != SPI_OK_SELECT)
        elog(ERROR, "could not run \"%s\"", query);
    AtEOXact_GUC(true, guc_nest_level);
}

static bool has_citus(void)
{
    return OidIsValid(get_extension_oid("citus", true));
}

bool yz_table_is_distributed(Oid relid)
{
    if (!has_citus())
        return false;

    SPI_connect();
    run_query("SELECT FROM pg_dist_partition WHERE logicalrelid = $1", relid);
    bool is_distributed = SPI_processed > 0;
    SPI_finish();
    return is_distributed;
}

/*
 * Returns an SQL literal that lists the arguments of `fcinfo` from `first_argument` on, or the SQL
 * null value if there are none.
 */
static const char *quote_arguments(FunctionCallInfo fcinfo, int first_argument)
{
    StringInfoData buffer;
    Oid *types;
    int argument_count;

    get_func_signature(fcinfo->flinfo->fn_oid, &types, &argument_count);
    initStringInfo(&buffer);
    for (int i = first_argument; i < argument_count; i++) {
        Oid output_function;
        bool is_varlena;

        getTypeOutputInfo(types[i], &output_function, &is_varlena);
        appendStringInfo(&buffer, "%s%s::%s", i > first_argument ? ", " : "",
                         PG_ARGISNULL(i) ? "NULL"
                                         : quote_literal_cstr(OidOutputFunctionCall(
                                               output_function, PG_GETARG_DATUM(i))),
                         format_type_be_qualified(types[i]));
    }
    return argument_count > first_argument ? quote_literal_cstr(buffer.data) : "NULL";
}

static const char *format_column_definitions(TupleDesc columns)
{
    StringInfoData buffer;

    initStringInfo(&buffer);
    for (int i = 0; i < columns->natts; i++) {
        Form_pg_attribute column = TupleDescAttr(columns, i);

        appendStringInfo(&buffer, "%s%s %s", i > 0 ? ", " : "",
                         quote_identifier(NameStr(column->attname)),
                         format_type_be_qualified(column->atttypid));
    }
    return buffer.data;
}

/*
 * Calls the function of `fcinfo` for each row of `targets_query`, whose $1 is `relid`, and passes
 * on the arguments from `first_argument`.
 */
static void forward_call(FunctionCallInfo fcinfo, const char *targets_query, Oid relid,
                         int first_argument)
{
    Oid function = fcinfo->flinfo->fn_oid;
    ReturnSetInfo *result_set =
        fcinfo->flinfo->fn_retset ? (ReturnSetInfo *)fcinfo->resultinfo : nullptr;
    const char *name = quote_qualified_identifier(get_namespace_name(get_func_namespace(function)),
                                                  get_func_name(function));
    const char *remote_call =
        psprintf("yezzey.call_on_nodes(%s, %s, %s, $1)", quote_literal_cstr(name),
                 quote_arguments(fcinfo, first_argument), quote_literal_cstr(targets_query));

    SPI_connect();
    if (result_set) {
        run_query(psprintf("SELECT result.* FROM %s AS reply, jsonb_to_record(reply) AS result(%s)",
                           remote_call, format_column_definitions(result_set->setDesc)),
                  relid);
        for (uint64 row_index = 0; row_index < SPI_processed; row_index++)
            tuplestore_puttuple(result_set->setResult, SPI_tuptable->vals[row_index]);
    } else {
        run_query(psprintf("SELECT FROM %s", remote_call), relid);
    }
    SPI_finish();
}

bool yz_forward_to_shards(FunctionCallInfo fcinfo, Oid relid, int next_argument)
{
    bool returns_set = fcinfo->flinfo->fn_retset;

    if (!yz_table_is_distributed(relid))
        return false;
    if (!returns_set && IsTransactionBlock())
        ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
                errmsg("%s() cannot run on a distributed table inside a transaction block",
                       get_func_name(fcinfo->flinfo->fn_oid)),
                errdetail("Each shard commits by itself, so a rollback could not undo it."),
                errhint("Call it as a statement of its own."));

    /* A report has rows for each leaf. A change is sent to the parents, which store the policy. */
    forward_call(fcinfo, returns_set ? LEAF_SHARDS_QUERY : TABLE_SHARDS_QUERY, relid,
                 next_argument);
    return true;
}

void yz_forward_to_workers(FunctionCallInfo fcinfo)
{
    if (has_citus())
        forward_call(fcinfo, WORKERS_QUERY, InvalidOid, 0);
}
