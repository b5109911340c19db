#include "api/ddl/extension_drop.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_init_privs.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "commands/alter.h"
#include "commands/extension.h"
#include "commands/schemacmds.h"
#include "commands/tablecmds.h"
#include "commands/user.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "am/base/relation_kind.h"
#include "am/catalog/options.h"
#include "base/compat.h"
#include "catalog/catalog_access.h"

/* A statement drops all objects that are in `schemas` or that `roles` own. Both hold OIDs. */
typedef struct DropScope {
    List *schemas;
    List *roles;
} DropScope;

static Oid get_schema_owner(Oid schema)
{
    HeapTuple tuple = SearchSysCache1(NAMESPACEOID, ObjectIdGetDatum(schema));

    if (!HeapTupleIsValid(tuple))
        return InvalidOid;

    Oid owner = ((Form_pg_namespace)GETSTRUCT(tuple))->nspowner;
    ReleaseSysCache(tuple);
    return owner;
}

static bool is_schema_dropped(const DropScope *scope, Oid schema)
{
    return list_member_oid(scope->schemas, schema) ||
           list_member_oid(scope->roles, get_schema_owner(schema));
}

static bool is_dependent_table(const FormData_pg_class *class_form)
{
    return yz_is_ao_method(class_form->relam) ||
           (class_form->relkind == RELKIND_PARTITIONED_TABLE &&
            yz_options_get_all(class_form->oid) != NIL);
}

/* Whether a table that depends on the extension lies outside `scope`. */
static bool has_table_outside(const DropScope *scope)
{
    Relation pg_class = table_open(RelationRelationId, AccessShareLock);
    SysScanDesc scan = systable_beginscan(pg_class, InvalidOid, false, nullptr, 0, nullptr);
    bool is_found = false;
    HeapTuple tuple;

    while (!is_found && (tuple = systable_getnext(scan))) {
        const FormData_pg_class *class_form = (Form_pg_class)GETSTRUCT(tuple);

        is_found = is_dependent_table(class_form) &&
                   !list_member_oid(scope->roles, class_form->relowner) &&
                   !is_schema_dropped(scope, class_form->relnamespace);
    }
    systable_endscan(scan);
    table_close(pg_class, AccessShareLock);
    return is_found;
}

/*
 * Like has_table_outside, but a false result holds until this transaction ends: it then has an
 * exclusive lock on yezzey.storage, which the first write to any table must lock.
 */
static bool has_surviving_table(const DropScope *scope)
{
    if (has_table_outside(scope))
        return true;
    LockRelationOid(get_relname_relid("storage", get_namespace_oid(YZ_SCHEMA, false)),
                    AccessExclusiveLock);
    return has_table_outside(scope);
}

/* Returns the members of `extension`, as a list of ObjectAddress. */
static List *list_members(Oid extension)
{
    Relation pg_depend = table_open(DependRelationId, AccessShareLock);
    ScanKeyData keys[2];
    List *members = NIL;

    ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(ExtensionRelationId));
    ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(extension));

    SysScanDesc scan =
        systable_beginscan(pg_depend, DependReferenceIndexId, true, nullptr, lengthof(keys), keys);
    for (HeapTuple tuple = systable_getnext(scan); tuple; tuple = systable_getnext(scan)) {
        Form_pg_depend dependency = (Form_pg_depend)GETSTRUCT(tuple);

        if (dependency->deptype == DEPENDENCY_EXTENSION) {
            ObjectAddress *member = palloc(sizeof(ObjectAddress));

            ObjectAddressSet(*member, dependency->classid, dependency->objid);
            members = lappend(members, member);
        }
    }
    systable_endscan(scan);
    table_close(pg_depend, AccessShareLock);
    return members;
}

/* Returns a copy of the pg_extension row of `extension`. */
static HeapTuple copy_extension_tuple(Oid extension)
{
    Relation pg_extension = table_open(ExtensionRelationId, AccessShareLock);
    HeapTuple tuple = get_catalog_object_by_oid(pg_extension, Anum_pg_extension_oid, extension);

    table_close(pg_extension, AccessShareLock);
    if (!HeapTupleIsValid(tuple))
        elog(ERROR, "could not find the row of extension %u", extension);
    return tuple;
}

