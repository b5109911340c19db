/*
 * The virtual index maps each range of a segment file to a chunk. An append takes these steps:
 *
 * 1. It locks the lowest segment file that no other transaction has locked, until the transaction
 *    ends. Each file thus has one writer, and its last chunk gives the offset of the next.
 * 2. The driver allocates the chunk. If that depends on the other chunks in the virtual index, a
 *    lock on segment number 0 serializes this step and the next.
 * 3. The chunk is inserted into the virtual index.
 * 4. The driver writes the bytes, possibly asynchronously. yz_smgr_sync waits for that before a
 *    commit, and before this backend reads the chunk.
 *
 * A rollback needs no action here: the chunk's row is then dead, and its space is unreferenced.
 */
#include "smgr/segment_file.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "base/compat.h"
#include "catalog/index_check.h"
#include "catalog/snapshot_age.h"
#include "smgr/remote/remote.h"
#include "smgr/remote/upload.h"

/* PostgreSQL takes no object lock on a relation, so these tags conflict with none of its own. */
#define SET_SEGMENT_LOCKTAG(tag, storage, segment)                                                 \
    SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RelationRelationId,                                      \
                       RelationGetRelid((storage)->relation), segment)

static constexpr int32 ALLOCATION_LOCK_SEGMENT = 0;
static constexpr int64 COPY_SLICE_BYTES = 1 << 20;

/* The YzChunk.lsn of the first write since the last yz_smgr_sync; invalid if there is none. */
static XLogRecPtr first_unsynced_lsn;

static List *builtin_drivers;

void yz_smgr_register_builtin(const YzSmgrDriver *driver)
{
    MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

    Assert(driver->api_version == YZ_SMGR_API_VERSION);
    builtin_drivers = lappend(builtin_drivers, (void *)driver);
    MemoryContextSwitchTo(caller);
}

static List *get_external_drivers(void)
{
    return *(List **)find_rendezvous_variable(YZ_SMGR_DRIVERS_VARIABLE);
}

/* Raises an error if no driver is called `name`. */
static const YzSmgrDriver *find_driver(const char *name)
{
    ListCell *cell;

    foreach (cell, builtin_drivers) {
        if (strcmp(((const YzSmgrDriver *)lfirst(cell))->name, name) == 0)
            return lfirst(cell);
    }
    foreach (cell, get_external_drivers()) {
        const YzSmgrDriver *driver = lfirst(cell);

        if (driver->api_version == YZ_SMGR_API_VERSION && strcmp(driver->name, name) == 0)
            return driver;
    }
    ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
            errmsg("storage manager driver \"%s\" is not registered", name),
            errhint("Add its library, built for interface version %d, to shared_preload_libraries.",
                    YZ_SMGR_API_VERSION));
}

static const YzSmgrDriver *get_chunk_driver(const YzChunk *chunk)
{
    return find_driver(NameStr(chunk->driver));
}

/* The driver interface has no YzIoOptions, so the remote driver's I/O is called directly. */
static bool is_remote_chunk(const YzChunk *chunk)
{
    return yz_chunk_has_driver(chunk, YZ_REMOTE_DRIVER);
}

