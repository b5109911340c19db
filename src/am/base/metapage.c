/*
 * Row numbers are reserved under the metapage's buffer lock and logged as generic WAL. A
 * reservation is not transactional, because an index may keep entries for the rows of an aborted
 * transaction.
 *
 * For the same reason the counter must survive the rollback of a command that replaces the table's
 * file but keeps its indexes (offload, SET TABLESPACE). Until such a transaction ends, each
 * reservation also raises the counter in the former files that a rollback would restore.
 */
#include "am/base/metapage.h"

#include "access/generic_xlog.h"
#include "access/table.h"
#include "access/xact.h"
#include "access/xloginsert.h"
#include "catalog/indexing.h"
#include "catalog/storage.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "am/base/local_file.h"
#include "am/catalog/storages.h"
#include "base/random.h"
#include "format/block.h"

static constexpr uint32 METAPAGE_MAGIC = 0x595A5A59;

/* The contents of page 0, as stored. */
typedef struct Metapage {
    uint32 magic;
    uint32 format;
    int64 storage;
    int64 row_limit;
    YzCompactionState compaction_state;
    uint32 file_generation;
} Metapage;

static_assert(sizeof(Metapage) == 48);

/* Kept in rd_amcache, which every change of the table's file resets. */
typedef struct CachedStorage {
    int64 storage;
    bool is_recorded; /* a committed row of yezzey.storage names this file */
} CachedStorage;

/* An exclusively locked metapage. `meta` points into the generic WAL record's copy of it. */
typedef struct MetapageChange {
    Buffer buffer;
    GenericXLogState *record;
    Metapage *meta;
} MetapageChange;

/* A file that this transaction has replaced, and that a rollback would restore. */
typedef struct FormerFile {
    int64 storage;
    RelFileLocator locator;
    bool is_permanent;
    bool needs_wal;
    SubTransactionId subxact_id;
} FormerFile;

/*
 * The row counter of a temporary table whose file was replaced. Its former file cannot be read
 * without a relcache entry, but no other backend writes to it, so the counter is kept in memory.
 */
typedef struct TempRowCounter {
    int64 storage;
    int64 row_limit;
} TempRowCounter;

static bool is_swapping;
static List *former_files;
static List *temp_row_counters;

static void check_metapage(Relation rel, const Metapage *meta)
{
    if (meta->magic != METAPAGE_MAGIC)
        ereport(
            ERROR, errcode(ERRCODE_DATA_CORRUPTED),
            errmsg("metapage of table \"%s\" is corrupted", RelationGetRelationName(rel)),
            errdetail("The magic number is 0x%08X, expected 0x%08X.", meta->magic, METAPAGE_MAGIC));
    if (meta->format != YZ_FORMAT_VERSION)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("table \"%s\" has format version %u, but this yezzey reads version %d",
                       RelationGetRelationName(rel), meta->format, YZ_FORMAT_VERSION),
                errhint("Install the release of yezzey that wrote the table, or a later one."));
}

/* Returns all zeros if `rel` has no storage. */
static Metapage read_metapage(Relation rel)
{
    Metapage meta = {};

    if (rel->rd_amcache == nullptr && yz_local_get_page_count(rel) == 0)
        return meta;

    Buffer buffer = ReadBuffer(rel, 0);
    Page page = BufferGetPage(buffer);

    LockBuffer(buffer, BUFFER_LOCK_SHARE);
    if (!PageIsNew(page)) {
        meta = *(Metapage *)PageGetContents(page);
        check_metapage(rel, &meta);
    }
    UnlockReleaseBuffer(buffer);

    if (meta.storage != YZ_NO_STORAGE && rel->rd_amcache == nullptr) {
        CachedStorage *cached = MemoryContextAllocZero(CacheMemoryContext, sizeof(CachedStorage));

        cached->storage = meta.storage;
        rel->rd_amcache = cached;
    }
    return meta;
}

