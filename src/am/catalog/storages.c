#include "am/catalog/storages.h"

#include "access/xact.h"
#include "miscadmin.h"
#include YZ_RELFILENUMBERMAP_H

#include "catalog/index_check.h"
#include "catalog/xact_status.h"

static constexpr int32 NOT_TEMPORARY = -1;

/* A tuple of yezzey.storage, as stored. */
typedef struct StorageTuple {
    int64 storage;
    YzStorageFile file;
} StorageTuple;

static_assert(offsetof(StorageTuple, file) == 8 && sizeof(YzStorageFile) == 12);

static YzCatalog catalog = {"storage", {"storage_by_file"}, .column_count = 4};

YzStorageFile yz_make_storage_file(Relation rel, const RelFileLocator *locator)
{
    return (YzStorageFile){
        .relfilenode = locator->relNumber,
        .tablespace = locator->spcOid == MyDatabaseTableSpace ? InvalidOid : locator->spcOid,
        .temp_backend = RelationUsesLocalBuffers(rel) ? rel->rd_backend : NOT_TEMPORARY,
    };
}

static void begin_file_scan(YzCatalogScan *scan, YzStorageFile file, Snapshot snapshot)
{
    YzCatalogScanKey key = YZ_KEY_EQ(1, ObjectIdGetDatum(file.relfilenode));

    yz_catalog_scan_begin(scan, &catalog, 0, snapshot, &key, 1);
}

static const StorageTuple *fetch_next_of_file(YzCatalogScan *scan, YzStorageFile file)
{
    while (yz_catalog_scan_next(scan)) {
        const StorageTuple *stored = (const StorageTuple *)GETSTRUCT(scan->tuple);

        if (stored->file.tablespace == file.tablespace &&
            stored->file.temp_backend == file.temp_backend)
            return stored;
    }
    return nullptr;
}

bool yz_storages_record(int64 storage, YzStorageFile file)
{
    Snapshot snapshot = yz_get_latest_snapshot();
    YzXactStatus inserter_status = YZ_XACT_NONE;
    YzCatalogScan scan;
    const StorageTuple *stored;

    begin_file_scan(&scan, file, snapshot);
    while (inserter_status != YZ_XACT_COMMITTED &&
           (stored = fetch_next_of_file(&scan, file)) != nullptr) {
        if (stored->storage == storage)
            inserter_status = yz_get_tuple_xacts(&scan, YZ_NO_ORIGINAL_XID).inserter.status;
    }
    yz_catalog_scan_end(&scan);
    UnregisterSnapshot(snapshot);

    /* Concurrent first writers each add a row, since any of them may abort. */
    if (inserter_status == YZ_XACT_NONE) {
        Datum values[] = {Int64GetDatum(storage), ObjectIdGetDatum(file.relfilenode),
                          ObjectIdGetDatum(file.tablespace), Int32GetDatum(file.temp_backend)};

        yz_catalog_insert(&catalog, values, nullptr);
    }
    return inserter_status == YZ_XACT_COMMITTED;
}

int64 *yz_storages_remove(YzStorageFile file, int64 retained_storage, int *storage_count)
{
    CommandCounterIncrement();

    Snapshot snapshot = yz_get_latest_snapshot();
    int64 *storages = palloc(sizeof(int64));
    YzCatalogScan scan;
    const StorageTuple *stored;

    *storage_count = 0;
    begin_file_scan(&scan, file, snapshot);
    while ((stored = fetch_next_of_file(&scan, file)) != nullptr) {
        if (stored->storage == retained_storage)
            continue;
        storages = repalloc(storages, (*storage_count + 1) * sizeof(int64));
        storages[(*storage_count)++] = stored->storage;
        yz_catalog_delete(&catalog, &scan.tuple->t_self);
    }
    yz_catalog_scan_end(&scan);
    UnregisterSnapshot(snapshot);
    return storages;
}

List *yz_storages_list_tables(void)
{
    yz_check_row_indexes(ERROR);

    Snapshot snapshot = yz_get_latest_snapshot();
    YzCatalogScan scan;
    List *tables = NIL;

    yz_catalog_scan_begin(&scan, &catalog, 0, snapshot, nullptr, 0);
    while (yz_catalog_scan_next(&scan)) {
        YzStorageFile file = ((const StorageTuple *)GETSTRUCT(scan.tuple))->file;
        Oid relid = file.temp_backend == NOT_TEMPORARY
                        ? RelidByRelfilenumber(file.tablespace, file.relfilenode)
                        : InvalidOid;

        if (OidIsValid(relid))
            tables = lappend_oid(tables, relid);
    }
    yz_catalog_scan_end(&scan);
    UnregisterSnapshot(snapshot);
    list_sort(tables, list_oid_cmp);
    list_deduplicate_oid(tables);
    return tables;
}

bool yz_storages_exist(void)
{
    return yz_catalog_exists(&catalog);
}
