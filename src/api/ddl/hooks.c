/*
 * Each utility statement passes these steps:
 *
 * 1. Check that it leaves the catalogs intact, and take any locks that it needs in advance.
 * 2. If it has table options of the extension, rewrite a copy of it without them (table_ddl.h).
 * 3. Run it. When it creates its table, or the table's copy in a rewrite, the object access hook
 *    stores the options there, before any row is written.
 * 4. Store the options of an ALTER, check publications, and apply a column's new name to options.
 */
#include "api/ddl/hooks.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "am/base/relation_kind.h"
#include "am/catalog/options.h"
#include "api/ddl/bulk_maintenance.h"
#include "api/ddl/catalog_checks.h"
#include "api/ddl/extension_drop.h"
#include "api/ddl/publication_checks.h"
#include "api/ddl/reloptions.h"
#include "api/ddl/repack.h"
#include "api/ddl/restore.h"
#include "api/ddl/table_ddl.h"
#include "api/functions/overloads.h"
#include "api/tables.h"
#include "base/attributes.h"

/* The state of the innermost running utility statement; nullptr if it has no options to store. */
static YzDdlState *current_state;

/*
 * Returns the target of CREATE TABLE AS or CREATE MATERIALIZED VIEW, also under EXPLAIN, or
 * nullptr.
 */
static IntoClause *find_into_clause(Node *statement)
{
    if (IsA(statement, ExplainStmt))
        statement = castNode(Query, ((ExplainStmt *)statement)->query)->utilityStmt;
    if (statement && IsA(statement, CreateTableAsStmt))
        return ((CreateTableAsStmt *)statement)->into;
    return nullptr;
}

/* Does the preparation that does not modify `statement`. */
YZ_HOT_PATH static void prepare_statement(Node *statement, const char *query_text)
{
    switch (nodeTag(statement)) {
    case T_DropStmt:
        yz_prepare_drop((DropStmt *)statement);
        break;
    case T_DropOwnedStmt:
        yz_prepare_drop_owned((DropOwnedStmt *)statement);
        break;
    case T_AlterTableStmt:
        yz_check_detach_not_publishing((AlterTableStmt *)statement);
        break;
    case T_VariableSetStmt:
        yz_restore_record_setting((VariableSetStmt *)statement);
        break;
    case T_ViewStmt:
        yz_expect_view_query(query_text);
        break;
    default:
        break;
    }
}

static bool should_rewrite(Node *statement)
{
    if (IsA(statement, VacuumStmt))
        return yz_should_rewrite_vacuum((VacuumStmt *)statement);
    if (IsA(statement, AlterTableStmt))
        return yz_should_rewrite_alter((AlterTableStmt *)statement);
    return IsA(statement, CreateStmt) || find_into_clause(statement);
}

static YzDdlState *rewrite_statement(Node *statement)
{
    if (IsA(statement, VacuumStmt)) {
        yz_rewrite_vacuum((VacuumStmt *)statement);
        return nullptr;
    }
    if (IsA(statement, AlterTableStmt))
        return yz_rewrite_alter((AlterTableStmt *)statement);
    if (IsA(statement, CreateStmt))
        return yz_rewrite_create((CreateStmt *)statement);
    return yz_rewrite_create_as(find_into_clause(statement));
}

/* Returns the table that `statement` may add to a publication, with its partitions, or nullptr. */
static const RangeVar *find_publishable_table(Node *statement)
{
    ListCell *cell;

    if (IsA(statement, AlterObjectSchemaStmt))
        return ((AlterObjectSchemaStmt *)statement)->relation;
    if (!IsA(statement, AlterTableStmt))
        return nullptr;
    foreach (cell, ((AlterTableStmt *)statement)->cmds) {
        AlterTableCmd *command = lfirst(cell);

        if (command->subtype == AT_AttachPartition)
            return castNode(PartitionCmd, command->def)->name;
        if (command->subtype == AT_SetLogged)
            return ((AlterTableStmt *)statement)->relation;
    }
    return nullptr;
}

static bool can_extend_publications(Node *statement)
{
    if (IsA(statement, AlterPublicationStmt))
        return ((AlterPublicationStmt *)statement)->action != AP_DropObjects;
    if (IsA(statement, AlterObjectSchemaStmt))
        return ((AlterObjectSchemaStmt *)statement)->objectType == OBJECT_EXTENSION;
    return IsA(statement, CreatePublicationStmt);
}

static void rename_column_in_options(const RenameStmt *statement)
{
    Oid relid = RangeVarGetRelid(statement->relation, NoLock, true);
    List *tables = OidIsValid(relid) ? find_all_inheritors(relid, NoLock, nullptr) : NIL;
    ListCell *cell;

    foreach (cell, tables)
        yz_options_rename_column(lfirst_oid(cell), statement->subname, statement->newname);
}

/*
 * Step 4. `state` may be nullptr. `publishable_relid` is the table that find_publishable_table
 * named, or InvalidOid.
 */
