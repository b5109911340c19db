/* The SQL functions for garbage collection, the backup horizon, ownership and pins. */
#include "postgres.h"

#include "access/table.h"
#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "am/base/metapage.h"
#include "am/catalog/options.h"
#include "api/functions/arguments.h"
#include "api/functions/shards.h"
#include "api/tables.h"
#include "base/encoding.h"
#include "base/health.h"
#include "catalog/expire_index.h"
#include "gc/candidate_file.h"
#include "gc/gc.h"
#include "ownership/backup_horizon.h"
#include "ownership/backup_report.h"
#include "ownership/ownership.h"
#include "proxy_client/client.h"

static void put_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls)
{
    ReturnSetInfo *result = (ReturnSetInfo *)fcinfo->resultinfo;

    tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

/* ---- Collection ---- */

/* A dropped table has no storage, only rows in the expire index. */
static int64 get_storage_id(Oid table)
{
    Relation rel = try_table_open(table, NoLock);

    if (!rel)
        return YZ_NO_STORAGE;

    int64 storage = yz_storage_get_id(rel);
    table_close(rel, NoLock);
    return storage;
}

static void put_object_row(void *fcinfo, const char *path, int64 bytes, bool is_deleted,
                           const char *reason)
{
    Datum values[] = {CStringGetTextDatum(yz_proxy_get_full_key(path)), Int64GetDatum(bytes),
                      BoolGetDatum(is_deleted), yz_make_valid_text(reason)};

    put_row(fcinfo, values, (bool[lengthof(values)]){});
}

PG_FUNCTION_INFO_V1(yz_vacuum_garbage);
Datum yz_vacuum_garbage(PG_FUNCTION_ARGS)
{
    InitMaterializedSRF(fcinfo, 0);
    yz_forward_to_workers(fcinfo);
    yz_gc_run(
        &(YzGcOptions){.confirm = PG_GETARG_BOOL(0), .report = put_object_row, .argument = fcinfo});
    return (Datum)0;
}

PG_FUNCTION_INFO_V1(yz_vacuum_relation);
Datum yz_vacuum_relation(PG_FUNCTION_ARGS)
{
    int next_argument;
    Oid relid = yz_get_table_argument(fcinfo, YZ_TABLE_READ, &next_argument);

    /* Checked separately, because yz_get_table_argument would reject a dry run on a standby. */
    yz_check_table_access(relid, YZ_TABLE_CHANGE);
    InitMaterializedSRF(fcinfo, 0);
    if (!yz_forward_to_shards(fcinfo, relid, next_argument))
        yz_gc_run(&(YzGcOptions){.confirm = PG_GETARG_BOOL(next_argument),
                                 .relid = relid,
                                 .get_storage_id = get_storage_id,
                                 .tables = yz_table_list_leaves(relid, AccessShareLock),
                                 .report = put_object_row,
                                 .argument = fcinfo});
    return (Datum)0;
}

/* Locks and returns the append-optimized tables in `tablespace`, all of which the user must own. */
static List *lock_tables_in_tablespace(Oid tablespace)
{
    List *relids = list_concat(yz_list_relations_of_kind(RELKIND_RELATION),
                               yz_list_relations_of_kind(RELKIND_MATVIEW));
    List *tables = NIL;
    ListCell *cell;

    foreach (cell, relids) {
        Oid relid = lfirst_oid(cell);
        Oid table_tablespace = get_rel_tablespace(relid);

        if (!yz_table_is_append_optimized(relid) ||
            get_rel_persistence(relid) == RELPERSISTENCE_TEMP ||
            (OidIsValid(table_tablespace) ? table_tablespace : MyDatabaseTableSpace) != tablespace)
            continue;
        yz_check_table_access(relid, YZ_TABLE_CHANGE);
        tables = list_concat(tables, yz_table_list_leaves(relid, AccessShareLock));
    }
    return tables;
}

/* Returns the dropped tables in the expire index. Their tablespaces and owners are unknown. */
static List *list_dropped_tables(void)
{
    YzExpireIndexScan scan;
    List *relids = NIL;

    yz_expire_index_scan_begin(&scan);
    while (yz_expire_index_scan_next(&scan)) {
        if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(scan.relid)))
            relids = lappend_oid(relids, scan.relid);
    }
    yz_expire_index_scan_end(&scan);
    list_sort(relids, list_oid_cmp);
    list_deduplicate_oid(relids);
    return relids;
}

