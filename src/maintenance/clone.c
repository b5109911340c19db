/*
 * A clone is built in these steps, with ShareUpdateExclusiveLock on the source's partition tree,
 * which keeps maintenance from moving or releasing its chunks:
 *
 * 1. Create an empty copy of each table, without indexes, and attach the partitions. A copy has the
 *    same attribute numbers and physical layout as its source, including dropped columns.
 * 2. Copy the rows under one snapshot. An append-optimized table shares its objects with the copy;
 *    a heap table is copied row by row.
 * 3. Create the copies' sequences, and set them to the sources' values.
 * 4. Build the indexes.
 *
 * All steps run in the caller's transaction.
 */
#include "maintenance/clone.h"

#include "access/attmap.h"
#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "catalog/toasting.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_utilcmd.h"
#include "parser/parser.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "am/base/relation_kind.h"
#include "am/catalog/options.h"
#include "am/read/relation.h"
#include "base/compat.h"

/* A table of the source's partition tree, and its copy. */
typedef struct TablePair {
    Oid source;
    Oid copy;
    RangeVar *name;
} TablePair;

static char *get_qualified_name(Oid relid)
{
    return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
                                      get_rel_name(relid));
}

static void run_statement(Node *statement)
{
    PlannedStmt *planned_statement = makeNode(PlannedStmt);

    planned_statement->commandType = CMD_UTILITY;
    planned_statement->utilityStmt = statement;
    planned_statement->stmt_location = -1;
    ProcessUtility(planned_statement, "", false, PROCESS_UTILITY_SUBCOMMAND, nullptr, nullptr,
                   None_Receiver, nullptr);
    CommandCounterIncrement();
}

/* Runs `query`, and then each value that it returns as a statement. */
static void run_generated_statements(const char *query)
{
    SPI_connect();
    if (SPI_execute(query, false, 0) != SPI_OK_SELECT)
        elog(ERROR, "could not execute \"%s\"", query);

    SPITupleTable *commands = SPI_tuptable;
    for (uint64 i = 0; i < commands->numvals; i++) {
        char *command = SPI_getvalue(commands->vals[i], commands->tupdesc, 1);

        if (SPI_execute(command, false, 0) < 0)
            elog(ERROR, "could not execute \"%s\"", command);
    }
    SPI_finish();
}

/* ---- One empty table ---- */

/*
 * Overwrites `columns` of `target_tuple` with those of `source_tuple`, and releases both. They are
 * syscache tuples of `catalog_id`.
 */
static void copy_catalog_columns(Oid catalog_id, HeapTuple source_tuple, HeapTuple target_tuple,
                                 const AttrNumber *columns, int column_count)
{
    if (!source_tuple || !target_tuple)
        elog(ERROR, "cache lookup failed in catalog %u", catalog_id);

    Relation catalog = table_open(catalog_id, RowExclusiveLock);
    TupleDesc descriptor = RelationGetDescr(catalog);
    Datum *values = palloc(descriptor->natts * sizeof(Datum));
    bool *nulls = palloc(descriptor->natts * sizeof(bool));
    bool *should_replace = palloc0(descriptor->natts * sizeof(bool));

    heap_deform_tuple(source_tuple, descriptor, values, nulls);
    for (int i = 0; i < column_count; i++)
        should_replace[columns[i] - 1] = true;

    HeapTuple new_tuple =
        heap_modify_tuple(target_tuple, descriptor, values, nulls, should_replace);
    CatalogTupleUpdate(catalog, &new_tuple->t_self, new_tuple);
    table_close(catalog, RowExclusiveLock);
    ReleaseSysCache(source_tuple);
    ReleaseSysCache(target_tuple);
}

static HeapTuple get_attribute_tuple(Oid relid, AttrNumber attnum)
{
    return SearchSysCache2(ATTNUM, ObjectIdGetDatum(relid), Int16GetDatum(attnum));
}

/*
 * Stored rows are read by attribute number, so each dropped column of `source` gets a placeholder.
 */
static void add_placeholder_columns(CreateStmt *create, TupleDesc source)
{
    for (int i = 0; i < source->natts; i++) {
        Form_pg_attribute column = TupleDescAttr(source, i);

        if (column->attisdropped)
            create->tableElts =
                list_insert_nth(create->tableElts, i,
                                makeColumnDef(NameStr(column->attname), INT4OID, -1, InvalidOid));
    }
}

/*
 * Drops the placeholders of `copy`, and copies the attributes' fields that determine how the stored
 * rows of `source` are decoded.
 */
