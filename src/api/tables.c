#include "api/tables.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "am/base/relation_kind.h"

bool yz_table_is_append_optimized(Oid relid)
{
    return get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE &&
           yz_is_ao_method(yz_table_get_access_method(relid));
}

List *yz_table_list_leaves(Oid relid, LOCKMODE lock_mode)
{
    List *leaves = NIL;
    ListCell *cell;

    if (lock_mode != NoLock)
        LockRelationOid(relid, lock_mode);

    List *tables = get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE
                       ? find_all_inheritors(relid, lock_mode, nullptr)
                       : list_make1_oid(relid);
    foreach (cell, tables) {
        if (yz_table_is_append_optimized(lfirst_oid(cell)))
            leaves = lappend_oid(leaves, lfirst_oid(cell));
    }
    return leaves;
}

void yz_table_check_policy(Oid relid, YzPolicy policy)
{
    if (policy != YZ_POLICY_LOCAL && get_rel_persistence(relid) == RELPERSISTENCE_TEMP)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("temporary tables cannot be offloaded"),
                errhint("Use an unlogged or an ordinary table."));
}

List *yz_list_relations_of_kind(char relkind)
{
    Relation pg_class = table_open(RelationRelationId, AccessShareLock);
    SysScanDesc scan = systable_beginscan(pg_class, InvalidOid, false, nullptr, 0, nullptr);
    List *relids = NIL;

    for (HeapTuple tuple = systable_getnext(scan); tuple; tuple = systable_getnext(scan)) {
        Form_pg_class class_form = (Form_pg_class)GETSTRUCT(tuple);

        if (class_form->relkind == relkind)
            relids = lappend_oid(relids, class_form->oid);
    }
    systable_endscan(scan);
    table_close(pg_class, AccessShareLock);
    return relids;
}
