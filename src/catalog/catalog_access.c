/*
 * A scan fetches every row that is not dead to all transactions, and then tests it against the
 * caller's snapshot. Passing an MVCC snapshot to the heap would take predicate locks on the
 * catalog, which all tables share, and so cause serialization failures between unrelated tables.
 */
#include "catalog/catalog_access.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/lock.h"
#include "storage/procarray.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/compat.h"
#include "catalog/xact_status.h"

typedef struct RowValues {
    Datum values[YZ_CATALOG_MAX_COLUMNS];
    bool nulls[YZ_CATALOG_MAX_COLUMNS];
} RowValues;

/* Counts invalidations of pg_class rows, any of which may drop or create a catalog. */
static uint64 cache_generation = 1;

static bool (*is_extension_installed)(void);

static void invalidate_cached_oids(Datum, int, uint32)
{
    cache_generation++;
}

void yz_catalog_init(bool (*is_installed)(void))
{
    Assert(is_installed && !is_extension_installed);
    is_extension_installed = is_installed;
    CacheRegisterSyscacheCallback(RELNAMENSP, invalidate_cached_oids, 0);
}

/* Returns InvalidOid without the extension, since any user may create a schema of that name. */
static Oid find_catalog_schema(void)
{
    if (!is_extension_installed())
        return InvalidOid;
    return GetSysCacheOid1(NAMESPACENAME, Anum_pg_namespace_oid, CStringGetDatum(YZ_SCHEMA));
}

bool yz_catalog_exists(YzCatalog *catalog)
{
    if (catalog->cache_generation == cache_generation)
        return true;

    uint64 generation = cache_generation;
    Oid schema = find_catalog_schema();

    catalog->oid = get_relname_relid(catalog->name, schema);
    if (!OidIsValid(catalog->oid))
        return false;
    for (int i = 0; i < YZ_CATALOG_MAX_INDEXES && catalog->index_names[i]; i++) {
        catalog->index_oids[i] = get_relname_relid(catalog->index_names[i], schema);
        if (!OidIsValid(catalog->index_oids[i]))
            return false;
    }
    catalog->cache_generation = generation;
    return true;
}

Oid yz_get_catalog_of_relation(Oid relid)
{
    if (get_rel_relkind(relid) == RELKIND_INDEX)
        relid = IndexGetRelation(relid, true);

    Oid schema = get_rel_relkind(relid) == RELKIND_MATVIEW ? find_catalog_schema() : InvalidOid;

    if (!OidIsValid(schema) || get_rel_namespace(relid) != schema)
        return InvalidOid;

    Oid extension = getExtensionOfObject(RelationRelationId, relid);
    bool is_member =
        OidIsValid(extension) && extension == get_extension_oid(YZ_EXTENSION_NAME, true);

    return is_member ? relid : InvalidOid;
}

List *yz_list_catalogs(void)
{
    Oid extension = get_extension_oid(YZ_EXTENSION_NAME, true);
    List *catalogs = NIL;

    if (!OidIsValid(extension))
        return NIL;

    ScanKeyData keys[2];

    ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(ExtensionRelationId));
    ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(extension));

    Relation pg_depend = table_open(DependRelationId, AccessShareLock);
    SysScanDesc scan =
        systable_beginscan(pg_depend, DependReferenceIndexId, true, nullptr, lengthof(keys), keys);

    for (HeapTuple tuple = systable_getnext(scan); tuple; tuple = systable_getnext(scan)) {
        Form_pg_depend dependency = (Form_pg_depend)GETSTRUCT(tuple);

        if (dependency->deptype == DEPENDENCY_EXTENSION &&
            dependency->classid == RelationRelationId &&
            get_rel_relkind(dependency->objid) == RELKIND_MATVIEW)
            catalogs = lappend_oid(catalogs, dependency->objid);
    }
    systable_endscan(scan);
    table_close(pg_depend, AccessShareLock);
    list_sort(catalogs, list_oid_cmp);
    return catalogs;
}

List *yz_list_catalog_heaps(void)
{
    List *catalogs = yz_list_catalogs();
    List *heaps = NIL;
    ListCell *cell;

    foreach (cell, catalogs) {
        HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(lfirst_oid(cell)));

        if (!HeapTupleIsValid(tuple))
            continue;

        Oid toast_oid = ((Form_pg_class)GETSTRUCT(tuple))->reltoastrelid;

        ReleaseSysCache(tuple);
        heaps = lappend_oid(heaps, lfirst_oid(cell));
        if (OidIsValid(toast_oid))
            heaps = lappend_oid(heaps, toast_oid);
    }
    list_free(catalogs);
    return heaps;
}