static void match_layout(Relation source, Oid copy)
{
    static const AttrNumber layout_columns[] = {
        Anum_pg_attribute_attlen,        Anum_pg_attribute_attbyval,
        Anum_pg_attribute_attalign,      Anum_pg_attribute_attstorage,
        Anum_pg_attribute_atthasmissing, Anum_pg_attribute_attmissingval};

    Assert(get_rel_relkind(copy) == source->rd_rel->relkind);
    for (AttrNumber attnum = 1; attnum <= RelationGetNumberOfAttributes(source); attnum++) {
        if (TupleDescAttr(RelationGetDescr(source), attnum - 1)->attisdropped) {
            performDeletion(&(ObjectAddress){RelationRelationId, copy, attnum}, DROP_RESTRICT,
                            PERFORM_DELETION_INTERNAL);
            CommandCounterIncrement();
        }
        copy_catalog_columns(
            AttributeRelationId, get_attribute_tuple(RelationGetRelid(source), attnum),
            get_attribute_tuple(copy, attnum), layout_columns, lengthof(layout_columns));
    }
    CommandCounterIncrement();
}

static void copy_options(Oid source, Oid copy)
{
    static const AttrNumber options = Anum_pg_class_reloptions;

    copy_catalog_columns(RelationRelationId, SearchSysCache1(RELOID, ObjectIdGetDatum(source)),
                         SearchSysCache1(RELOID, ObjectIdGetDatum(copy)), &options, 1);
    CommandCounterIncrement();

    /* Tiering would write the clone's recent partitions to the store a second time. */
    if (yz_options_get(copy, YZ_OPTION_TIER_AFTER)) {
        yz_options_set(copy, YZ_OPTION_TIER_AFTER, nullptr);
        CommandCounterIncrement();
    }
}

static CreateStmt *make_create_statement(Relation source, RangeVar *name, bool is_partition)
{
    Oid relid = RelationGetRelid(source);
    char *partition_clause =
        source->rd_rel->relkind == RELKIND_PARTITIONED_TABLE
            ? psprintf("PARTITION BY %s", TextDatumGetCString(DirectFunctionCall1(
                                              pg_get_partkeydef, ObjectIdGetDatum(relid))))
            : "";
    char *sql = psprintf("CREATE TABLE copy (LIKE %s INCLUDING ALL EXCLUDING INDEXES %s) %s",
                         get_qualified_name(relid), is_partition ? "EXCLUDING IDENTITY" : "",
                         partition_clause);
    CreateStmt *create =
        castNode(CreateStmt, linitial_node(RawStmt, raw_parser(sql, RAW_PARSE_DEFAULT))->stmt);

    create->relation = name;
    if (OidIsValid(source->rd_rel->relam))
        create->accessMethod = get_am_name(source->rd_rel->relam);
    return create;
}

/*
 * Runs the statements of CREATE TABLE one at a time, in order to adjust the columns between them.
 */
static Oid create_table(Relation source, RangeVar *name, bool is_partition)
{
    List *statements = transformCreateStmt(make_create_statement(source, name, is_partition), "");
    Oid copy = InvalidOid;

    while (statements != NIL) {
        Node *statement = linitial(statements);

        statements = list_delete_first(statements);
        if (IsA(statement, CreateStmt)) {
            add_placeholder_columns((CreateStmt *)statement, RelationGetDescr(source));
            copy =
                DefineRelation((CreateStmt *)statement, RELKIND_RELATION, InvalidOid, nullptr, "")
                    .objectId;
            CommandCounterIncrement();
            match_layout(source, copy);
            NewRelationCreateToastTable(copy, (Datum)0);
            CommandCounterIncrement();
        } else if (IsA(statement, TableLikeClause)) {
            statements =
                list_concat(expandTableLikeClause(name, (TableLikeClause *)statement), statements);
        } else {
            run_statement(statement);
        }
    }
    copy_options(RelationGetRelid(source), copy);
    return copy;
}

/* ---- The empty tree ---- */

static char *choose_partition_name(const char *root_name, Oid partition, Oid schema)
{
    char *name = makeObjectName(root_name, get_rel_name(partition), nullptr);

    if (!OidIsValid(get_relname_relid(name, schema)))
        return name;
    return ChooseRelationName(root_name, get_rel_name(partition), "copy", schema, false);
}

/*
 * Creates `name` as a copy of `source_id`, with its partitions, and appends a TablePair for each to
 * `pairs`. Partitions precede their parents, so the last pair is that of `source_id`.
 */