static Form_pg_extension get_extension_form(Oid extension)
{
    return (Form_pg_extension)GETSTRUCT(copy_extension_tuple(extension));
}

/* Does the work of ALTER EXTENSION SET SCHEMA, which rejects members in a second schema. */
static void move_to_system_schema(Oid extension)
{
    HeapTuple tuple = copy_extension_tuple(extension);
    Oid old_schema = ((Form_pg_extension)GETSTRUCT(tuple))->extnamespace;
    ObjectAddresses *moved_objects = new_object_addresses();
    ListCell *cell;

    foreach (cell, list_members(extension)) {
        const ObjectAddress *member = lfirst(cell);

        if (member->classId == ProcedureRelationId &&
            get_func_namespace(member->objectId) == old_schema)
            AlterObjectNamespace_oid(member->classId, member->objectId, PG_CATALOG_NAMESPACE,
                                     moved_objects);
    }

    Relation pg_extension = table_open(ExtensionRelationId, RowExclusiveLock);

    ((Form_pg_extension)GETSTRUCT(tuple))->extnamespace = PG_CATALOG_NAMESPACE;
    CatalogTupleUpdate(pg_extension, &tuple->t_self, tuple);
    table_close(pg_extension, RowExclusiveLock);
    changeDependencyFor(ExtensionRelationId, extension, NamespaceRelationId, old_schema,
                        PG_CATALOG_NAMESPACE);
    ereport(NOTICE,
            errmsg("moving extension \"%s\" from schema \"%s\" to pg_catalog", YZ_EXTENSION_NAME,
                   get_namespace_name(old_schema)),
            errdetail("Append-optimized tables in other schemas depend on it."));
}

static void change_owner(Oid class_id, Oid object_id)
{
    if (class_id == RelationRelationId)
        ATExecChangeOwner(object_id, BOOTSTRAP_SUPERUSERID, true, AccessExclusiveLock);
    else if (class_id == NamespaceRelationId)
        AlterSchemaOwner_oid(object_id, BOOTSTRAP_SUPERUSERID);
    else if (class_id == ProcedureRelationId || class_id == ExtensionRelationId)
        yz_alter_object_owner(class_id, object_id, BOOTSTRAP_SUPERUSERID);
    CommandCounterIncrement();
}

/*
 * pg_dump compares an ACL with pg_init_privs, and would name `old_owner` after that role is
 * dropped. PostgreSQL 17 and later have a routine for this, which also updates pg_shdepend.
 */
static void change_initial_privileges(const ObjectAddress *member, Oid old_owner)
{
    ReplaceRoleInInitPriv(old_owner, BOOTSTRAP_SUPERUSERID, member->classId, member->objectId, 0);

    Relation pg_init_privs = table_open(InitPrivsRelationId, RowExclusiveLock);
    ScanKeyData keys[2];

    ScanKeyInit(&keys[0], Anum_pg_init_privs_objoid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(member->objectId));
    ScanKeyInit(&keys[1], Anum_pg_init_privs_classoid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(member->classId));

    SysScanDesc scan =
        systable_beginscan(pg_init_privs, InitPrivsObjIndexId, true, nullptr, lengthof(keys), keys);
    for (HeapTuple tuple = systable_getnext(scan); tuple; tuple = systable_getnext(scan)) {
        int column = Anum_pg_init_privs_initprivs;
        bool is_null;
        Datum acl = heap_getattr(tuple, column, RelationGetDescr(pg_init_privs), &is_null);

        Assert(!is_null);
        acl = PointerGetDatum(aclnewowner(DatumGetAclP(acl), old_owner, BOOTSTRAP_SUPERUSERID));
        CatalogTupleUpdate(pg_init_privs, &tuple->t_self,
                           heap_modify_tuple_by_cols(tuple, RelationGetDescr(pg_init_privs), 1,
                                                     &column, &acl, &is_null));
    }
    systable_endscan(scan);
    table_close(pg_init_privs, RowExclusiveLock);
}

