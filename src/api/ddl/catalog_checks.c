#include "api/ddl/catalog_checks.h"

#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "api/ddl/reloptions.h"
#include "base/attributes.h"
#include "base/compat.h"
#include "catalog/catalog_access.h"
#include "catalog/index_check.h"

static bool is_extension_member(Oid class_id, Oid object_id)
{
    Oid extension = getExtensionOfObject(class_id, object_id);

    return OidIsValid(extension) && extension == get_extension_oid(YZ_EXTENSION_NAME, true);
}

[[noreturn]] static void reject_change(const char *name)
{
    ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
            errmsg("\"%s\" is maintained by extension yezzey and cannot be changed this way", name),
            errdetail("Append-optimized tables would lose their rows."));
}

/* Whether `relation`, which may be nullptr or not exist, is a catalog or an index of one. */
static bool is_catalog_name(const RangeVar *relation)
{
    if (!relation || (relation->schemaname && strcmp(relation->schemaname, YZ_SCHEMA) != 0))
        return false;
    return OidIsValid(yz_get_catalog_of_relation(RangeVarGetRelid(relation, NoLock, true)));
}

static void reject_if_catalog(const RangeVar *relation)
{
    if (is_catalog_name(relation))
        reject_change(relation->relname);
}

/*
 * Whether `command`, a SET or RESET of options, turns vacuum_truncate on. Truncating a catalog
 * takes a lock that cancels standby queries on all append-optimized tables.
 */
static bool is_truncation_enabled_by(const AlterTableCmd *command)
{
    ListCell *cell;

    foreach (cell, (List *)command->def) {
        DefElem *option = lfirst(cell);
        bool is_enabled = true;

        if (strcmp(option->defname, "vacuum_truncate") != 0)
            continue;
        if (command->subtype == AT_ResetRelOptions || !option->arg ||
            !parse_bool(defGetString(option), &is_enabled) || is_enabled)
            return true;
    }
    return false;
}

/* Whether `statement` changes only storage parameters, the tablespace or the owner. */
static bool is_allowed_on_catalog(const AlterTableStmt *statement)
{
    ListCell *cell;

    foreach (cell, statement->cmds) {
        const AlterTableCmd *command = lfirst(cell);
        bool is_allowed = command->subtype == AT_ResetRelOptions ||
                          command->subtype == AT_SetTableSpace ||
                          command->subtype == AT_ChangeOwner ||
                          (command->subtype == AT_SetRelOptions &&
                           !yz_reloptions_has_extension_option((List *)command->def));
        bool is_option_command =
            command->subtype == AT_SetRelOptions || command->subtype == AT_ResetRelOptions;

        if (!is_allowed || (is_option_command && is_truncation_enabled_by(command)))
            return false;
    }
    return true;
}

static void check_rename(const RenameStmt *statement)
{
    if (statement->renameType != OBJECT_SCHEMA)
        reject_if_catalog(statement->relation);
    else if (strcmp(statement->subname, YZ_SCHEMA) == 0 &&
             is_extension_member(NamespaceRelationId, get_namespace_oid(YZ_SCHEMA, true)))
        reject_change(YZ_SCHEMA);
}

/* An interrupted concurrent REINDEX leaves NAME_ccnew or NAME_ccold, with an optional number. */
static bool is_transient_reindex_name(const char *index_name)
{
    const char *suffix = strrchr(index_name, '_');
    size_t length = suffix ? strcspn(suffix, "0123456789") : 0;

    return length == strlen("_ccnew") &&
           (strncmp(suffix, "_ccnew", length) == 0 || strncmp(suffix, "_ccold", length) == 0);
}

static void check_drop(const DropStmt *statement)
{
    ListCell *cell;

    /* The server itself protects the members of an extension, but their indexes are not members. */
    if (statement->removeType != OBJECT_INDEX)
        return;
    foreach (cell, statement->objects) {
        const RangeVar *index = makeRangeVarFromNameList(lfirst(cell));

        if (!is_transient_reindex_name(index->relname))
            reject_if_catalog(index);
    }
}

YZ_HOT_PATH static void reject_catalog_changes(Node *statement)
{
    switch (nodeTag(statement)) {
    case T_IndexStmt:
        reject_if_catalog(((IndexStmt *)statement)->relation);
        break;
    case T_AlterObjectSchemaStmt:
        reject_if_catalog(((AlterObjectSchemaStmt *)statement)->relation);
        break;
    case T_AlterTableStmt:
        if (!is_allowed_on_catalog((AlterTableStmt *)statement))
            reject_if_catalog(((AlterTableStmt *)statement)->relation);
        break;
    case T_RenameStmt:
        check_rename((RenameStmt *)statement);
        break;
    case T_DropStmt:
        check_drop((DropStmt *)statement);
        break;
    default:
        break;
    }
}

static bool is_concurrent_reindex(const ReindexStmt *statement)
{
    bool is_concurrent = false;
    ListCell *cell;

    foreach (cell, statement->params) {
        if (strcmp(lfirst_node(DefElem, cell)->defname, "concurrently") == 0)
            is_concurrent = defGetBoolean(lfirst(cell));
    }
    return is_concurrent;
}

YZ_HOT_PATH bool yz_check_catalog_statement(Node *statement)
{
    switch (nodeTag(statement)) {
    case T_RefreshMatViewStmt:
        /* A catalog is always up to date, and its query returns no rows. */
        return !is_catalog_name(((RefreshMatViewStmt *)statement)->relation);
    case T_RepackStmt:
        /* CLUSTER may copy only the rows that the index has, and so delete any that it lacks. */
        return !is_catalog_name(yz_get_clustered_relation((RepackStmt *)statement));
    case T_ReindexStmt:
        if (is_concurrent_reindex((ReindexStmt *)statement))
            yz_backfill_indexes_on_swap(PortalContext);
        return true;
    default:
        if (!IsBinaryUpgrade && !creating_extension)
            reject_catalog_changes(statement);
        return true;
    }
}