static List *create_tree(List *pairs, Oid source_id, RangeVar *name, const RangeVar *root_name)
{
    Relation source = table_open(source_id, NoLock);
    TablePair *pair = palloc(sizeof(TablePair));
    ListCell *cell;

    if (source->rd_rel->relkind == RELKIND_FOREIGN_TABLE)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("cannot clone foreign table \"%s\"", RelationGetRelationName(source)),
                errdetail("Writes to the clone would modify the same remote table."),
                errhint("Clone the other partitions individually."));

    name->relpersistence = source->rd_rel->relpersistence;
    *pair = (TablePair){source_id, create_table(source, name, name != root_name), name};

    List *partitions = source->rd_rel->relkind == RELKIND_PARTITIONED_TABLE
                           ? find_inheritance_children(source_id, NoLock)
                           : NIL;
    table_close(source, NoLock);

    foreach (cell, partitions) {
        Oid schema = get_rel_namespace(pair->copy);
        char *partition_name = choose_partition_name(root_name->relname, lfirst_oid(cell), schema);

        pairs =
            create_tree(pairs, lfirst_oid(cell),
                        makeRangeVar(get_namespace_name(schema), partition_name, -1), root_name);
        run_generated_statements(
            psprintf("SELECT format('ALTER TABLE %%s ATTACH PARTITION %%s %%s', "
                     "'%u'::regclass, '%u'::regclass, pg_get_expr(relpartbound, oid)) "
                     "FROM pg_class WHERE oid = '%u'",
                     pair->copy, ((TablePair *)llast(pairs))->copy, lfirst_oid(cell)));
    }
    return lappend(pairs, pair);
}

/* LIKE marks every constraint as validated, which holds only while the copy is empty. */
static void copy_constraint_validity(const TablePair *pair)
{
    static const AttrNumber validity_column = Anum_pg_constraint_convalidated;
    Relation catalog = table_open(ConstraintRelationId, AccessShareLock);
    ScanKeyData key;
    HeapTuple tuple;

    ScanKeyInit(&key, Anum_pg_constraint_conrelid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(pair->source));

    SysScanDesc scan =
        systable_beginscan(catalog, ConstraintRelidTypidNameIndexId, true, nullptr, 1, &key);
    while ((tuple = systable_getnext(scan)) != nullptr) {
        Form_pg_constraint original = (Form_pg_constraint)GETSTRUCT(tuple);
        Oid copied_constraint =
            get_relation_constraint_oid(pair->copy, NameStr(original->conname), true);

        if (!original->convalidated && OidIsValid(copied_constraint))
            copy_catalog_columns(ConstraintRelationId,
                                 SearchSysCache1(CONSTROID, ObjectIdGetDatum(original->oid)),
                                 SearchSysCache1(CONSTROID, ObjectIdGetDatum(copied_constraint)),
                                 &validity_column, 1);
    }
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    CacheInvalidateRelcacheByRelid(pair->copy);
    CommandCounterIncrement();
}

/* ---- Contents ---- */

static void copy_heap_rows(Relation source, Relation copy)
{
    TupleTableSlot *source_slot = table_slot_create(source, nullptr);
    TupleTableSlot *copy_slot = table_slot_create(copy, nullptr);
    TableScanDesc scan = yz_table_beginscan(source, GetActiveSnapshot());

    Assert(RelationGetNumberOfAttributes(source) == RelationGetNumberOfAttributes(copy));
    while (table_scan_getnextslot(scan, ForwardScanDirection, source_slot)) {
        CHECK_FOR_INTERRUPTS();
        simple_table_tuple_insert(copy, ExecCopySlot(copy_slot, source_slot));
    }
    table_endscan(scan);
    ExecDropSingleTupleTableSlot(source_slot);
    ExecDropSingleTupleTableSlot(copy_slot);
}

static void copy_rows(const TablePair *pair)
{
    Relation source = table_open(pair->source, NoLock);
    Relation copy = table_open(pair->copy, NoLock);

    if (source->rd_rel->relkind != RELKIND_PARTITIONED_TABLE) {
        if (yz_is_ao_relation(source))
            yz_relation_share_rows(source, copy);
        else
            copy_heap_rows(source, copy);
    }
    table_close(copy, NoLock);
    table_close(source, NoLock);
    CommandCounterIncrement();
}

/*
 * A serial column's `sequence` is dropped with its table, so the copy gets a new one, and the
 * defaults in the cloned tree are changed to use that.
 */