PG_FUNCTION_INFO_V1(yz_vacuum_tablespace);
Datum yz_vacuum_tablespace(PG_FUNCTION_ARGS)
{
    Oid tablespace = PG_GETARG_OID(0);

    if (!SearchSysCacheExists1(TABLESPACEOID, ObjectIdGetDatum(tablespace)))
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
                errmsg("tablespace with OID %u does not exist", tablespace));
    InitMaterializedSRF(fcinfo, 0);

    List *tables = lock_tables_in_tablespace(tablespace);
    if (superuser())
        tables = list_concat(tables, list_dropped_tables());
    if (tables != NIL)
        yz_gc_run(&(YzGcOptions){.confirm = PG_GETARG_BOOL(1),
                                 .relid = linitial_oid(tables),
                                 .get_storage_id = get_storage_id,
                                 .tables = tables,
                                 .report = put_object_row,
                                 .argument = fcinfo});
    return (Datum)0;
}

PG_FUNCTION_INFO_V1(yz_read_garbage);
Datum yz_read_garbage(PG_FUNCTION_ARGS)
{
    YzSystemIdHistory system_id_history;
    YzGcRecord candidate;

    InitMaterializedSRF(fcinfo, 0);

    MemoryContext row_context =
        AllocSetContextCreate(CurrentMemoryContext, "yezzey garbage", ALLOCSET_DEFAULT_SIZES);
    YzGcCandidateFile *candidate_file = yz_candidate_file_open(&system_id_history);
    while (candidate_file && yz_candidate_file_next(candidate_file, &candidate)) {
        MemoryContext old_context = MemoryContextSwitchTo(row_context);
        Datum values[] = {CStringGetTextDatum(yz_proxy_get_full_key(candidate.path)),
                          Int64GetDatum(candidate.bytes),
                          BoolGetDatum(candidate.upload_id[0] != '\0'),
                          LSNGetDatum(candidate.expiry.lsn),
                          TimestampTzGetDatum(candidate.expiry.time),
                          yz_make_valid_text(candidate.reason),
                          Int32GetDatum(candidate.delete_error_count),
                          TimestampTzGetDatum(candidate.retry_at)};
        bool nulls[lengthof(values)] = {};

        nulls[lengthof(values) - 1] = candidate.delete_error_count == 0;
        put_row(fcinfo, values, nulls);
        MemoryContextSwitchTo(old_context);
        MemoryContextReset(row_context);
        CHECK_FOR_INTERRUPTS();
    }
    return (Datum)0;
}

/* ---- The backup horizon ---- */

static void add_horizon_error_context(void *)
{
    errcontext(
        "writing the backup horizon to the object store; it is already in effect on this server");
}

/* Sets the horizon to `lsn`, or removes it if that is invalid, and writes it to the store. */
static void change_horizon(XLogRecPtr lsn)
{
    ErrorContextCallback context = {error_context_stack, add_horizon_error_context};

    yz_backup_horizon_set(lsn);
    yz_backup_report_cancel();
    yz_health_clear((YzHealthKey){YZ_HEALTH_STUCK_HORIZON});
    if (RecoveryInProgress() || !yz_proxy_is_configured())
        return;
    error_context_stack = &context;
    yz_ownership_register(false);
    error_context_stack = context.previous;
}

