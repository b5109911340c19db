#include "postgres.h"

#include "api/ddl/catalog_privileges.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "parser/parse_relation.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/attributes.h"
#include "base/compat.h"
#include "catalog/catalog_access.h"

static ExecutorCheckPerms_hook_type next_check_hook;

static Oid get_relation_owner(Oid relid)
{
    HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));

    if (!HeapTupleIsValid(tuple))
        elog(ERROR, "cache lookup failed for relation %u", relid);

    Oid owner = ((Form_pg_class)GETSTRUCT(tuple))->relowner;
    ReleaseSysCache(tuple);
    return owner;
}

/* `view_owner` is InvalidOid unless a view or rule refers to `entry` with its owner's rights. */
static bool is_access_allowed(const RangeTblEntry *entry, Oid view_owner)
{
    Assert(entry->rtekind == RTE_RELATION);
    if (superuser_arg(OidIsValid(view_owner) ? view_owner : GetUserId()))
        return true;
    if (entry->relkind == RELKIND_TOASTVALUE)
        return !list_member_oid(yz_list_catalog_heaps(), entry->relid);

    /* The extension's views keep working if its owner ceases to be a superuser. */
    return !OidIsValid(yz_get_catalog_of_relation(entry->relid)) ||
           (OidIsValid(view_owner) && view_owner == get_relation_owner(entry->relid));
}

YZ_HOT_PATH static bool check_permissions(YZ_CHECK_PERMISSIONS_PARAMETERS)
{
    ListCell *cell;

    foreach (cell, range_table) {
        RangeTblEntry *entry = lfirst(cell);

        if (entry->rtekind != RTE_RELATION ||
            (entry->relkind != RELKIND_MATVIEW && entry->relkind != RELKIND_TOASTVALUE) ||
            is_access_allowed(entry, yz_get_view_owner(entry)))
            continue;
        if (should_raise)
            ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                    errmsg("permission denied for catalog %s of extension yezzey",
                           get_rel_name(entry->relid)),
                    errdetail("The catalogs hold other tables' rows and keys, so only superusers "
                              "may read them."),
                    errhint("Use the views in schema yezzey, such as yezzey.tables."));
        return false;
    }
    return !next_check_hook || next_check_hook(YZ_CHECK_PERMISSIONS_ARGUMENTS);
}

void yz_catalog_privileges_init(void)
{
    next_check_hook = ExecutorCheckPerms_hook;
    ExecutorCheckPerms_hook = check_permissions;
}
