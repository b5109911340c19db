/*
 * Finds the rows of a heap that an index lacks: one pass over the index fills a bitmap of TIDs, and
 * one pass over the heap tests it. Only rows inserted before a snapshot that precedes both passes
 * are tested, because their inserters have finished with the index.
 *
 * A concurrent REINDEX omits the rows that were deleted before its snapshots. The server waits
 * for older snapshots before it swaps the index in, but not for those of standbys or of other
 * concurrent index builds, and page reuse relies on seeing every row that any snapshot needs. So
 * the transaction that makes the swap adds those rows before it commits. By then all writers
 * maintain the new index, and the session's ShareUpdateExclusiveLock keeps VACUUM from removing
 * entries.
 */
#include "catalog/index_check.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "common/hashfn.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lock.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "base/bitmap.h"
#include "base/compat.h"
#include "base/shmem.h"

static constexpr int CACHE_SET_COUNT = 1024;
static constexpr int CACHE_WAY_COUNT = 4;

typedef struct IndexCheck {
    Relation heap;
    Relation index;
    Snapshot start_snapshot; /* taken before the index is read */
    Snapshot row_snapshot;   /* selects the rows that `index` must have */
    BlockNumber block_count;
    uint64 *indexed_tids; /* a bitmap; see get_tid_bit */
} IndexCheck;

/* The t_self of `row` is the root of its HOT chain, which is what an index stores. */
typedef void (*MissingRowCallback)(const IndexCheck *check, HeapTuple row, void *argument);

/* The names of the catalogs that determine which rows and chunks a table has. */
static const char *const *row_catalogs;
static int row_catalog_count;

/* A set-associative cache of the fingerprints of the indexes that were found complete. */
static pg_atomic_uint64 *complete_indexes;

/* Concurrent REINDEX statements in progress in this backend. */
static int reindex_statement_count;

static int64 get_tid_bit(BlockNumber block, OffsetNumber offset)
{
    Assert(offset >= FirstOffsetNumber && offset <= MaxHeapTuplesPerPage);
    return (int64)block * MaxHeapTuplesPerPage + offset - FirstOffsetNumber;
}

