#include "api/ddl/table_ddl.h"

#include "access/tableam.h"
#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "utils/lsyscache.h"

#include "am/base/relation_kind.h"
#include "am/catalog/options.h"
#include "am/catalog/publications.h"
#include "api/ddl/reloptions.h"
#include "api/ddl/repack.h"
#include "api/ddl/restore.h"
#include "api/tables.h"
#include "base/compat.h"
#include "maintenance/offload.h"

/*
 * Returns the access method of `relid` or, if it is partitioned, of its new partitions; or nullptr.
 */
static const char *get_effective_method(Oid relid)
{
    const char *method = yz_reloptions_get_method(yz_options_get_all(relid));
    Oid relam = yz_table_get_access_method(relid);

    if (method)
        return method;
    return OidIsValid(relam) ? get_am_name(relam) : nullptr;
}

/*
 * Returns the table whose options the new one inherits: its partitioned parent, or the source of
 * LIKE INCLUDING STORAGE. Returns InvalidOid if there is none.
 */
static Oid find_template_table(const CreateStmt *statement)
{
    ListCell *cell;

    if (statement->partbound)
        return RangeVarGetRelid(linitial(statement->inhRelations), NoLock, true);
    foreach (cell, statement->tableElts) {
        TableLikeClause *like = lfirst(cell);

        if (!IsA(like, TableLikeClause) || !(like->options & CREATE_TABLE_LIKE_STORAGE))
            continue;

        Oid relid = RangeVarGetRelid(like->relation, NoLock, true);
        if (yz_is_ao_method_name(get_effective_method(relid)))
            return relid;
    }
    return InvalidOid;
}

/* The fields that CREATE TABLE and CREATE TABLE AS share, as pointers into the statement. */
typedef struct NewTable {
    const RangeVar *relation;
    List **options;
    char **method;
    char **tablespace;
    bool is_partitioned;
    Oid template_relid; /* see find_template_table */
} NewTable;

/* Discards the options of a dumped table that cannot be restored as append-optimized. */
static void discard_inapplicable_options(const NewTable *table)
{
    if (*table->method || OidIsValid(table->template_relid))
        return;
    if (!table->is_partitioned && !yz_is_ao_method_name(default_table_access_method) &&
        !yz_reloptions_has_appendonly(*table->options))
        yz_reloptions_discard(table->options);
    if (table->is_partitioned && !OidIsValid(get_table_am_oid(YZ_ROW_AM, true)))
        yz_reloptions_discard(table->options);
}

/*
 * Removes the extension's options from the statement of `table`, and sets its access method.
 * Returns the options to store, or nullptr if there are none.
 */
static YzDdlState *rewrite_new_table(const NewTable *table)
{
    bool is_restoring = yz_is_restoring_dump();

    if (is_restoring)
        discard_inapplicable_options(table);

    List *given = yz_reloptions_extract(table->options, false);
    List *inherited = yz_options_replace(yz_options_get_all(table->template_relid),
                                         YZ_OPTION_TIER_AFTER, nullptr);
    const char *default_method = get_effective_method(table->template_relid);

    if (yz_is_cloud_tablespace(*table->tablespace)) {
        given = yz_reloptions_set_cloud_policy(given);
        *table->tablespace = nullptr;
    }
    if (!*table->method && !table->is_partitioned)
        *table->method = yz_repack_choose_method(table->relation);
    if (!default_method && !table->is_partitioned)
        default_method = default_table_access_method;

    const char *method = yz_reloptions_choose_method(given, *table->method, default_method);
    if (given == NIL && inherited == NIL && !yz_is_ao_method_name(method))
        return nullptr;
    yz_reloptions_check_applicable(given, table->relation->relname, method, table->is_partitioned);

    /* A dump sets the method of a partitioned table later, unless it has no access methods. */
    if (!table->is_partitioned ||
        (YZ_PARTITIONED_TABLES_HAVE_METHODS && (*table->method || !is_restoring)))
        *table->method = method ? pstrdup(method) : nullptr;
    else if (yz_is_ao_method_name(method) || inherited != NIL)
        *table->method = nullptr;

    YzDdlState *state = palloc(sizeof(YzDdlState));
    *state = (YzDdlState){.new_table_name = table->relation->relname,
                          .inherited = yz_reloptions_set_method(inherited, method),
                          .given = yz_reloptions_set_method(given, nullptr)};
    return state;
}