/* Locks the lowest segment file that no other transaction has locked, and returns its number. */
static int32 lock_free_segment(const YzStorageRef *storage)
{
    for (int32 segment = 1;; segment++) {
        LOCKTAG tag;

        SET_SEGMENT_LOCKTAG(tag, storage, segment);
        if (LockAcquire(&tag, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL)
            return segment;
    }
}

/*
 * Allocates `chunk` in the driver `driver_name`, inserts it into the virtual index, and writes
 * `data` to it.
 */
static void store_chunk(const YzStorageRef *storage, YzChunk *chunk, const char *driver_name,
                        const char *data)
{
    const YzSmgrDriver *driver = find_driver(driver_name);
    LOCKTAG allocation_lock;

    /* If an index lacked a chunk, that chunk's offset and pages would be allocated again. */
    yz_check_catalog_indexes("chunk", ERROR);

    namestrcpy(&chunk->driver, driver->name);
    chunk->lsn = GetXLogInsertRecPtr();
    chunk->reused = false;
    chunk->position = chunk->key_id = chunk->stored_bytes = 0;
    chunk->path[0] = '\0';

    SET_SEGMENT_LOCKTAG(allocation_lock, storage, ALLOCATION_LOCK_SEGMENT);
    if (driver->places_in_turn)
        LockAcquire(&allocation_lock, ExclusiveLock, false, false);
    driver->place(storage->relation, chunk);
    yz_chunk_insert(chunk);
    if (driver->places_in_turn)
        LockRelease(&allocation_lock, ExclusiveLock, false);

    if (driver->sync && XLogRecPtrIsInvalid(first_unsynced_lsn))
        first_unsynced_lsn = chunk->lsn;
    if (is_remote_chunk(chunk))
        yz_remote_write(storage, chunk, data);
    else
        driver->write(storage->relation, chunk, data);
}

YzChunk yz_smgr_append(const YzStorageRef *storage, const char *driver_name, const char *data,
                       int64 size, int64 row_count)
{
    YzChunk chunk = {
        .storage = storage->id, .segment = lock_free_segment(storage), .rows = row_count};
    YzChunk last_chunk;

    Assert(size > 0 && row_count >= 0);
    if (yz_chunk_find_last(chunk.storage, chunk.segment, &last_chunk)) {
        chunk.offset_start = last_chunk.offset_finish;
        chunk.modcount = last_chunk.modcount;
    }
    chunk.offset_finish = chunk.offset_start + size;
    chunk.modcount++;
    store_chunk(storage, &chunk, driver_name, data);
    return chunk;
}

void yz_smgr_sync(void)
{
    ListCell *cell;

    if (XLogRecPtrIsInvalid(first_unsynced_lsn))
        return;
    yz_remote_sync();
    foreach (cell, get_external_drivers()) {
        const YzSmgrDriver *driver = lfirst(cell);

        if (driver->api_version == YZ_SMGR_API_VERSION && driver->sync)
            driver->sync();
    }
    first_unsynced_lsn = InvalidXLogRecPtr;
}

YzChunk yz_smgr_find_chunk(const YzStorageRef *storage, int32 segment, int64 offset, int64 size)
{
    YzChunk chunk;

    if (yz_chunk_find(storage->id, segment, offset, offset + size, &chunk))
        return chunk;
    yz_check_snapshot_age(storage->id, nullptr);
    yz_check_catalog_indexes("chunk", ERROR);
    if (RecoveryInProgress())
        ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                errmsg("canceling statement due to conflict with recovery"),
                errdetail("The primary has released data of table \"%s\" that this query needs.",
                          RelationGetRelationName(storage->relation)),
                errhint("Enable hot_standby_feedback."));
    ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
            errmsg("the virtual index of table \"%s\" lacks offset %lld of segment file %d",
                   RelationGetRelationName(storage->relation), (long long)offset, segment));
}

/* Returns true if the write of a chunk in `ranges` may still be running in this backend. */
static bool has_unsynced_chunk(const YzChunkRange *ranges, int range_count)
{
    for (int i = 0; i < range_count && !XLogRecPtrIsInvalid(first_unsynced_lsn); i++) {
        if (ranges[i].chunk->lsn >= first_unsynced_lsn)
            return true;
    }
    return false;
}

[[maybe_unused]] static bool has_single_driver(const YzChunkRange *ranges, int range_count)
{
    for (int i = 1; i < range_count; i++) {
        if (!yz_chunk_has_driver(ranges[i].chunk, NameStr(ranges[0].chunk->driver)))
            return false;
    }
    return true;
}

void yz_smgr_read(const YzStorageRef *storage, const YzChunkRange *ranges, int range_count)
{
    Assert(has_single_driver(ranges, range_count));
    if (range_count == 0)
        return;
    if (has_unsynced_chunk(ranges, range_count))
        yz_smgr_sync();
    if (is_remote_chunk(ranges[0].chunk))
        yz_remote_read(storage, ranges, range_count);
    else
        get_chunk_driver(ranges[0].chunk)->read(storage->relation, ranges, range_count);
}

bool yz_smgr_can_prefetch(const YzChunk *chunk)
{
    return is_remote_chunk(chunk) || get_chunk_driver(chunk)->prefetch != nullptr;
}