static void read_indexed_tids(IndexCheck *check)
{
    IndexScanDesc scan = yz_index_beginscan(check->heap, check->index, SnapshotAny, 0);
    Size word_count = get_tid_bit(check->block_count, FirstOffsetNumber) / 64 + 1;
    ItemPointer tid;

    check->indexed_tids =
        palloc_extended(word_count * sizeof(uint64), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
    scan->ignore_killed_tuples = false;
    index_rescan(scan, nullptr, 0, nullptr, 0);
    while ((tid = index_getnext_tid(scan, ForwardScanDirection)) != nullptr) {
        BlockNumber block = ItemPointerGetBlockNumber(tid);
        OffsetNumber offset = ItemPointerGetOffsetNumber(tid);

        if (block < check->block_count && offset >= FirstOffsetNumber &&
            offset <= MaxHeapTuplesPerPage)
            yz_bitmap_set(check->indexed_tids, get_tid_bit(block, offset));
    }
    index_endscan(scan);
}

/* Returns one copied row for each HOT chain in `block` that the index lacks. */
static List *find_missing_rows(IndexCheck *check, BlockNumber block, BufferAccessStrategy strategy)
{
    Buffer buffer = ReadBufferExtended(check->heap, MAIN_FORKNUM, block, RBM_NORMAL, strategy);
    Page page = BufferGetPage(buffer);
    OffsetNumber root_offsets[MaxHeapTuplesPerPage];
    List *rows = NIL;

    LockBuffer(buffer, BUFFER_LOCK_SHARE);
    heap_get_root_tuples(page, root_offsets);
    for (int offset = FirstOffsetNumber; offset <= (int)PageGetMaxOffsetNumber(page); offset++) {
        ItemId item = PageGetItemId(page, offset);
        OffsetNumber root = root_offsets[offset - FirstOffsetNumber];

        if (!ItemIdIsNormal(item) || root == InvalidOffsetNumber ||
            yz_bitmap_test(check->indexed_tids, get_tid_bit(block, root)))
            continue;

        HeapTupleData row = {.t_len = ItemIdGetLength(item),
                             .t_tableOid = RelationGetRelid(check->heap),
                             .t_data = (HeapTupleHeader)PageGetItem(page, item)};

        ItemPointerSet(&row.t_self, block, offset);
        if (!HeapTupleSatisfiesVisibility(&row, check->row_snapshot, buffer) ||
            XidInMVCCSnapshot(HeapTupleHeaderGetXmin(row.t_data), check->start_snapshot))
            continue;
        ItemPointerSetOffsetNumber(&row.t_self, root);
        yz_bitmap_set(check->indexed_tids, get_tid_bit(block, root));
        rows = lappend(rows, heap_copytuple(&row));
    }
    UnlockReleaseBuffer(buffer);
    return rows;
}

/* Calls `callback` for each row of `heap` that `row_snapshot` sees and `index` lacks. */
static void visit_missing_rows(Relation heap, Relation index, Snapshot row_snapshot,
                               MissingRowCallback callback, void *argument)
{
    Assert(index->rd_index->indrelid == RelationGetRelid(heap));

    BufferAccessStrategy strategy = GetAccessStrategy(BAS_BULKREAD);
    IndexCheck check = {heap, index, yz_get_latest_snapshot(), row_snapshot};

    check.block_count = RelationGetNumberOfBlocks(heap);
    read_indexed_tids(&check);
    for (BlockNumber block = 0; block < check.block_count; block++) {
        List *rows = find_missing_rows(&check, block, strategy);
        ListCell *cell;

        foreach (cell, rows)
            callback(&check, lfirst(cell), argument);
        list_free_deep(rows);
        CHECK_FOR_INTERRUPTS();
    }
    pfree(check.indexed_tids);
    UnregisterSnapshot(check.start_snapshot);
    FreeAccessStrategy(strategy);
}

/* ---- Checks ---- */

void yz_index_check_init(const char *const *catalog_names, int catalog_count)
{
    row_catalogs = catalog_names;
    row_catalog_count = catalog_count;
    yz_shmem_request_counters("yezzey checked indexes", CACHE_SET_COUNT * CACHE_WAY_COUNT,
                              &complete_indexes);
}

/* Changes when `index` gets another file or its pg_index row is updated. It is never 0. */
static uint64 get_fingerprint(Relation index)
{
    uint32 identity[] = {MyDatabaseId, RelationGetRelid(index), index->rd_locator.relNumber,
                         HeapTupleHeaderGetRawXmin(index->rd_indextuple->t_data)};
    uint64 hash = hash_bytes_extended((const unsigned char *)identity, sizeof(identity), 0);

    return Max(hash, 1);
}

/* Returns the entry that holds `value` in the set for `fingerprint`, or nullptr. */
static pg_atomic_uint64 *find_cache_entry(uint64 fingerprint, uint64 value)
{
    pg_atomic_uint64 *set = &complete_indexes[fingerprint % CACHE_SET_COUNT * CACHE_WAY_COUNT];

    for (int way = 0; way < CACHE_WAY_COUNT; way++) {
        if (pg_atomic_read_u64(&set[way]) == value)
            return &set[way];
    }
    return nullptr;
}

static void cache_result(uint64 fingerprint, bool is_complete)
{
    Assert(fingerprint != 0);

    pg_atomic_uint64 *entry = find_cache_entry(fingerprint, fingerprint);

    if (!is_complete) {
        /* Concurrent checks may have added it more than once. */
        for (; entry; entry = find_cache_entry(fingerprint, fingerprint))
            pg_atomic_write_u64(entry, 0);
        return;
    }
    if (!entry)
        entry = find_cache_entry(fingerprint, 0);
    if (!entry)
        entry = &complete_indexes[fingerprint % CACHE_SET_COUNT * CACHE_WAY_COUNT +
                                  pg_prng_uint32(&pg_global_prng_state) % CACHE_WAY_COUNT];
    pg_atomic_write_u64(entry, fingerprint);
}

static void count_missing_row(const IndexCheck *, HeapTuple, void *missing_count)
{
    ++*(int64 *)missing_count;
}

static int64 count_missing_rows(Relation heap, Relation index, bool should_use_cache)
{
    uint64 fingerprint = get_fingerprint(index);
    int64 missing_count = 0;

    if (should_use_cache && find_cache_entry(fingerprint, fingerprint))
        return 0;

    /* Vacuum cannot have removed the entry of a row that is still live after the index is read. */
    visit_missing_rows(heap, index, SnapshotSelf, count_missing_row, &missing_count);
    cache_result(fingerprint, missing_count == 0);
    return missing_count;
}

static List *append_incomplete_indexes(List *incomplete_indexes, Oid heap_oid,
                                       bool should_use_cache)
{
    Relation heap = yz_catalog_try_open_for_scan(heap_oid);
    ListCell *cell;

    if (!heap)
        return incomplete_indexes;

    List *index_oids = RelationGetIndexList(heap);

    foreach (cell, index_oids) {
        Relation index = index_open(lfirst_oid(cell), AccessShareLock);
        int64 missing_count =
            index->rd_index->indisvalid ? count_missing_rows(heap, index, should_use_cache) : 0;

        if (missing_count > 0) {
            YzIncompleteIndex *result = palloc(sizeof(*result));

            *result = (YzIncompleteIndex){
                quote_qualified_identifier(get_namespace_name(RelationGetNamespace(index)),
                                           RelationGetRelationName(index)),
                missing_count};
            incomplete_indexes = lappend(incomplete_indexes, result);
        }
        index_close(index, NoLock);
    }
    list_free(index_oids);
    table_close(heap, NoLock);
    return incomplete_indexes;
}

List *yz_find_incomplete_indexes(void)
{
    static TimestampTz checked_statement_start;
    bool should_use_cache = checked_statement_start == GetCurrentStatementStartTimestamp();
    List *heap_oids = yz_list_catalog_heaps();
    List *incomplete_indexes = NIL;
    ListCell *cell;

    foreach (cell, heap_oids)
        incomplete_indexes =
            append_incomplete_indexes(incomplete_indexes, lfirst_oid(cell), should_use_cache);
    checked_statement_start = GetCurrentStatementStartTimestamp();
    return incomplete_indexes;
}

static List *find_incomplete_catalog_indexes(const char *catalog_name, bool should_use_cache)
{
    /* DROP EXTENSION may have removed it. */
    Oid heap_oid = get_relname_relid(catalog_name, get_namespace_oid(YZ_SCHEMA, true));

    return OidIsValid(heap_oid) ? append_incomplete_indexes(NIL, heap_oid, should_use_cache) : NIL;
}

bool yz_check_catalog_indexes(const char *catalog_name, int elevel)
{
    List *incomplete_indexes = find_incomplete_catalog_indexes(catalog_name, true);

    if (incomplete_indexes == NIL)
        return true;

    const YzIncompleteIndex *index = linitial(incomplete_indexes);

    ereport(elevel, errcode(ERRCODE_INDEX_CORRUPTED),
            errmsg("catalog index %s lacks " INT64_FORMAT " rows", index->name,
                   index->missing_row_count),
            errdetail("Tables that use it may return wrong rows, and are not maintained."),
            errhint(YZ_REINDEX_HINT));
    return false;
}

bool yz_check_row_indexes(int elevel)
{
    for (int i = 0; i < row_catalog_count; i++) {
        if (!yz_check_catalog_indexes(row_catalogs[i], elevel))
            return false;
    }
    return true;
}

void yz_recheck_row_indexes(void)
{
    for (int i = 0; i < row_catalog_count; i++)
        list_free_deep(find_incomplete_catalog_indexes(row_catalogs[i], false));
}

/* ---- Concurrent REINDEX ---- */

static void insert_missing_entry(const IndexCheck *check, HeapTuple row, void *)
{
    Datum values[INDEX_MAX_KEYS];
    bool nulls[INDEX_MAX_KEYS];

    for (int key_index = 0; key_index < IndexRelationGetNumberOfAttributes(check->index);
         key_index++)
        values[key_index] = heap_getattr(row, check->index->rd_index->indkey.values[key_index],
                                         RelationGetDescr(check->heap), &nulls[key_index]);
    index_insert(check->index, values, nulls, &row->t_self, check->heap, UNIQUE_CHECK_NO, false,
                 nullptr);
}

static bool is_validated_by_this_transaction(Oid index_oid)
{
    HeapTuple row = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index_oid));

    if (!HeapTupleIsValid(row))
        return false;

    bool is_validated = ((Form_pg_index)GETSTRUCT(row))->indisvalid &&
                        TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(row->t_data));

    ReleaseSysCache(row);
    return is_validated;
}