static void transfer_to_bootstrap_superuser(Oid extension)
{
    Oid old_owner = get_extension_form(extension)->extowner;
    ListCell *cell;

    foreach (cell, list_members(extension)) {
        const ObjectAddress *member = lfirst(cell);

        change_initial_privileges(member, old_owner);
        change_owner(member->classId, member->objectId);
    }
    change_owner(ExtensionRelationId, extension);
    ereport(NOTICE,
            errmsg("changing the owner of extension \"%s\" to \"%s\"", YZ_EXTENSION_NAME,
                   GetUserNameFromId(BOOTSTRAP_SUPERUSERID, false)),
            errdetail("Append-optimized tables of other roles depend on it."));
}

/*
 * Calls `action` as the bootstrap superuser, since a user who may drop the extension's schema or
 * owner may not alter the extension. After an error, the abort restores the user id.
 */
static void run_as_superuser(void (*action)(Oid extension), Oid extension)
{
    Oid user;
    int security_context;

    GetUserIdAndSecContext(&user, &security_context);
    SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, security_context | SECURITY_LOCAL_USERID_CHANGE);
    action(extension);
    SetUserIdAndSecContext(user, security_context);
    CommandCounterIncrement();
}

/* Removes the extension from `scope` if a table outside `scope` would be dropped with it. */
static void protect_tables(const DropScope *scope, DropBehavior behavior)
{
    Oid extension = get_extension_oid(YZ_EXTENSION_NAME, true);

    /* The server itself rejects the statement in a read-only transaction. */
    if (!OidIsValid(extension) || XactReadOnly)
        return;

    const FormData_pg_extension *extension_form = get_extension_form(extension);
    bool is_owner_dropped = list_member_oid(scope->roles, extension_form->extowner);
    bool is_own_schema_dropped = behavior == DROP_CASCADE &&
                                 extension_form->extnamespace != PG_CATALOG_NAMESPACE &&
                                 is_schema_dropped(scope, extension_form->extnamespace);

    if (!(is_owner_dropped || is_own_schema_dropped) || !has_surviving_table(scope))
        return;
    if (is_own_schema_dropped)
        run_as_superuser(move_to_system_schema, extension);
    if (is_owner_dropped)
        run_as_superuser(transfer_to_bootstrap_superuser, extension);
}

static void prepare_drop_schemas(const DropStmt *statement)
{
    DropScope scope = {};
    ListCell *cell;

    foreach (cell, statement->objects) {
        Oid schema = get_namespace_oid(strVal(lfirst(cell)), true);

        if (!OidIsValid(schema))
            continue;
        if (!has_privs_of_role(GetUserId(), get_schema_owner(schema)))
            return; /* the server raises the error */
        scope.schemas = lappend_oid(scope.schemas, schema);
    }
    protect_tables(&scope, statement->behavior);
}

static bool has_object_name(const DropStmt *statement, const char *name)
{
    return list_member(statement->objects, makeString(pstrdup(name)));
}

void yz_prepare_drop(const DropStmt *statement)
{
    if (statement->behavior != DROP_CASCADE)
        return;
    if (statement->removeType == OBJECT_SCHEMA)
        prepare_drop_schemas(statement);
    else if (statement->removeType == OBJECT_EXTENSION && has_object_name(statement, "plpgsql") &&
             !has_object_name(statement, YZ_EXTENSION_NAME) && has_table_outside(&(DropScope){}))
        ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
                errmsg("cannot drop extension plpgsql because extension yezzey requires it"),
                errdetail("Every append-optimized table would be dropped too."),
                errhint("Convert those tables to heap, and drop extension yezzey first."));
}

void yz_prepare_drop_owned(const DropOwnedStmt *statement)
{
    DropScope scope = {.roles = roleSpecsToIds(statement->roles)};
    ListCell *cell;

    foreach (cell, scope.roles) {
        if (lfirst_oid(cell) == BOOTSTRAP_SUPERUSERID ||
            !has_privs_of_role(GetUserId(), lfirst_oid(cell)))
            return; /* the server raises the error */
    }
    protect_tables(&scope, statement->behavior);
}