static void finish_statement(Node *statement, const YzDdlState *state, Oid publishable_relid)
{
    bool is_column_rename =
        IsA(statement, RenameStmt) && ((RenameStmt *)statement)->renameType == OBJECT_COLUMN;

    if (!state && !OidIsValid(publishable_relid) && !is_column_rename &&
        !can_extend_publications(statement))
        return;

    CommandCounterIncrement();
    if (state && !state->new_table_name)
        yz_finish_alter(state);
    if (state && state->new_table_name && OidIsValid(state->relid))
        yz_check_tree_not_published(state->relid); /* a new partition is attached by now */
    if (OidIsValid(publishable_relid)) {
        yz_check_tree_not_published(publishable_relid);
        yz_restore_finish_attach(publishable_relid);
    }
    if (can_extend_publications(statement))
        yz_check_none_published();
    if (is_column_rename)
        rename_column_in_options((RenameStmt *)statement);
}

YZ_HOT_PATH void yz_ddl_process_utility(ProcessUtility_hook_type next_utility_hook,
                                        PlannedStmt *planned, const char *query_text,
                                        bool read_only_tree, ProcessUtilityContext context,
                                        ParamListInfo parameters, QueryEnvironment *environment,
                                        DestReceiver *destination, QueryCompletion *completion)
{
    YzDdlState *outer_state = current_state;
    YzDdlState *state = nullptr;

    if (!yz_check_catalog_statement(planned->utilityStmt))
        return;
    planned = yz_prepare_bulk_maintenance(planned);
    prepare_statement(planned->utilityStmt, query_text);
    if (should_rewrite(planned->utilityStmt)) {
        planned = copyObject(planned);
        read_only_tree = false;
        state = rewrite_statement(planned->utilityStmt);
    }

    /* Resolved before the statement runs, because SET SCHEMA changes the table's name. */
    const RangeVar *publishable_name = find_publishable_table(planned->utilityStmt);
    Oid publishable_relid =
        publishable_name ? RangeVarGetRelid(publishable_name, NoLock, true) : InvalidOid;

    /* Decided in advance, because a statement that ends transactions may free its own tree. */
    Node *statement = planned->utilityStmt;
    bool should_finish = state || publishable_name || IsA(statement, RenameStmt) ||
                         can_extend_publications(statement);

    current_state = state;
    PG_TRY();
    {
        next_utility_hook(planned, query_text, read_only_tree, context, parameters, environment,
                          destination, completion);
    }
    PG_FINALLY();
    {
        current_state = outer_state;
    }
    PG_END_TRY();

    if (should_finish)
        finish_statement(statement, state, publishable_relid);
}

/* Returns the table of which `relid` is the copy in a rewrite, or InvalidOid. */
static Oid get_relrewrite(Oid relid)
{
    HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));

    if (!HeapTupleIsValid(tuple))
        return InvalidOid;

    Oid original_relid = ((Form_pg_class)GETSTRUCT(tuple))->relrewrite;
    ReleaseSysCache(tuple);
    return original_relid;
}

/* Stores the options of `state` if `relid` is the new table or the copy of the altered one. */
static void on_relation_created(Oid relid, YzDdlState *state)
{
    if (state->new_table_name && OidIsValid(state->relid))
        return;

    CommandCounterIncrement();
    if (!state->new_table_name) {
        if (get_relrewrite(relid) == state->relid)
            yz_reloptions_apply(relid, state->inherited, state->given);
    } else if (strcmp(get_rel_name(relid), state->new_table_name) == 0) {
        state->relid = relid;
        yz_reloptions_apply(relid, state->inherited, state->given);
        yz_repack_link_copy(relid);
        yz_restore_record_table(relid);
    }
}

/*
 * Partitioned tables survive DROP EXTENSION, and a dump of them could not be restored with options
 * that the server does not know.
 */
static void remove_partitioned_table_options(void)
{
    List *tables = yz_list_relations_of_kind(RELKIND_PARTITIONED_TABLE);
    ListCell *cell;

    foreach (cell, tables) {
        Oid relid = lfirst_oid(cell);

        if (yz_options_get_all(relid) == NIL)
            continue;
        LockRelationOid(relid, ShareUpdateExclusiveLock);
        if (yz_options_get_all(relid) != NIL)
            yz_options_set_all(relid, NIL);
    }
}

YZ_HOT_PATH void yz_ddl_on_object_access(ObjectAccessType access, Oid class_id, Oid object_id,
                                         int sub_id)
{
    if (access == OAT_POST_CREATE && class_id == RelationRelationId && sub_id == 0 && current_state)
        on_relation_created(object_id, current_state);
    else if (access == OAT_DROP && class_id == RelationRelationId && sub_id > 0)
        yz_options_rename_column(object_id, get_attname(object_id, (AttrNumber)sub_id, false),
                                 nullptr);
    else if (access == OAT_DROP && class_id == AccessMethodRelationId && yz_is_ao_method(object_id))
        remove_partitioned_table_options();
}