YzDdlState *yz_rewrite_create(CreateStmt *statement)
{
    return rewrite_new_table(&(NewTable){.relation = statement->relation,
                                         .options = &statement->options,
                                         .method = &statement->accessMethod,
                                         .tablespace = &statement->tablespacename,
                                         .is_partitioned = statement->partspec != nullptr,
                                         .template_relid = find_template_table(statement)});
}

YzDdlState *yz_rewrite_create_as(IntoClause *into)
{
    return rewrite_new_table(&(NewTable){.relation = into->rel,
                                         .options = &into->options,
                                         .method = &into->accessMethod,
                                         .tablespace = &into->tableSpaceName});
}

static bool is_option_command(const AlterTableCmd *command)
{
    return command->subtype == AT_SetRelOptions || command->subtype == AT_ResetRelOptions;
}

static bool is_move_to_cloud(const AlterTableCmd *command)
{
    return command->subtype == AT_SetTableSpace && yz_is_cloud_tablespace(command->name);
}

bool yz_should_rewrite_alter(AlterTableStmt *statement)
{
    bool has_extension_command = false;
    bool has_option_command = false;
    ListCell *cell;

    foreach (cell, statement->cmds) {
        AlterTableCmd *command = lfirst(cell);

        has_option_command |= is_option_command(command);
        has_extension_command |= command->subtype == AT_SetAccessMethod ||
                                 is_move_to_cloud(command) ||
                                 (is_option_command(command) &&
                                  yz_reloptions_has_extension_option((List *)command->def));
    }
    if (!has_extension_command && !has_option_command)
        return false;

    Oid relid = RangeVarGetRelid(statement->relation, NoLock, true);
    char relkind = get_rel_relkind(relid);
    if (relkind != RELKIND_RELATION && relkind != RELKIND_MATVIEW &&
        relkind != RELKIND_PARTITIONED_TABLE)
        return false;
    return has_extension_command || yz_options_get_all(relid) != NIL;
}

static AlterTableCmd *make_command(AlterTableType type, const char *name, List *options)
{
    AlterTableCmd *command = makeNode(AlterTableCmd);

    command->subtype = type;
    command->name = name ? pstrdup(name) : nullptr;
    command->def = (Node *)options;
    return command;
}

/*
 * Removes the extension's options and pseudo-tablespace from `statement`, and returns them as a
 * list of options. Sets `*method_command` to the SET ACCESS METHOD subcommand, if there is one.
 */
static List *extract_options(AlterTableStmt *statement, AlterTableCmd **method_command)
{
    List *given = NIL;
    ListCell *cell;

    foreach (cell, statement->cmds) {
        AlterTableCmd *command = lfirst(cell);

        if (is_option_command(command)) {
            List *options = (List *)command->def;
            List *extracted =
                yz_reloptions_extract(&options, command->subtype == AT_ResetRelOptions);
            ListCell *option_cell;

            foreach (option_cell, extracted) {
                given =
                    yz_options_replace(given, lfirst_node(DefElem, option_cell)->defname, nullptr);
                given = lappend(given, lfirst(option_cell));
            }
            command->def = (Node *)options;
            if (options == NIL)
                statement->cmds = foreach_delete_current(statement->cmds, cell);
        } else if (is_move_to_cloud(command)) {
            given = yz_reloptions_set_cloud_policy(given);
            statement->cmds = foreach_delete_current(statement->cmds, cell);
        } else if (command->subtype == AT_SetAccessMethod) {
            *method_command = command;
        }
    }
    return given;
}

static bool has_method_option(List *given)
{
    return yz_options_find_value(given, YZ_OPTION_APPENDONLY) ||
           yz_options_find_value(given, YZ_OPTION_ORIENTATION);
}

/*
 * Returns the access method that the table will have, and changes `statement` to set it.
 * `method_command` is its SET ACCESS METHOD subcommand, or nullptr.
 */