[[noreturn]] static void report_outdated_catalog(const YzCatalog *catalog, const char *problem)
{
    if (!OidIsValid(get_extension_oid(YZ_EXTENSION_NAME, true)))
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
                errmsg("catalog \"%s.%s\" does not exist", YZ_SCHEMA, catalog->name),
                errhint("Run CREATE EXTENSION yezzey in this database."));
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("extension \"yezzey\" in this database is older than its library"),
            errdetail("Catalog \"%s.%s\" %s.", YZ_SCHEMA, catalog->name, problem),
            errhint("Run ALTER EXTENSION yezzey UPDATE in this database."));
}

static void resolve_catalog(YzCatalog *catalog)
{
    if (!yz_catalog_exists(catalog))
        report_outdated_catalog(catalog,
                                OidIsValid(catalog->oid) ? "lacks an index" : "does not exist");
}

/*
 * REINDEX takes ShareLock on a table, and then AccessExclusiveLock on its index. Most statements
 * scan a catalog before they write to it, and would deadlock if REINDEX could start in between. So
 * readers take the writers' lock, which is as cheap and is allowed on a standby. The exception is a
 * transaction that has named the catalog in SQL: REINDEX may be waiting for it already.
 */
static LOCKMODE choose_reader_lock(Oid heap_oid)
{
    LOCKTAG tag;

    SET_LOCKTAG_RELATION(tag, MyDatabaseId, heap_oid);
    return yz_lock_held_by_me(&tag, AccessShareLock) ? AccessShareLock : RowExclusiveLock;
}

Relation yz_catalog_try_open_for_scan(Oid heap_oid)
{
    return try_table_open(heap_oid, choose_reader_lock(heap_oid));
}

Relation yz_catalog_open(YzCatalog *catalog, LOCKMODE lock_mode)
{
    bool should_promote_lock = lock_mode == AccessShareLock && !catalog->has_exclusive_writers;
    Oid locked_oid = InvalidOid;

    /*
     * LockRelationOid processes invalidations, so the OIDs are resolved again after it: a
     * concurrent REINDEX may have replaced an index.
     */
    for (resolve_catalog(catalog); catalog->oid != locked_oid; resolve_catalog(catalog)) {
        locked_oid = catalog->oid;
        LockRelationOid(locked_oid,
                        should_promote_lock ? choose_reader_lock(locked_oid) : lock_mode);
    }

    Relation heap = table_open(locked_oid, NoLock);

    if (RelationGetNumberOfAttributes(heap) < catalog->column_count)
        report_outdated_catalog(catalog, psprintf("has %d columns instead of %d",
                                                  RelationGetNumberOfAttributes(heap),
                                                  catalog->column_count));
    return heap;
}

void yz_catalog_lock(YzCatalog *catalog)
{
    table_close(yz_catalog_open(catalog, AccessShareLock), NoLock);
    for (int i = 0; i < YZ_CATALOG_MAX_INDEXES && catalog->index_names[i]; i++)
        LockRelationOid(catalog->index_oids[i], AccessShareLock);
}

Snapshot yz_get_latest_snapshot(void)
{
    /* GetLatestSnapshot raises an error in parallel mode. */
    static SnapshotData snapshot_data = {SNAPSHOT_MVCC};
    Snapshot snapshot = RegisterSnapshot(GetSnapshotData(&snapshot_data));

    snapshot->curcid = InvalidCommandId;
    return snapshot;
}

/*
 * Forms a tuple of `heap`, and copies its columns to `row`. The columns that a later version of the
 * extension has added are null.
 */
static HeapTuple form_tuple(const YzCatalog *catalog, Relation heap, const Datum *values,
                            const bool *nulls, RowValues *row)
{
    int column_count = RelationGetNumberOfAttributes(heap);
    int value_count = catalog->column_count > 0 ? catalog->column_count : column_count;

    if (column_count > YZ_CATALOG_MAX_COLUMNS)
        elog(ERROR, "catalog \"%s\" has %d columns, more than the maximum of %d", catalog->name,
             column_count, YZ_CATALOG_MAX_COLUMNS);
    Assert(value_count <= column_count);
    for (int i = 0; i < column_count; i++) {
        row->nulls[i] = i >= value_count || (nulls && nulls[i]);
        row->values[i] = row->nulls[i] ? 0 : values[i];
    }
    return heap_form_tuple(RelationGetDescr(heap), row->values, row->nulls);
}

