#include "api/ddl/restore.h"

#include "access/tableam.h"
#include "catalog/namespace.h"
#include "catalog/pg_am.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "am/catalog/options.h"

/* Whether this session has run SET default_table_access_method. */
static bool has_set_method;

/*
 * The OIDs of the partitioned tables restored while has_set_method was false; in TopMemoryContext.
 */
static List *restored_parents;

bool yz_is_restoring_dump(void)
{
    return !check_function_bodies && namespace_search_path[0] == '\0' && !IsBinaryUpgrade;
}

void yz_restore_record_setting(const VariableSetStmt *statement)
{
    if (statement->name && strcmp(statement->name, "default_table_access_method") == 0)
        has_set_method = true;
}

void yz_restore_record_table(Oid relid)
{
    if (has_set_method || !yz_is_restoring_dump() ||
        get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
        return;

    MemoryContext old_context = MemoryContextSwitchTo(TopMemoryContext);

    restored_parents = lappend_oid(restored_parents, relid);
    MemoryContextSwitchTo(old_context);
}

void yz_restore_finish_attach(Oid partition)
{
    ListCell *cell;

    /* Any other dump has set the method before it created this partition. */
    if (restored_parents == NIL || has_set_method || !yz_is_restoring_dump() ||
        get_rel_relkind(partition) != RELKIND_RELATION ||
        yz_table_get_access_method(partition) != HEAP_TABLE_AM_OID)
        return;
    foreach (cell, restored_parents) {
        LockRelationOid(lfirst_oid(cell), ShareUpdateExclusiveLock);
        if (yz_options_get_all(lfirst_oid(cell)) != NIL)
            yz_options_set_all(lfirst_oid(cell), NIL);
    }
    list_free(restored_parents);
    restored_parents = NIL;
}
