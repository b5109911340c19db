/*
 * ALTER ... ALL IN TABLESPACE and REASSIGN OWNED lock their relations one by one, and so would
 * deadlock with any writer, which uses several catalogs. Their locks are taken here first:
 *
 * 1. Try to lock every relation without waiting. If one is in use, release the others.
 * 2. Wait for that one, and repeat step 1 while holding it.
 *
 * So this backend waits only while it holds none of the locks. After MAX_LOCK_ATTEMPTS, the
 * statement runs and takes the locks itself.
 */
#include "api/ddl/bulk_maintenance.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "commands/defrem.h"
#include "commands/tablespace.h"
#include "commands/user.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"

#include "base/attributes.h"
#include "base/compat.h"
#include "catalog/catalog_access.h"

static constexpr int MAX_LOCK_ATTEMPTS = 1000;

/* The relations that a statement changes. */
typedef struct RelationFilter {
    const char *relkinds; /* values of pg_class.relkind */
    List *owners;         /* NIL for any */
    Oid tablespace;       /* InvalidOid for any */
} RelationFilter;

static bool matches_filter(const RelationFilter *filter, Form_pg_class class_form)
{
    Oid tablespace =
        OidIsValid(class_form->reltablespace) ? class_form->reltablespace : MyDatabaseTableSpace;

    return strchr(filter->relkinds, class_form->relkind) &&
           !IsSystemClass(class_form->oid, class_form) &&
           class_form->relpersistence != RELPERSISTENCE_TEMP &&
           (filter->owners == NIL || list_member_oid(filter->owners, class_form->relowner)) &&
           (!OidIsValid(filter->tablespace) || filter->tablespace == tablespace);
}

/*
 * Returns the relations that match `filter`, with each index of a catalog replaced by that catalog.
 * Returns NIL if no catalog is among them, or if the server will reject the statement for lack of
 * ownership.
 */
static List *find_relations_to_lock(const RelationFilter *filter)
{
    Relation pg_class = table_open(RelationRelationId, AccessShareLock);
    TableScanDesc scan = table_beginscan_catalog(pg_class, 0, nullptr);
    List *relids = NIL;
    bool has_catalog = false;
    bool is_owner_of_all = true;
    HeapTuple tuple;

    while ((tuple = heap_getnext(scan, ForwardScanDirection)) != nullptr) {
        Form_pg_class class_form = (Form_pg_class)GETSTRUCT(tuple);

        if (!matches_filter(filter, class_form))
            continue;

        Oid catalog = yz_get_catalog_of_relation(class_form->oid);

        is_owner_of_all &= has_privs_of_role(GetUserId(), class_form->relowner);
        has_catalog |= OidIsValid(catalog);
        relids = lappend_oid(relids, OidIsValid(catalog) ? catalog : class_form->oid);
    }
    table_endscan(scan);
    table_close(pg_class, AccessShareLock);
    return has_catalog && is_owner_of_all ? relids : NIL;
}

/*
 * Locks all of `relids` without waiting, and returns InvalidOid. If one is in use, locks none and
 * returns that one.
 */
static Oid try_lock_relations(const List *relids)
{
    for (int locked_count = 0; locked_count < list_length(relids); locked_count++) {
        Oid relid = list_nth_oid(relids, locked_count);

        if (ConditionalLockRelationOid(relid, AccessExclusiveLock))
            continue;
        while (locked_count-- > 0)
            UnlockRelationOid(list_nth_oid(relids, locked_count), AccessExclusiveLock);
        return relid;
    }
    return InvalidOid;
}

static void lock_relations_together(const RelationFilter *filter)
{
    List *relids = find_relations_to_lock(filter);
    Oid busy_relid = try_lock_relations(relids);

    for (int attempt = 0; OidIsValid(busy_relid) && attempt < MAX_LOCK_ATTEMPTS; attempt++) {
        Oid awaited_relid = busy_relid;

        CHECK_FOR_INTERRUPTS();
        LockRelationOid(awaited_relid, AccessExclusiveLock);
        busy_relid = try_lock_relations(relids);
        UnlockRelationOid(awaited_relid, AccessExclusiveLock);
    }
}

static void lock_for_move(const AlterTableMoveAllStmt *statement)
{
    RelationFilter filter = {.relkinds = statement->objtype == OBJECT_INDEX ? "i" : "m",
                             .owners = roleSpecsToIds(statement->roles),
                             .tablespace =
                                 get_tablespace_oid(statement->orig_tablespacename, true)};
    Oid destination = get_tablespace_oid(statement->new_tablespacename, true);

    if (statement->objtype != OBJECT_TABLE && !statement->nowait && OidIsValid(filter.tablespace) &&
        OidIsValid(destination) && destination != filter.tablespace)
        lock_relations_together(&filter);
}

static void lock_for_reassign(const ReassignOwnedStmt *statement)
{
    RelationFilter filter = {.relkinds = "rpm", .owners = roleSpecsToIds(statement->roles)};

    /* The server rejects the statement for that role. */
    if (!list_member_oid(filter.owners, BOOTSTRAP_SUPERUSERID))
        lock_relations_together(&filter);
}

static bool is_catalog_vacuumed(const VacuumStmt *statement)
{
    List *heap_oids = yz_list_catalog_heaps();
    ListCell *cell;

    foreach (cell, statement->rels) {
        const RangeVar *name = lfirst_node(VacuumRelation, cell)->relation;

        if (name && list_member_oid(heap_oids, RangeVarGetRelid(name, NoLock, true)))
            return true;
    }
    return statement->rels == NIL && heap_oids != NIL;
}

/*
 * Returns `planned`, or a copy without the option TRUNCATE if it vacuums a catalog. The option
 * would override the catalog's vacuum_truncate; without it, each table's own setting applies.
 */
static PlannedStmt *remove_truncate_option(PlannedStmt *planned)
{
    const VacuumStmt *statement = castNode(VacuumStmt, planned->utilityStmt);
    List *options = NIL;
    ListCell *cell;

    if (!statement->is_vacuumcmd)
        return planned;
    foreach (cell, statement->options) {
        if (strcmp(lfirst_node(DefElem, cell)->defname, "truncate") != 0 ||
            !defGetBoolean(lfirst(cell)))
            options = lappend(options, lfirst(cell));
    }
    if (list_length(options) < list_length(statement->options) && is_catalog_vacuumed(statement)) {
        planned = copyObject(planned);
        castNode(VacuumStmt, planned->utilityStmt)->options = options;
    }
    return planned;
}

YZ_HOT_PATH PlannedStmt *yz_prepare_bulk_maintenance(PlannedStmt *planned)
{
    Node *statement = planned->utilityStmt;

    if (IsA(statement, VacuumStmt))
        return remove_truncate_option(planned);

    /* The server rejects the other statements in a read-only transaction, as on a standby. */
    if (IsA(statement, AlterTableMoveAllStmt) && !XactReadOnly)
        lock_for_move((AlterTableMoveAllStmt *)statement);
    else if (IsA(statement, ReassignOwnedStmt) && !XactReadOnly)
        lock_for_reassign((ReassignOwnedStmt *)statement);
    return planned;
}
