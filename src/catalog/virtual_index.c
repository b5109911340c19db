#include "catalog/virtual_index.h"

#include "utils/builtins.h"
#include "utils/pg_lsn.h"

enum {
    BY_OFFSET,
    BY_POSITION
};

enum {
    COLUMN_STORAGE = 1,
    COLUMN_SEGMENT,
    COLUMN_OFFSET_START,
    COLUMN_OFFSET_FINISH,
    COLUMN_MODCOUNT,
    COLUMN_ROWS,
    COLUMN_LSN,
    COLUMN_REUSED,
    COLUMN_DRIVER,
    COLUMN_POSITION,
    COLUMN_KEY_ID,
    COLUMN_STORED_BYTES,
    COLUMN_PATH,
    COLUMN_COUNT = COLUMN_PATH
};

static_assert(sizeof(YzChunk) == 312, "part of the driver API");

static YzCatalog catalog = {.name = "chunk",
                            .index_names = {"chunk_by_offset", "chunk_by_position"},
                            .column_count = COLUMN_COUNT};

/* The initializer of the keys of BY_OFFSET that identify one chunk. */
#define CHUNK_KEYS(storage, segment, start, finish)                                                \
    {YZ_KEY_EQ(1, Int64GetDatum(storage)), YZ_KEY_EQ(2, Int32GetDatum(segment)),                   \
     YZ_KEY_EQ(3, Int64GetDatum(start)), YZ_KEY_EQ(4, Int64GetDatum(finish))}

void yz_chunk_scan_begin(YzChunkScan *scan, int64 storage, Snapshot snapshot)
{
    YzCatalogScanKey key = YZ_KEY_EQ(1, Int64GetDatum(storage));

    if (storage == YZ_ALL_STORAGES)
        yz_catalog_scan_begin_heap(&scan->catalog_scan, &catalog, snapshot);
    else
        yz_catalog_scan_begin(&scan->catalog_scan, &catalog, BY_OFFSET, snapshot, &key, 1);
}

void yz_chunk_scan_begin_by_position(YzChunkScan *scan, int64 storage, int64 from_position)
{
    Assert(storage != YZ_ALL_STORAGES);

    YzCatalogScanKey keys[] = {YZ_KEY_EQ(1, Int64GetDatum(storage)),
                               YZ_KEY_GE(2, Int64GetDatum(from_position))};

    yz_catalog_scan_begin(&scan->catalog_scan, &catalog, BY_POSITION, nullptr, keys,
                          lengthof(keys));
}

bool yz_chunk_scan_next(YzChunkScan *scan)
{
    if (!yz_catalog_scan_next(&scan->catalog_scan))
        return false;

    const YzCatalogScan *row = &scan->catalog_scan;
    YzChunk *chunk = &scan->chunk;

    *chunk = (YzChunk){
        .storage = DatumGetInt64(yz_catalog_scan_get_column(row, COLUMN_STORAGE)),
        .segment = DatumGetInt32(yz_catalog_scan_get_column(row, COLUMN_SEGMENT)),
        .offset_start = DatumGetInt64(yz_catalog_scan_get_column(row, COLUMN_OFFSET_START)),
        .offset_finish = DatumGetInt64(yz_catalog_scan_get_column(row, COLUMN_OFFSET_FINISH)),
        .modcount = DatumGetInt64(yz_catalog_scan_get_column(row, COLUMN_MODCOUNT)),
        .rows = DatumGetInt64(yz_catalog_scan_get_column(row, COLUMN_ROWS)),
        .lsn = DatumGetLSN(yz_catalog_scan_get_column(row, COLUMN_LSN)),
        .reused = DatumGetBool(yz_catalog_scan_get_column(row, COLUMN_REUSED)),
        .position = DatumGetInt64(yz_catalog_scan_get_column(row, COLUMN_POSITION)),
        .key_id = DatumGetInt64(yz_catalog_scan_get_column(row, COLUMN_KEY_ID)),
        .stored_bytes = DatumGetInt64(yz_catalog_scan_get_column(row, COLUMN_STORED_BYTES)),
    };
    text_to_cstring_buffer(DatumGetTextPP(yz_catalog_scan_get_column(row, COLUMN_DRIVER)),
                           NameStr(chunk->driver), NAMEDATALEN);
    text_to_cstring_buffer(DatumGetTextPP(yz_catalog_scan_get_column(row, COLUMN_PATH)),
                           chunk->path, sizeof(chunk->path));
    return true;
}

void yz_chunk_scan_end(YzChunkScan *scan)
{
    yz_catalog_scan_end(&scan->catalog_scan);
}

List *yz_chunk_list(int64 storage)
{
    Snapshot snapshot = yz_get_latest_snapshot();
    YzChunkScan scan;
    List *chunks = NIL;

    yz_chunk_scan_begin(&scan, storage, snapshot);
    while (yz_chunk_scan_next(&scan))
        chunks = lappend(chunks, memcpy(palloc(sizeof(YzChunk)), &scan.chunk, sizeof(YzChunk)));
    yz_chunk_scan_end(&scan);
    UnregisterSnapshot(snapshot);
    return chunks;
}

static bool find_last_chunk(const YzCatalogScanKey *keys, int key_count, YzChunk *chunk)
{
    Snapshot snapshot = yz_get_latest_snapshot();
    YzChunkScan scan;

    yz_catalog_scan_begin(&scan.catalog_scan, &catalog, BY_OFFSET, snapshot, keys, key_count);
    scan.catalog_scan.direction = BackwardScanDirection;

    bool is_found = yz_chunk_scan_next(&scan);

    if (is_found)
        *chunk = scan.chunk;
    yz_chunk_scan_end(&scan);
    UnregisterSnapshot(snapshot);
    return is_found;
}

bool yz_chunk_find(int64 storage, int32 segment, int64 start, int64 finish, YzChunk *chunk)
{
    YzCatalogScanKey keys[] = CHUNK_KEYS(storage, segment, start, finish);

    return find_last_chunk(keys, lengthof(keys), chunk);
}

bool yz_chunk_find_last(int64 storage, int32 segment, YzChunk *chunk)
{
    YzCatalogScanKey keys[] = {YZ_KEY_EQ(1, Int64GetDatum(storage)),
                               YZ_KEY_EQ(2, Int32GetDatum(segment))};

    return find_last_chunk(keys, lengthof(keys), chunk);
}

void yz_chunk_insert(const YzChunk *chunk)
{
    Assert(chunk->storage != YZ_ALL_STORAGES);

    Datum values[] = {Int64GetDatum(chunk->storage),
                      Int32GetDatum(chunk->segment),
                      Int64GetDatum(chunk->offset_start),
                      Int64GetDatum(chunk->offset_finish),
                      Int64GetDatum(chunk->modcount),
                      Int64GetDatum(chunk->rows),
                      LSNGetDatum(chunk->lsn),
                      BoolGetDatum(chunk->reused),
                      CStringGetTextDatum(NameStr(chunk->driver)),
                      Int64GetDatum(chunk->position),
                      Int64GetDatum(chunk->key_id),
                      Int64GetDatum(chunk->stored_bytes),
                      CStringGetTextDatum(chunk->path)};

    static_assert(lengthof(values) == COLUMN_COUNT);
    yz_catalog_insert(&catalog, values, nullptr);
}

void yz_chunk_delete(const YzChunk *chunk)
{
    YzCatalogScanKey keys[] =
        CHUNK_KEYS(chunk->storage, chunk->segment, chunk->offset_start, chunk->offset_finish);

    yz_catalog_delete_matching(&catalog, BY_OFFSET, keys, lengthof(keys));
}
