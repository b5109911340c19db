/*
 * Tools such as pg_repack exchange the files of two relations by updating pg_class, which calls
 * neither the access method nor a hook. A storage is found through its file, so that is safe if
 * both relations have the same access method and both are locked. This file enforces that:
 *
 * 1. Every update of a pg_class row invalidates the relation's cache entry, which records its OID.
 * 2. Before commit, for each recorded relation whose row this transaction updated, the superseded
 *    pg_class rows that name the same file give the file's former relation and access method.
 * 3. A change of access method aborts the transaction. Otherwise both relations are locked, which
 *    waits for background maintenance that still uses the file under its former relation.
 */
#include "postgres.h"

#include "am/base/relation_kind.h"
#include "api/ddl/file_swaps.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "am/catalog/storages.h"
#include "base/attributes.h"

/* In TopTransactionContext. Includes other sessions' invalidations, and may have duplicates. */
static List *invalidated_relids;

static void record_invalidation(Datum, Oid relid)
{
    if (relid < FirstNormalObjectId || !IsTransactionState() ||
        !TransactionIdIsValid(GetTopTransactionIdIfAny()))
        return;

    MemoryContext old_context = MemoryContextSwitchTo(TopTransactionContext);

    invalidated_relids = lappend_oid(invalidated_relids, relid);
    MemoryContextSwitchTo(old_context);
}

/* `former` is a superseded pg_class row that names the same file as the row `current`. */
static void check_file_transfer(const FormData_pg_class *former, const FormData_pg_class *current)
{
    Assert(former->relfilenode == current->relfilenode);
    if (!yz_is_ao_method(former->relam) && !yz_is_ao_method(current->relam))
        return;
    if (former->relam != current->relam)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("cannot give the file of \"%s\" to \"%s\", which has another access method",
                       NameStr(former->relname), NameStr(current->relname)),
                errdetail("The file was written by access method %s, and would be read by %s.",
                          get_am_name(former->relam), get_am_name(current->relam)),
                errhint("Use VACUUM FULL, yezzey_compact() or ALTER TABLE ... SET ACCESS METHOD."));
    if (former->oid != current->oid) {
        LockRelationOid(former->oid, AccessExclusiveLock);
        LockRelationOid(current->oid, AccessExclusiveLock);
    }
}

static bool is_superseded_by_this_transaction(HeapTuple tuple)
{
    return !(tuple->t_data->t_infomask & HEAP_XMAX_INVALID) &&
           !HEAP_XMAX_IS_LOCKED_ONLY(tuple->t_data->t_infomask) &&
           TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetUpdateXid(tuple->t_data));
}

/* Returns copies of the pg_class rows that named the file of `current` in this transaction. */
static List *find_superseded_tuples(const FormData_pg_class *current)
{
    Relation pg_class = table_open(RelationRelationId, AccessShareLock);
    ScanKeyData keys[2];
    List *tuples = NIL;

    ScanKeyInit(&keys[0], Anum_pg_class_reltablespace, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(current->reltablespace));
    ScanKeyInit(&keys[1], Anum_pg_class_relfilenode, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(current->relfilenode));

    SysScanDesc scan = systable_beginscan(pg_class, ClassTblspcRelfilenodeIndexId, true,
                                          SnapshotAny, lengthof(keys), keys);
    for (HeapTuple tuple = systable_getnext(scan); tuple; tuple = systable_getnext(scan)) {
        /* Temporary relations have file numbers of their own. */
        if (is_superseded_by_this_transaction(tuple) &&
            (((Form_pg_class)GETSTRUCT(tuple))->relpersistence == RELPERSISTENCE_TEMP) ==
                (current->relpersistence == RELPERSISTENCE_TEMP))
            tuples = lappend(tuples, heap_copytuple(tuple));
    }
    systable_endscan(scan);
    table_close(pg_class, AccessShareLock);
    return tuples;
}

static void check_relation_file(Oid relid)
{
    HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

    if (!HeapTupleIsValid(tuple))
        return;

    const FormData_pg_class *current = (Form_pg_class)GETSTRUCT(tuple);
    if (RELKIND_HAS_TABLE_AM(current->relkind) && (tuple->t_data->t_infomask & HEAP_UPDATED) &&
        TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmin(tuple->t_data))) {
        List *superseded_tuples = find_superseded_tuples(current);
        ListCell *cell;

        foreach (cell, superseded_tuples)
            check_file_transfer((Form_pg_class)GETSTRUCT((HeapTuple)lfirst(cell)), current);
        list_free_deep(superseded_tuples);
    }
    heap_freetuple(tuple);
}

static void check_invalidated_relations(void)
{
    List *relids = invalidated_relids;
    ListCell *cell;

    /* Catalog lookups process invalidations, which must not change the list during the loop. */
    invalidated_relids = NIL;
    if (IsBinaryUpgrade || !yz_storages_exist())
        return;
    list_sort(relids, list_oid_cmp);
    list_deduplicate_oid(relids);
    foreach (cell, relids)
        check_relation_file(lfirst_oid(cell));
}

YZ_HOT_PATH void yz_file_swaps_on_xact_event(XactEvent event)
{
    if (event != XACT_EVENT_PRE_COMMIT && event != XACT_EVENT_PRE_PREPARE) {
        invalidated_relids = NIL;
    } else if (TransactionIdIsValid(GetTopTransactionIdIfAny())) {
        CommandCounterIncrement(); /* processes the invalidations of the last command */
        if (invalidated_relids != NIL)
            check_invalidated_relations();
    }
}

void yz_file_swaps_init(void)
{
    CacheRegisterRelcacheCallback(record_invalidation, 0);
}