/* Locks the metapage of `rel`. A new page is initialized without a storage id. */
static MetapageChange begin_metapage_change(Relation rel)
{
    MetapageChange change = {.buffer = ReadBuffer(rel, 0)};

    LockBuffer(change.buffer, BUFFER_LOCK_EXCLUSIVE);

    bool is_new = PageIsNew(BufferGetPage(change.buffer));
    change.record = GenericXLogStart(rel);

    Page page = GenericXLogRegisterBuffer(change.record, change.buffer,
                                          is_new ? GENERIC_XLOG_FULL_IMAGE : 0);
    change.meta = (Metapage *)PageGetContents(page);
    if (is_new) {
        PageInit(page, BLCKSZ, 0);
        ((PageHeader)page)->pd_lower = (char *)(change.meta + 1) - (char *)page;
        change.meta->magic = METAPAGE_MAGIC;
        change.meta->format = YZ_FORMAT_VERSION;
    }
    return change;
}

static void finish_metapage_change(MetapageChange *change)
{
    GenericXLogFinish(change->record);
    UnlockReleaseBuffer(change->buffer);
}

int64 yz_storage_get_id(Relation rel)
{
    const CachedStorage *cached = rel->rd_amcache;

    return cached ? cached->storage : read_metapage(rel).storage;
}

static void create_storage(Relation rel)
{
    int64 storage = yz_generate_random_id();

    yz_local_extend_file(rel, 1);

    MetapageChange change = begin_metapage_change(rel);
    if (change.meta->storage == YZ_NO_STORAGE)
        change.meta->storage = storage;
    finish_metapage_change(&change);
}

int64 yz_storage_get_or_create_id(Relation rel)
{
    CachedStorage *cached = rel->rd_amcache;

    if (cached && cached->is_recorded)
        return cached->storage;
    if (yz_storage_get_id(rel) == YZ_NO_STORAGE)
        create_storage(rel);

    int64 storage = yz_storage_get_id(rel);
    bool is_recorded = yz_storages_record(storage, yz_make_storage_file(rel, &rel->rd_locator));

    cached = rel->rd_amcache;
    if (cached)
        cached->is_recorded = is_recorded;
    return storage;
}

int64 yz_storage_get_row_limit(Relation rel)
{
    return read_metapage(rel).row_limit;
}

static TempRowCounter *find_temp_row_counter(int64 storage)
{
    ListCell *cell;

    foreach (cell, temp_row_counters) {
        if (((TempRowCounter *)lfirst(cell))->storage == storage)
            return lfirst(cell);
    }
    return nullptr;
}

static void add_temp_row_counter(int64 storage)
{
    if (find_temp_row_counter(storage))
        return;

    MemoryContext old_context = MemoryContextSwitchTo(TopMemoryContext);
    TempRowCounter *counter = palloc0(sizeof(TempRowCounter));

    counter->storage = storage;
    temp_row_counters = lappend(temp_row_counters, counter);
    MemoryContextSwitchTo(old_context);
}

void yz_storage_track_former_file(Relation rel)
{
    /* Even an empty table needs a storage now: its indexes will outlive the new file. */
    yz_storage_get_or_create_id(rel);
    if (RelationUsesLocalBuffers(rel)) {
        add_temp_row_counter(yz_storage_get_id(rel));
        return;
    }

    FormerFile file = {yz_storage_get_id(rel), rel->rd_locator, RelationIsPermanent(rel),
                       RelationNeedsWAL(rel), GetCurrentSubTransactionId()};
    MemoryContext old_context = MemoryContextSwitchTo(TopTransactionContext);

    former_files = lappend(former_files, memcpy(palloc(sizeof(file)), &file, sizeof(file)));
    MemoryContextSwitchTo(old_context);
}

void yz_storage_untrack_former_files(SubTransactionId first_subxact_id)
{
    while (former_files != NIL &&
           ((FormerFile *)llast(former_files))->subxact_id >= first_subxact_id)
        former_files = list_delete_last(former_files);
}

static void raise_former_row_limit(const FormerFile *file, int64 row_limit)
{
    Buffer buffer = ReadBufferWithoutRelcache(file->locator, MAIN_FORKNUM, 0, RBM_NORMAL, nullptr,
                                              file->is_permanent);
    Metapage *meta = (Metapage *)PageGetContents(BufferGetPage(buffer));

    LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
    START_CRIT_SECTION();
    meta->row_limit = Max(meta->row_limit, row_limit);
    MarkBufferDirty(buffer);
    if (file->needs_wal)
        log_newpage_buffer(buffer, true);
    END_CRIT_SECTION();
    UnlockReleaseBuffer(buffer);
}