/* Includes the indexes that a concurrent REINDEX is building, or has left behind. */
static void insert_index_entries(Relation heap, HeapTuple tuple, const RowValues *row)
{
    List *index_oids = RelationGetIndexList(heap);
    ListCell *cell;

    foreach (cell, index_oids) {
        Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);
        Datum keys[INDEX_MAX_KEYS];
        bool key_nulls[INDEX_MAX_KEYS];

        for (int key_index = 0; key_index < index->rd_index->indnatts; key_index++) {
            int column_index = index->rd_index->indkey.values[key_index] - 1;

            Assert(column_index >= 0);
            keys[key_index] = row->values[column_index];
            key_nulls[key_index] = row->nulls[column_index];
        }
        if (index->rd_index->indisready)
            index_insert(index, keys, key_nulls, &tuple->t_self, heap,
                         index->rd_index->indisunique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO, false,
                         nullptr);
        index_close(index, NoLock);
    }
    list_free(index_oids);
}

ItemPointerData yz_catalog_insert_with_cid(YzCatalog *catalog, const Datum *values,
                                           const bool *nulls, CommandId cid,
                                           uint32 speculative_token)
{
    Relation heap = yz_catalog_open(catalog, RowExclusiveLock);
    RowValues row;
    HeapTuple tuple = form_tuple(catalog, heap, values, nulls, &row);
    int options = HEAP_INSERT_NO_LOGICAL;

    if (speculative_token != 0) {
        HeapTupleHeaderSetSpeculativeToken(tuple->t_data, speculative_token);
        options |= HEAP_INSERT_SPECULATIVE;
    }
    heap_insert(heap, tuple, cid, options, nullptr);

    ItemPointerData tid = tuple->t_self;
    insert_index_entries(heap, tuple, &row);
    heap_freetuple(tuple);
    table_close(heap, NoLock);
    return tid;
}

ItemPointerData yz_catalog_insert(YzCatalog *catalog, const Datum *values, const bool *nulls)
{
    return yz_catalog_insert_with_cid(catalog, values, nulls, GetCurrentCommandId(true), 0);
}

void yz_catalog_update(YzCatalog *catalog, ItemPointer tid, const Datum *values, const bool *nulls)
{
    Assert(ItemPointerIsValid(tid));

    Relation heap = yz_catalog_open(catalog, RowExclusiveLock);
    RowValues row;
    HeapTuple tuple = form_tuple(catalog, heap, values, nulls, &row);

    yz_simple_heap_update(heap, tid, tuple);
    if (!HeapTupleIsHeapOnly(tuple))
        insert_index_entries(heap, tuple, &row);
    heap_freetuple(tuple);
    table_close(heap, NoLock);
}

void yz_catalog_delete(YzCatalog *catalog, ItemPointer tid)
{
    Assert(ItemPointerIsValid(tid));

    Relation heap = yz_catalog_open(catalog, RowExclusiveLock);

    simple_heap_delete(heap, tid);
    table_close(heap, NoLock);
}

static RegProcedure get_comparison_function(Relation index, const YzCatalogScanKey *key)
{
    Assert(key->column >= 1 && key->column <= IndexRelationGetNumberOfKeyAttributes(index));
    Assert(key->strategy >= BTLessStrategyNumber && key->strategy <= BTGreaterStrategyNumber);
    static const RegProcedure int8_functions[] = {F_INT8LT, F_INT8LE, F_INT8EQ, F_INT8GE, F_INT8GT};
    Oid type = index->rd_opcintype[key->column - 1];

    if (type == INT8OID)
        return int8_functions[key->strategy - BTLessStrategyNumber];
    return get_opcode(
        get_opfamily_member(index->rd_opfamily[key->column - 1], type, type, (int16)key->strategy));
}

static void prepare_scan(YzCatalogScan *scan, YzCatalog *catalog, Snapshot snapshot)
{
    scan->heap = yz_catalog_open(catalog, AccessShareLock);
    scan->direction = ForwardScanDirection;
    scan->snapshot = snapshot;
    scan->slot = table_slot_create(scan->heap, nullptr);
    scan->tuple = nullptr;
    scan->index = nullptr;
    scan->index_scan = nullptr;
    scan->heap_scan = nullptr;
    InitNonVacuumableSnapshot(scan->fetch_snapshot, GlobalVisTestFor(scan->heap));
}