static const char *resolve_method(AlterTableStmt *statement, AlterTableCmd *method_command,
                                  const YzDdlState *state, bool is_partitioned)
{
    Assert(OidIsValid(state->relid));

    const char *current_method = get_effective_method(state->relid);
    const char *default_method = current_method;

    if (method_command) /* with no name, it is SET ACCESS METHOD DEFAULT */
        default_method = is_partitioned ? nullptr : default_table_access_method;

    const char *method = yz_reloptions_choose_method(
        state->given, method_command ? method_command->name : nullptr, default_method);

    if (is_partitioned && !YZ_PARTITIONED_TABLES_HAVE_METHODS) {
        if (method && (yz_is_ao_method_name(method) || yz_is_ao_method_name(current_method))) {
            /* Raises the error for an unknown method, since the server will not see the command. */
            get_table_am_oid(method, yz_is_ao_method_name(method));
            statement->cmds = list_delete_ptr(statement->cmds, method_command);
        }
    } else if (method_command) {
        method_command->name = method ? pstrdup(method) : nullptr;
    } else if (has_method_option(state->given)) {
        statement->cmds = lappend(statement->cmds, make_command(AT_SetAccessMethod, method, NIL));
    }
    return method;
}

YzDdlState *yz_rewrite_alter(AlterTableStmt *statement)
{
    AlterTableCmd *method_command = nullptr;
    YzDdlState *state = palloc0(sizeof(YzDdlState));

    state->given = extract_options(statement, &method_command);
    state->relid = AlterTableLookupRelation(
        statement, has_method_option(state->given) ? AccessExclusiveLock
                                                   : AlterTableGetLockLevel(statement->cmds));
    if (!OidIsValid(state->relid))
        return nullptr;

    bool is_partitioned = get_rel_relkind(state->relid) == RELKIND_PARTITIONED_TABLE;
    const char *method = resolve_method(statement, method_command, state, is_partitioned);

    yz_reloptions_check_applicable(state->given, statement->relation->relname, method,
                                   is_partitioned);
    if (!is_partitioned && yz_is_ao_method_name(method) &&
        !yz_table_is_append_optimized(state->relid))
        yz_check_not_published_uncached(state->relid);

    state->given = yz_reloptions_set_method(state->given, nullptr);
    state->inherited = yz_reloptions_set_method(yz_options_get_all(state->relid), method);

    /*
     * The server also validates the stored options, so the extension's are reset for the duration
     * of the statement. yz_finish_alter stores them again.
     */
    if (state->given != NIL || state->inherited != NIL || statement->cmds == NIL ||
        yz_options_get_all(state->relid) != NIL)
        statement->cmds = lcons(make_command(AT_ResetRelOptions, nullptr, yz_options_list_names()),
                                statement->cmds);
    return state;
}

void yz_finish_alter(const YzDdlState *state)
{
    Assert(!state->new_table_name && OidIsValid(state->relid));

    YzPolicy old_policy = yz_options_get_policy(state->inherited);

    yz_reloptions_apply(state->relid, state->inherited, state->given);

    YzPolicy new_policy = yz_options_get_policy(yz_options_get_all(state->relid));
    if (new_policy != old_policy && yz_table_is_append_optimized(state->relid))
        yz_table_set_policy(state->relid, new_policy, new_policy == YZ_POLICY_CACHE_WRITES);
}

/* Returns the option with which Yezzey for Greenplum deletes garbage, or nullptr. */
static DefElem *find_gc_option(const VacuumStmt *statement)
{
    ListCell *cell;

    foreach (cell, statement->options) {
        if (strcmp(lfirst_node(DefElem, cell)->defname, "yezzey") == 0)
            return lfirst(cell);
    }
    return nullptr;
}

bool yz_should_rewrite_vacuum(const VacuumStmt *statement)
{
    return statement->is_vacuumcmd && find_gc_option(statement);
}

void yz_rewrite_vacuum(VacuumStmt *statement)
{
    Assert(yz_should_rewrite_vacuum(statement));
    statement->options = list_delete_ptr(statement->options, find_gc_option(statement));
    ereport(NOTICE, errmsg("VACUUM option \"yezzey\" has no effect"),
            errdetail("A background worker deletes unreferenced objects."),
            errhint("To delete them now, call yezzey.vacuum(true)."));
}
