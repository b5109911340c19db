/*
 * Adds columns to a catalog. ALTER TABLE rejects a materialized view, so the catalog is marked as a
 * table while it runs; no other transaction sees that. Only system catalogs change, so every row
 * keeps its TID and transaction information, and standbys follow through WAL. The view's query
 * gains the columns too, because pg_upgrade recreates it from that.
 *
 * There are no defaults, because pg_upgrade would not restore attmissingval of a materialized view.
 */
#include "catalog/add_columns.h"

#include "access/table.h"
#include "access/xact.h"
#include "commands/view.h"
#include "executor/spi.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "base/internals/relkind.h"
#include "catalog/catalog_access.h"

static RawStmt *parse_select(const char *sql)
{
    List *statements = raw_parser(sql, RAW_PARSE_DEFAULT);

    if (list_length(statements) != 1 || !IsA(linitial_node(RawStmt, statements)->stmt, SelectStmt))
        ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
                errmsg("\"%s\" is not a single SELECT statement", sql));
    return linitial(statements);
}

/* Returns the defining query of `catalog_oid`, with `select_list` appended to its target list. */
static Query *make_extended_query(Oid catalog_oid, const char *select_list)
{
    char *view_definition =
        TextDatumGetCString(DirectFunctionCall1(pg_get_viewdef, ObjectIdGetDatum(catalog_oid)));
    RawStmt *statement = parse_select(view_definition);
    SelectStmt *select = (SelectStmt *)statement->stmt;
    SelectStmt *added_select = (SelectStmt *)parse_select(psprintf("SELECT %s", select_list))->stmt;

    select->targetList = list_concat(select->targetList, added_select->targetList);
    return parse_analyze_fixedparams(statement, view_definition, nullptr, 0, nullptr);
}

static void alter_table(Oid catalog_oid, const char *subcommand)
{
    char *sql =
        psprintf("ALTER TABLE %s %s",
                 quote_qualified_identifier(YZ_SCHEMA, get_rel_name(catalog_oid)), subcommand);

    SPI_connect();
    if (SPI_execute(sql, false, 0) != SPI_OK_UTILITY)
        elog(ERROR, "could not run \"%s\"", sql);
    SPI_finish();
}

static void add_column(Oid catalog_oid, const TargetEntry *entry)
{
    Assert(!entry->resjunk);

    const Node *expression = (const Node *)entry->expr;
    Oid collation = exprCollation(expression);

    alter_table(catalog_oid,
                psprintf("ADD COLUMN %s %s%s%s", quote_identifier(entry->resname),
                         format_type_with_typemod(exprType(expression), exprTypmod(expression)),
                         OidIsValid(collation) ? " COLLATE " : "",
                         OidIsValid(collation) ? generate_collation_name(collation) : ""));
}

void yz_catalog_add_columns(Oid catalog_oid, const char *select_list)
{
    ListCell *cell;

    if (!list_member_oid(yz_list_catalogs(), catalog_oid))
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("relation with OID %u is not a catalog of extension yezzey", catalog_oid));

    Relation catalog = table_open(catalog_oid, AccessExclusiveLock);
    int old_column_count = RelationGetNumberOfAttributes(catalog);

    table_close(catalog, NoLock);

    Query *query = make_extended_query(catalog_oid, select_list);

    if (list_length(query->targetList) > YZ_CATALOG_MAX_COLUMNS)
        ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
                errmsg("a catalog can have at most %d columns", YZ_CATALOG_MAX_COLUMNS));

    yz_set_relkind(catalog_oid, RELKIND_RELATION);
    for_each_from (cell, query->targetList, old_column_count)
        add_column(catalog_oid, lfirst(cell));

    /* The new columns may have created a TOAST table. */
    alter_table(catalog_oid, "SET (toast.vacuum_truncate = false)");
    yz_set_relkind(catalog_oid, RELKIND_MATVIEW);
    StoreViewQuery(catalog_oid, query, true);
    CommandCounterIncrement();
}
