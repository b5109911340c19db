#include "api/functions/arguments.h"

#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/partition.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/scansup.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/varlena.h"

#include "am/base/relation_kind.h"
#include "am/catalog/options.h"
#include "api/functions/overloads.h"
#include "api/tables.h"
#include "base/compat.h"

static bool has_select_privilege(Oid relid)
{
    bool is_missing = false;

    return pg_class_aclcheck_ext(relid, GetUserId(), ACL_SELECT, &is_missing) == ACLCHECK_OK;
}

static bool can_select_all_rows(Oid relid)
{
    return has_select_privilege(relid) && check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED;
}

/* Whether `is_allowed` holds for `relid` or for a partitioned table above it. */
static bool is_allowed_through_ancestors(Oid relid, bool (*is_allowed)(Oid relid))
{
    if (is_allowed(relid))
        return true;

    List *ancestors = get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL;
    ListCell *cell;

    foreach (cell, ancestors) {
        if (is_allowed(lfirst_oid(cell)))
            return true;
    }
    return false;
}

bool yz_table_is_readable(Oid relid)
{
    return is_allowed_through_ancestors(relid, has_select_privilege);
}

bool yz_table_has_hidden_rows(Oid relid)
{
    return !is_allowed_through_ancestors(relid, can_select_all_rows);
}

/* Raises an error unless `relid` exists and the user may access it in `mode`. Returns its name. */
static const char *check_privilege(Oid relid, YzTableAccessMode mode)
{
    const char *name = get_rel_name(relid);

    if (!name)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
                errmsg("relation with OID %u does not exist", relid));
    if (mode == YZ_TABLE_READ && !yz_table_is_readable(relid))
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("permission denied for table %s", name),
                errhint("The SELECT privilege on the table is required."));
    if (mode == YZ_TABLE_CHANGE && !object_ownercheck(RelationRelationId, relid, GetUserId()))
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("must be owner of table %s", name),
                errhint("Run this as the table's owner, or as a member of that role."));
    return name;
}

static void check_relation_kind(Oid relid, const char *name)
{
    char relkind = get_rel_relkind(relid);

    if (relkind == RELKIND_PARTITIONED_TABLE || yz_table_is_append_optimized(relid))
        return;
    if (relkind != RELKIND_RELATION && relkind != RELKIND_MATVIEW)
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("\"%s\" is not an append-optimized table", name),
                errdetail_relkind_not_supported(relkind),
                errhint("Name a table that uses ao_column or ao_row."));
    ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
            errmsg("\"%s\" is not an append-optimized table", name),
            errdetail("Its access method is %s.", get_am_name(yz_table_get_access_method(relid))),
            errhint("Convert it with ALTER %s %s SET ACCESS METHOD ao_column.",
                    relkind == RELKIND_MATVIEW ? "MATERIALIZED VIEW" : "TABLE",
                    DatumGetCString(DirectFunctionCall1(regclassout, ObjectIdGetDatum(relid)))));
}

void yz_check_table_access(Oid relid, YzTableAccessMode mode)
{
    /*
     * Checked before the lock, so that an unprivileged user cannot queue for it, and again after
     * it, since the table may have changed during the wait.
     */
    check_privilege(relid, mode);
    LockRelationOid(relid, AccessShareLock);

    const char *name = check_privilege(relid, mode);
    check_relation_kind(relid, name);
    if (isOtherTempNamespace(get_rel_namespace(relid)))
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("cannot access temporary tables of other sessions"));

    /*
     * Holding this lock while waiting for a running offload would deadlock with that offload's
     * final AccessExclusiveLock.
     */
    if (mode == YZ_TABLE_CHANGE)
        UnlockRelationOid(relid, AccessShareLock);
}

Oid yz_resolve_table_name(const char *text)
{
    bool is_oid = text[strspn(text, "0123456789")] == '\0';
    List *parts = NIL;
    Oid relid = InvalidOid;

    if (!is_oid && SplitIdentifierString(pstrdup(text), '.', &parts) && parts != NIL &&
        list_length(parts) <= 2) {
        char *schema = list_length(parts) == 2 ? linitial(parts) : nullptr;

        relid = RangeVarGetRelid(makeRangeVar(schema, llast(parts), -1), NoLock, true);
    }
    if (!is_oid && !OidIsValid(relid) && strlen(text) < NAMEDATALEN)
        relid = RangeVarGetRelid(makeRangeVar(nullptr, pstrdup(text), -1), NoLock, true);
    if (OidIsValid(relid))
        return relid;

    /* Handles an OID and a name with a database, and raises the error for a missing table. */
    return DatumGetObjectId(DirectFunctionCall1(regclassin, CStringGetDatum(text)));
}