int64 yz_storage_reserve_rows(Relation rel, int64 row_count)
{
    Assert(row_count >= 0);

    MetapageChange change = begin_metapage_change(rel);
    TempRowCounter *counter = find_temp_row_counter(change.meta->storage);
    int64 first_row = Max(change.meta->row_limit, counter ? counter->row_limit : 0);
    ListCell *cell;

    if (row_count > YZ_MAX_ROWS - first_row)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("table \"%s\" has reached the limit of %lld row numbers",
                       RelationGetRelationName(rel), (long long)YZ_MAX_ROWS),
                errhint("Run VACUUM FULL to reassign row numbers."));
    change.meta->row_limit = first_row + row_count;
    finish_metapage_change(&change);
    if (counter)
        counter->row_limit = first_row + row_count;
    foreach (cell, former_files) {
        if (((const FormerFile *)lfirst(cell))->storage == yz_storage_get_id(rel))
            raise_former_row_limit(lfirst(cell), first_row + row_count);
    }
    return first_row;
}

void yz_storage_return_rows(Relation rel, int64 first_row, int64 end_row)
{
    Assert(0 <= first_row && first_row <= end_row);

    MetapageChange change = begin_metapage_change(rel);

    if (change.meta->row_limit == end_row)
        change.meta->row_limit = first_row;
    finish_metapage_change(&change);
}

YzCompactionState yz_storage_get_compaction_state(Relation rel)
{
    return read_metapage(rel).compaction_state;
}

void yz_storage_set_compaction_state(Relation rel, YzCompactionState compaction_state)
{
    MetapageChange change = begin_metapage_change(rel);

    change.meta->compaction_state = compaction_state;
    finish_metapage_change(&change);
}

uint32 yz_storage_get_file_generation(Relation rel)
{
    return read_metapage(rel).file_generation;
}

void yz_storage_truncate_file(Relation rel)
{
    if (rel->rd_amcache)
        pfree(rel->rd_amcache);
    rel->rd_amcache = nullptr;
    RelationTruncate(rel, 0);
}

static void restore_statistics(Oid relid, int32 page_count, float4 tuple_count)
{
    Relation pg_class = table_open(RelationRelationId, RowExclusiveLock);
    HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
    Form_pg_class form = (Form_pg_class)GETSTRUCT(tuple);

    form->relpages = page_count;
    form->reltuples = tuple_count;
    CatalogTupleUpdate(pg_class, &tuple->t_self, tuple);
    table_close(pg_class, RowExclusiveLock);
    CommandCounterIncrement();
}

void yz_storage_swap_file(Relation rel)
{
    Assert(!is_swapping);

    Metapage meta = read_metapage(rel);
    int32 page_count = rel->rd_rel->relpages;
    float4 tuple_count = rel->rd_rel->reltuples;
    int storage_count;

    yz_storage_track_former_file(rel);
    yz_storages_remove(yz_make_storage_file(rel, &rel->rd_locator), YZ_NO_STORAGE, &storage_count);
    is_swapping = true;
    PG_TRY();
    {
        RelationSetNewRelfilenumber(rel, rel->rd_rel->relpersistence);
    }
    PG_FINALLY();
    {
        is_swapping = false;
    }
    PG_END_TRY();
    restore_statistics(RelationGetRelid(rel), page_count, tuple_count);

    yz_local_extend_file(rel, 1);

    MetapageChange change = begin_metapage_change(rel);
    *change.meta = meta;
    change.meta->file_generation++;
    finish_metapage_change(&change);
    yz_storages_record(meta.storage, yz_make_storage_file(rel, &rel->rd_locator));

    /* Otherwise TRUNCATE would treat the indexes as new too, and empty them irreversibly. */
    rel->rd_newRelfilelocatorSubid = InvalidSubTransactionId;
}

bool yz_storage_is_swapping(void)
{
    return is_swapping;
}