static void replace_serial_sequence(const TablePair *root_pair, const TablePair *pair, Oid sequence,
                                    const char *column_name)
{
    Oid schema = get_rel_namespace(pair->copy);
    char *name = quote_literal_cstr(quote_qualified_identifier(
        get_namespace_name(schema),
        ChooseRelationName(pair->name->relname, column_name, "seq", schema, false)));

    run_generated_statements(psprintf(
        "SELECT format('CREATE SEQUENCE %%s AS %%s INCREMENT %%s MINVALUE %%s MAXVALUE %%s "
        "START %%s CACHE %%s %%s OWNED BY %%s.%%I', %s, seqtypid::regtype, seqincrement, seqmin, "
        "seqmax, seqstart, seqcache, CASE WHEN seqcycle THEN 'CYCLE' END, '%u'::regclass, %s) "
        "FROM pg_sequence WHERE seqrelid = '%u'",
        name, pair->copy, quote_literal_cstr(column_name), sequence));
    run_generated_statements(psprintf(
        "SELECT format('ALTER TABLE ONLY %%s ALTER %%I SET DEFAULT %%s', adrelid::regclass, "
        "attname, replace(expression, old, new)) "
        "FROM pg_attrdef JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum, "
        "pg_get_expr(adbin, adrelid) AS expression, "
        "format('%%L::regclass', '%u'::regclass) AS old, format('%%L::regclass', %s) AS new "
        "WHERE adrelid IN (SELECT relid FROM pg_partition_tree('%u') UNION SELECT '%u') "
        "AND strpos(expression, old) > 0",
        sequence, name, root_pair->copy, root_pair->copy));
}

static void copy_sequences(const TablePair *root_pair, const TablePair *pair)
{
    ListCell *cell;

    foreach (cell, getOwnedSequences(pair->source)) {
        Oid sequence = lfirst_oid(cell);
        Oid table;
        int32 attnum;
        bool is_serial = sequenceIsOwned(sequence, DEPENDENCY_AUTO, &table, &attnum);

        if (!is_serial && !sequenceIsOwned(sequence, DEPENDENCY_INTERNAL, &table, &attnum))
            continue;

        char *column_name = get_attname(table, (AttrNumber)attnum, false);
        if (is_serial)
            replace_serial_sequence(root_pair, pair, sequence, column_name);
        run_generated_statements(
            psprintf("SELECT format('SELECT setval(%%L, %%s, %%L)', "
                     "pg_get_serial_sequence('%u'::regclass::text, %s), last_value, "
                     "is_called) FROM %s",
                     pair->copy, quote_literal_cstr(column_name), get_qualified_name(sequence)));
    }
}

/* Call for partitions before their parent, whose index then attaches theirs. */
static void build_indexes(const TablePair *pair)
{
    Relation source = table_open(pair->source, NoLock);
    AttrMap *identity_map = make_attrmap(RelationGetNumberOfAttributes(source));
    ListCell *cell;

    for (int i = 0; i < identity_map->maplen; i++)
        identity_map->attnums[i] = (AttrNumber)(i + 1);
    foreach (cell, RelationGetIndexList(source)) {
        Relation index = index_open(lfirst_oid(cell), AccessShareLock);

        if (index->rd_index->indisvalid)
            run_statement(
                (Node *)generateClonedIndexStmt(pair->name, index, identity_map, nullptr));
        index_close(index, NoLock);
    }
    table_close(source, NoLock);
}

Oid yz_clone_table(Oid source, const RangeVar *name)
{
    RangeVar *root_name = makeRangeVar(name->schemaname, name->relname, -1);
    ListCell *cell;

    LockRelationOid(source, ShareUpdateExclusiveLock);
    if (get_rel_relkind(source) == RELKIND_PARTITIONED_TABLE)
        find_all_inheritors(source, ShareUpdateExclusiveLock, nullptr);
    root_name->catalogname = name->catalogname;
    if (!root_name->schemaname)
        root_name->schemaname = get_namespace_name(get_rel_namespace(source));

    /* The generated SQL must not depend on the caller's settings. */
    int guc_nest_level = NewGUCNestLevel();
    set_config_option("search_path", "pg_catalog, pg_temp", PGC_USERSET, PGC_S_SESSION,
                      GUC_ACTION_SAVE, true, 0, false);
    set_config_option("datestyle", "ISO", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
                      false);
    set_config_option("extra_float_digits", "3", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true,
                      0, false);

    List *pairs = create_tree(NIL, source, root_name, root_name);
    TablePair *root_pair = llast(pairs);

    /*
     * One snapshot for all partitions, taken after the locks, which exclude a concurrent rewrite.
     */
    PushActiveSnapshot(GetTransactionSnapshot());
    foreach (cell, pairs) {
        copy_constraint_validity(lfirst(cell));
        copy_rows(lfirst(cell));
    }
    PopActiveSnapshot();
    foreach (cell, pairs)
        copy_sequences(root_pair, lfirst(cell));
    AtEOXact_GUC(true, guc_nest_level);

    foreach (cell, pairs)
        build_indexes(lfirst(cell));
    return root_pair->copy;
}