void yz_catalog_scan_begin(YzCatalogScan *scan, YzCatalog *catalog, int index_number,
                           Snapshot snapshot, const YzCatalogScanKey *keys, int key_count)
{
    Assert(index_number >= 0 && index_number < YZ_CATALOG_MAX_INDEXES);
    Assert(catalog->index_names[index_number]);
    prepare_scan(scan, catalog, snapshot);
    scan->index = index_open(catalog->index_oids[index_number], AccessShareLock);
    scan->index_scan =
        yz_index_beginscan(scan->heap, scan->index, &scan->fetch_snapshot, key_count);
    yz_catalog_scan_restart(scan, keys, key_count);
}

void yz_catalog_scan_begin_heap(YzCatalogScan *scan, YzCatalog *catalog, Snapshot snapshot)
{
    prepare_scan(scan, catalog, snapshot);
    scan->heap_scan =
        table_beginscan_strat(scan->heap, &scan->fetch_snapshot, 0, nullptr, true, false);
}

void yz_catalog_scan_restart(YzCatalogScan *scan, const YzCatalogScanKey *keys, int key_count)
{
    Assert(scan->index_scan && key_count == scan->index_scan->numberOfKeys);
    Assert(key_count <= YZ_CATALOG_MAX_KEYS);

    ScanKeyData scan_keys[YZ_CATALOG_MAX_KEYS];

    for (int i = 0; i < key_count; i++)
        ScanKeyEntryInitialize(&scan_keys[i], 0, keys[i].column, keys[i].strategy, InvalidOid,
                               scan->index->rd_indcollation[keys[i].column - 1],
                               get_comparison_function(scan->index, &keys[i]), keys[i].value);
    index_rescan(scan->index_scan, scan_keys, key_count, nullptr, 0);
    scan->tuple = nullptr;
}

static bool fetch_next_row(YzCatalogScan *scan)
{
    if (scan->heap_scan)
        return table_scan_getnextslot(scan->heap_scan, scan->direction, scan->slot);
    return index_getnext_slot(scan->index_scan, scan->direction, scan->slot);
}

bool yz_catalog_scan_next(YzCatalogScan *scan)
{
    while (fetch_next_row(scan)) {
        CHECK_FOR_INTERRUPTS();
        scan->tuple = ((BufferHeapTupleTableSlot *)scan->slot)->base.tuple;
        if (scan->snapshot == nullptr)
            return true;

        YzTupleXacts xacts = yz_get_tuple_xacts(scan, YZ_NO_ORIGINAL_XID);
        if (yz_tuple_is_visible(&xacts, scan->snapshot))
            return true;
    }
    return false;
}

void yz_catalog_scan_kill_entry(YzCatalogScan *scan)
{
    Assert(scan->index_scan && scan->tuple);
    scan->index_scan->xs_heap_continue = false;
    scan->index_scan->kill_prior_tuple = !scan->index_scan->xactStartedInRecovery;
}

void yz_catalog_scan_end(YzCatalogScan *scan)
{
    ExecDropSingleTupleTableSlot(scan->slot);
    if (scan->heap_scan) {
        table_endscan(scan->heap_scan);
    } else {
        index_endscan(scan->index_scan);
        index_close(scan->index, NoLock);
    }
    table_close(scan->heap, NoLock);
}

Datum yz_catalog_scan_get_column(const YzCatalogScan *scan, AttrNumber column)
{
    Assert(scan->tuple);
    Assert(column >= 1 && column <= RelationGetNumberOfAttributes(scan->heap));

    bool is_null;
    Datum value = slot_getattr(scan->slot, column, &is_null);

    return is_null ? (Datum)0 : value;
}

int64 yz_catalog_delete_matching(YzCatalog *catalog, int index_number, const YzCatalogScanKey *keys,
                                 int key_count)
{
    /* A command cannot delete what it inserted itself. */
    CommandCounterIncrement();

    Snapshot snapshot = yz_get_latest_snapshot();
    YzCatalogScan scan;
    int64 deleted_count = 0;

    yz_catalog_scan_begin(&scan, catalog, index_number, snapshot, keys, key_count);
    for (; yz_catalog_scan_next(&scan); deleted_count++)
        yz_catalog_delete(catalog, &scan.tuple->t_self);
    yz_catalog_scan_end(&scan);
    UnregisterSnapshot(snapshot);
    return deleted_count;
}