static bool has_name_type(FunctionCallInfo fcinfo, int argument_index)
{
    Oid *types;
    int argument_count;

    get_func_signature(fcinfo->flinfo->fn_oid, &types, &argument_count);
    Assert(argument_index < argument_count);
    return types[argument_index] == NAMEOID;
}

Oid yz_resolve_first_argument(FunctionCallInfo fcinfo)
{
    if (!has_name_type(fcinfo, 0))
        return yz_resolve_table_name(text_to_cstring(PG_GETARG_TEXT_PP(0)));
    return RangeVarGetRelid(makeRangeVar(nullptr, NameStr(*PG_GETARG_NAME(0)), -1), NoLock, false);
}

/*
 * Looks up `schema`.`table` exactly and, failing that, case-folded. Returns InvalidOid if neither
 * exists.
 */
static Oid find_table(const char *schema, const char *table)
{
    Oid relid = RangeVarGetRelid(makeRangeVar(pstrdup(schema), pstrdup(table), -1), NoLock, true);

    if (OidIsValid(relid))
        return relid;
    if (!OidIsValid(LookupExplicitNamespace(schema, true)))
        schema = yz_keyword_normalize(schema);
    relid = RangeVarGetRelid(makeRangeVar(pstrdup(schema), pstrdup(table), -1), NoLock, true);
    if (OidIsValid(relid))
        return relid;
    return RangeVarGetRelid(makeRangeVar(pstrdup(schema), yz_keyword_normalize(table), -1), NoLock,
                            true);
}

/* Returns argument `argument_index`, of type name or text, truncated like an identifier. */
static char *get_name_argument(FunctionCallInfo fcinfo, int argument_index)
{
    if (has_name_type(fcinfo, argument_index))
        return NameStr(*PG_GETARG_NAME(argument_index));

    char *name = text_to_cstring(PG_GETARG_TEXT_PP(argument_index));

    truncate_identifier(name, (int)strlen(name), false);
    return name;
}

Oid yz_lookup_table_argument(FunctionCallInfo fcinfo, int *next_argument)
{
    YzTableForm form = yz_get_table_form(fcinfo->flinfo->fn_oid);

    yz_check_base_overload_privilege(fcinfo->flinfo->fn_oid);
    *next_argument = form == YZ_FORM_SCHEMA_AND_TABLE ? 2 : 1;
    for (int i = 0; i < *next_argument; i++) {
        if (PG_ARGISNULL(i))
            ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
                    errmsg("argument %d of %s() must not be null", i + 1,
                           get_func_name(fcinfo->flinfo->fn_oid)));
    }
    if (form == YZ_FORM_REGCLASS)
        return PG_GETARG_OID(0);
    if (form == YZ_FORM_TABLE_NAME)
        return yz_resolve_first_argument(fcinfo);
    return find_table(get_name_argument(fcinfo, 0), get_name_argument(fcinfo, 1));
}

void yz_check_can_write(FunctionCallInfo fcinfo)
{
    const char *command = psprintf("%s()", get_func_name(fcinfo->flinfo->fn_oid));

    PreventCommandDuringRecovery(command);
    PreventCommandIfReadOnly(command);
    PreventCommandIfParallelMode(command);
}

Oid yz_get_table_argument(FunctionCallInfo fcinfo, YzTableAccessMode mode, int *next_argument)
{
    Oid relid = yz_lookup_table_argument(fcinfo, next_argument);

    if (!OidIsValid(relid) && *next_argument == 2)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
                errmsg("relation \"%s.%s\" does not exist", get_name_argument(fcinfo, 0),
                       get_name_argument(fcinfo, 1)),
                errhint("Two strings are read as a schema and a table. If the first is the table, "
                        "cast it to regclass."));
    if (mode == YZ_TABLE_CHANGE)
        yz_check_can_write(fcinfo);
    yz_check_table_access(relid, mode);
    return relid;
}