static void backfill_swapped_indexes(Oid heap_oid)
{
    LOCKTAG tag;

    SET_LOCKTAG_RELATION(tag, MyDatabaseId, heap_oid);
    if (!yz_lock_held_by_me(&tag, ShareUpdateExclusiveLock))
        return;

    Relation heap = table_open(heap_oid, NoLock);
    List *index_oids = RelationGetIndexList(heap);
    SnapshotData non_vacuumable_snapshot;
    ListCell *cell;

    InitNonVacuumableSnapshot(non_vacuumable_snapshot, GlobalVisTestFor(heap));
    foreach (cell, index_oids) {
        if (!is_validated_by_this_transaction(lfirst_oid(cell)))
            continue;

        Relation index = index_open(lfirst_oid(cell), RowExclusiveLock);

        visit_missing_rows(heap, index, &non_vacuumable_snapshot, insert_missing_entry, nullptr);
        index_close(index, NoLock);
    }
    table_close(heap, NoLock);
}

void yz_index_check_on_xact_event(XactEvent event)
{
    if (event != XACT_EVENT_PRE_COMMIT || reindex_statement_count == 0 ||
        !TransactionIdIsValid(GetTopTransactionIdIfAny()))
        return;

    List *heap_oids = yz_list_catalog_heaps();
    ListCell *cell;

    foreach (cell, heap_oids)
        backfill_swapped_indexes(lfirst_oid(cell));
}

static void end_reindex_statement(void *)
{
    Assert(reindex_statement_count > 0);
    reindex_statement_count--;
}

void yz_backfill_indexes_on_swap(MemoryContext statement_context)
{
    MemoryContextCallback *callback = MemoryContextAlloc(statement_context, sizeof(*callback));

    *callback = (MemoryContextCallback){.func = end_reindex_statement};
    MemoryContextRegisterResetCallback(statement_context, callback);
    reindex_statement_count++;
}