void yz_smgr_prefetch(const YzStorageRef *storage, const YzChunkRange *ranges, int range_count)
{
    Assert(has_single_driver(ranges, range_count));
    if (range_count == 0 || !yz_smgr_can_prefetch(ranges[0].chunk) ||
        has_unsynced_chunk(ranges, range_count))
        return;
    if (is_remote_chunk(ranges[0].chunk))
        yz_remote_prefetch(storage, ranges, range_count);
    else
        get_chunk_driver(ranges[0].chunk)->prefetch(storage->relation, ranges, range_count);
}

static void copy_chunk(const YzStorageRef *source, const YzChunk *chunk, const YzStorageRef *target,
                       const char *driver_name)
{
    int64 size = yz_chunk_get_size(chunk);
    char *data = MemoryContextAllocHuge(CurrentMemoryContext, size);
    YzChunk copy = *chunk;

    /* An earlier prefetch skipped the parts that were cached, which may have been evicted since. */
    if (size > COPY_SLICE_BYTES)
        yz_smgr_prefetch(source, &(YzChunkRange){chunk, 0, size}, 1);

    /* Each slice is decrypted while later ones arrive, and while it is in the CPU cache. */
    for (int64 offset = 0; offset < size; offset += COPY_SLICE_BYTES)
        yz_smgr_read(
            source,
            &(YzChunkRange){chunk, offset, Min(COPY_SLICE_BYTES, size - offset), data + offset}, 1);
    copy.storage = target->id;
    store_chunk(target, &copy, driver_name, data);
    pfree(data);
}

static void release_chunk(const YzChunk *chunk, Oid relid, Oid relfilenode)
{
    yz_chunk_delete(chunk);
    if (yz_chunk_get_size(chunk) > 0 && get_chunk_driver(chunk)->release)
        get_chunk_driver(chunk)->release(relid, relfilenode, chunk);
}

void yz_smgr_move(const YzStorageRef *storage, const YzChunk *chunk, const char *driver_name)
{
    Assert(chunk->storage == storage->id);
    yz_record_storage_change(chunk->storage, YZ_CHANGE_COMPACTION);
    release_chunk(chunk, RelationGetRelid(storage->relation),
                  storage->relation->rd_locator.relNumber);
    copy_chunk(storage, chunk, storage, driver_name);
}

void yz_smgr_share(const YzStorageRef *source, const YzChunk *chunk, const YzStorageRef *target)
{
    Assert(chunk->storage == source->id && source->id != target->id);
    if (is_remote_chunk(chunk)) {
        YzChunk shared = *chunk;

        shared.storage = target->id;
        shared.reused = true;
        yz_chunk_insert(&shared);
    } else {
        copy_chunk(source, chunk, target, NameStr(chunk->driver));
    }
}

/*
 * Returns an empty chunk at `offset`. It preserves the EOF and modcount of a segment file whose
 * last chunk has been released.
 */
static YzChunk make_eof_marker(const YzChunk *chunk, int64 offset)
{
    return (YzChunk){.storage = chunk->storage,
                     .segment = chunk->segment,
                     .offset_start = offset,
                     .offset_finish = offset,
                     .modcount = chunk->modcount,
                     .lsn = chunk->lsn};
}

void yz_smgr_release(const YzStorageRef *storage, const YzChunk *chunk)
{
    YzChunk old_marker = make_eof_marker(chunk, chunk->offset_start);
    YzChunk new_marker = make_eof_marker(chunk, chunk->offset_finish);
    YzChunk last_chunk;

    Assert(chunk->storage == storage->id);
    yz_chunk_find_last(chunk->storage, chunk->segment, &last_chunk);
    release_chunk(chunk, RelationGetRelid(storage->relation),
                  storage->relation->rd_locator.relNumber);
    yz_chunk_delete(&old_marker);
    if (last_chunk.offset_start == chunk->offset_start)
        yz_chunk_insert(&new_marker);
}

void yz_smgr_drop_storage(int64 storage_id, Oid relid, Oid relfilenode)
{
    List *chunks = yz_chunk_list(storage_id);
    ListCell *cell;

    foreach (cell, chunks)
        release_chunk(lfirst(cell), relid, relfilenode);
    list_free_deep(chunks);
}