PG_FUNCTION_INFO_V1(yz_set_backup_horizon);
Datum yz_set_backup_horizon(PG_FUNCTION_ARGS)
{
    /* A script whose query for the oldest backup returned null must not remove the horizon. */
    if (PG_ARGISNULL(0))
        ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
                errmsg("the backup horizon must not be null"),
                errhint("To remove the horizon, call yezzey_clear_backup_horizon()."));

    XLogRecPtr lsn = PG_GETARG_LSN(0);
    XLogRecPtr current_lsn =
        RecoveryInProgress() ? yz_get_current_lsn_timestamp().lsn + 1 : GetXLogInsertRecPtr();
    if (lsn > current_lsn)
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("backup horizon %X/%X is ahead of this server's WAL", LSN_FORMAT_ARGS(lsn)),
                errdetail("WAL ends at %X/%X, so no backup of this server starts there.",
                          LSN_FORMAT_ARGS(current_lsn)),
                errhint("Pass the start LSN of the oldest backup that is still kept."));

    /* 0/0 must retain every object, but it equals InvalidXLogRecPtr, which removes the horizon. */
    change_horizon(Max(lsn, 1));
    PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(yz_clear_backup_horizon);
Datum yz_clear_backup_horizon(PG_FUNCTION_ARGS)
{
    change_horizon(InvalidXLogRecPtr);
    PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(yz_get_backup_horizon);
Datum yz_get_backup_horizon(PG_FUNCTION_ARGS)
{
    XLogRecPtr lsn = yz_backup_horizon_read().lsn;

    if (XLogRecPtrIsInvalid(lsn))
        PG_RETURN_NULL();
    PG_RETURN_LSN(lsn);
}

/* ---- Ownership and pins ---- */

static void require_recovery_ended(const char *action)
{
    if (RecoveryInProgress())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cannot %s during recovery", action),
                errhint("Do this on the primary, or promote this server first."));
}

PG_FUNCTION_INFO_V1(yz_claim_storage);
Datum yz_claim_storage(PG_FUNCTION_ARGS)
{
    require_recovery_ended("claim the storage prefix");
    yz_proxy_require_settings();

    YzServerRecord *former_owner = yz_ownership_claim();
    if (former_owner)
        ereport(NOTICE, errmsg("the former owner, %s, is now pinned", former_owner->location),
                errhint("After that server is decommissioned, call yezzey_release_pin('%s').",
                        yz_server_id_to_text(former_owner->server_id)));
    PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(yz_release_pin);
Datum yz_release_pin(PG_FUNCTION_ARGS)
{
    char *id_text = yz_keyword_normalize(text_to_cstring(PG_GETARG_TEXT_PP(0)));
    uint64 server_id;

    require_recovery_ended("release a pin");
    yz_proxy_require_settings();
    if (!yz_server_id_parse(id_text, &server_id) || !yz_ownership_release_pin(server_id))
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
                errmsg("server \"%s\" has no pin", id_text),
                errhint("The view yezzey.pins lists the pinned servers."));
    PG_RETURN_VOID();
}

/* Returns the owner's record if argument 0 is true, and otherwise the pins. */
PG_FUNCTION_INFO_V1(yz_read_servers);
Datum yz_read_servers(PG_FUNCTION_ARGS)
{
    ListCell *cell;

    InitMaterializedSRF(fcinfo, 0);
    if (!yz_proxy_is_configured())
        return (Datum)0;

    List *records = PG_GETARG_BOOL(0) ? list_make1(yz_server_record_read(YZ_OWNER_KEY))
                                      : yz_server_record_list_pins();
    foreach (cell, list_delete_ptr(records, nullptr)) {
        const YzServerRecord *record = lfirst(cell);
        Datum values[] = {CStringGetTextDatum(yz_server_id_to_text(record->server_id)),
                          BoolGetDatum(record->in_recovery ? record->server_id == yz_server_get_id()
                                                           : yz_ownership_is_own_record(record)),
                          CStringGetTextDatum(record->location),
                          Int64GetDatum((int64)record->system_id),
                          Int64GetDatum(record->timeline),
                          BoolGetDatum(record->in_recovery),
                          LSNGetDatum(record->lsn),
                          TimestampTzGetDatum(record->write_time)};

        put_row(fcinfo, values, (bool[lengthof(values)]){});
    }
    return (Datum)0;
}
