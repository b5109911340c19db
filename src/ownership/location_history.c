/*
 * Each location has an advisory lock, which is held until the transaction ends.
 *
 * 1. A writer takes the lock of its location in WRITE_LOCK_MODE, which writers share.
 * 2. If its location is not the last in the catalog, it appends it, and takes the locks of all
 *    other locations in CHANGE_LOCK_MODE. That conflicts with writers, but not with other changes.
 * 3. It lists the new location, and raises an error if a referenced object is missing.
 *
 * So no upload to an earlier location is in progress during step 3. A later statement that still
 * has the earlier settings finds that its location is not the last, and must pass steps 2 and 3
 * itself.
 */
#include "postgres.h"

#include "ownership/location_history.h"

#include "access/xlog.h"
#include "commands/dbcommands.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"

#include "base/advisory_lock.h"
#include "base/temp_context.h"
#include "catalog/location_catalog.h"
#include "catalog/virtual_index.h"
#include "proxy_client/client.h"

static constexpr LOCKMODE WRITE_LOCK_MODE = RowExclusiveLock;
static constexpr LOCKMODE CHANGE_LOCK_MODE = ShareLock;

/* No location has this name. Its lock serializes appends to the catalog. */
static constexpr char APPEND_LOCK_NAME[] = "";

static uint64 hash_text(const char *text, int64 seed)
{
    return hash_bytes_extended((const unsigned char *)text, (int)strlen(text), seed);
}

static LOCKTAG lock_location(const char *location, LOCKMODE lock_mode)
{
    uint64 hash = hash_text(location, 0);
    LOCKTAG tag;

    SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, (uint32)(hash >> 32), (uint32)hash, YZ_LOCK_LOCATION);
    LockAcquire(&tag, lock_mode, false, false);
    return tag;
}

/* Appends `location` to the catalog, and returns the other locations in it. */
static List *record_location(const char *location)
{
    LOCKTAG append_lock = lock_location(APPEND_LOCK_NAME, ExclusiveLock);
    List *other_locations = yz_location_catalog_append(location);

    LockRelease(&append_lock, ExclusiveLock, false);
    return other_locations;
}

/* ---- Checking that the new location has the referenced objects ---- */

/*
 * Applies `action` to the set `objects`, and returns whether it had the object. An element is a
 * hash of `key` and `size`, so an object of the wrong size does not match.
 */
static bool search_object_set(HTAB *objects, const char *key, int64 size, HASHACTION action)
{
    bool is_found;

    hash_search(objects, &(uint64){hash_text(key, size)}, action, &is_found);
    return is_found;
}

/*
 * Calls search_object_set for each object that `snapshot` sees a reference to. Returns the full key
 * of the first that was in `objects`, or nullptr.
 */
static char *search_referenced_objects(HTAB *objects, Snapshot snapshot, HASHACTION action)
{
    char *first_key = nullptr;
    YzChunkScan scan;

    yz_chunk_scan_begin(&scan, YZ_ALL_STORAGES, snapshot);
    while (yz_chunk_scan_next(&scan)) {
        CHECK_FOR_INTERRUPTS();
        if (yz_chunk_has_driver(&scan.chunk, YZ_REMOTE_DRIVER) &&
            search_object_set(objects, scan.chunk.path, scan.chunk.stored_bytes, action) &&
            !first_key)
            first_key = yz_proxy_get_full_key(scan.chunk.path);
    }
    yz_chunk_scan_end(&scan);
    return first_key;
}

static bool remove_listed_object(void *missing_objects, const YzListedObject *object)
{
    search_object_set(missing_objects, object->key, object->size, HASH_REMOVE);
    return hash_get_num_entries(missing_objects) > 0;
}

/* The snapshot prevents garbage collection from deleting objects that are released meanwhile. */
static void check_referenced_objects_exist(void)
{
    HASHCTL options = {
        .keysize = sizeof(uint64), .entrysize = sizeof(uint64), .hcxt = CurrentMemoryContext};
    HTAB *missing_objects = hash_create("yezzey missing objects", 1024, &options,
                                        HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
    Snapshot snapshot = yz_get_latest_snapshot();

    search_referenced_objects(missing_objects, snapshot, HASH_ENTER);

    long long referenced_count = hash_get_num_entries(missing_objects);

    if (referenced_count > 0)
        yz_proxy_list_objects("", remove_listed_object, missing_objects);
    if (hash_get_num_entries(missing_objects) > 0) {
        char *first_key = search_referenced_objects(missing_objects, snapshot, HASH_FIND);

        /* Does not name the location, because only superusers may read its settings. */
        ereport(
            ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("the new object store location is missing objects referenced by database \"%s\"",
                   get_database_name(MyDatabaseId)),
            errdetail("%lld of %lld are missing or have the wrong size, such as \"%s\".",
                      (long long)hash_get_num_entries(missing_objects), referenced_count,
                      first_key),
            errhint("Set yezzey.storage_url and yezzey.s3_endpoint back, or finish copying the "
                    "objects. yezzey.store_history lists the earlier locations, and "
                    "yezzey_verify() the missing objects of a table."));
    }
    UnregisterSnapshot(snapshot);
}

static void change_location(const char *location)
{
    ListCell *cell;

    foreach (cell, record_location(location))
        lock_location(lfirst(cell), CHANGE_LOCK_MODE);
    check_referenced_objects_exist();
}

void yz_location_history_prepare_write(void)
{
    Assert(!RecoveryInProgress());

    MemoryContext old_context = yz_push_temp_context();
    char *location = yz_proxy_get_location_id();

    lock_location(location, WRITE_LOCK_MODE);

    char *last_location = yz_location_catalog_find_last();

    if (!last_location || strcmp(last_location, location) != 0)
        change_location(location);
    yz_pop_temp_context(old_context);
}

void yz_location_history_check(void)
{
    char *last_location = yz_location_catalog_exists() ? yz_location_catalog_find_last() : nullptr;

    if (last_location && strcmp(last_location, yz_proxy_get_location_id()) != 0)
        yz_location_history_prepare_write();
}
