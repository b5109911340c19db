/*
 * The virtual index, yezzey.chunk: which driver stores each range of each segment file, and at
 * which location.
 */
#ifndef YZ_CATALOG_VIRTUAL_INDEX_H
#define YZ_CATALOG_VIRTUAL_INDEX_H

#include "catalog/catalog_access.h"
#include "catalog/chunk.h"

/* The names of the built-in drivers. */
#define YZ_LOCAL_DRIVER "local"
#define YZ_REMOTE_DRIVER "remote"

/* A storage id that selects every storage of this database. */
static constexpr int64 YZ_ALL_STORAGES = 0;

typedef struct YzChunkScan {
    YzChunk chunk; /* the current row */
    YzCatalogScan catalog_scan;
} YzChunkScan;

/*
 * Begins `scan` over the chunks of `storage`, in order of segment and offset. YZ_ALL_STORAGES reads
 * the heap instead of an index, in physical order. `snapshot` is as in yz_catalog_scan_begin.
 */
void yz_chunk_scan_begin(YzChunkScan *scan, int64 storage, Snapshot snapshot);

/*
 * Begins `scan` over the chunks of `storage` at `from_position` or later, in order of position.
 * Includes uncommitted and recently deleted chunks, whose pages are still in use.
 */
void yz_chunk_scan_begin_by_position(YzChunkScan *scan, int64 storage, int64 from_position);

/* Advances `scan` to its next chunk. Returns false at the end. */
[[nodiscard]] bool yz_chunk_scan_next(YzChunkScan *scan);

/* Releases the resources of `scan`. */
void yz_chunk_scan_end(YzChunkScan *scan);

/* Returns the chunks of `storage` that the latest snapshot sees, as a list of YzChunk. */
List *yz_chunk_list(int64 storage);

/*
 * Stores in `chunk` the chunk that covers exactly [`start`, `finish`) of segment file `segment` of
 * `storage`, as the latest snapshot sees it. Returns false if there is none.
 */
[[nodiscard]] bool yz_chunk_find(int64 storage, int32 segment, int64 start, int64 finish,
                                 YzChunk *chunk);

/*
 * Stores in `chunk` the last chunk of segment file `segment` of `storage`, as the latest snapshot
 * sees it. If there is none, returns false and leaves `chunk` unchanged.
 */
bool yz_chunk_find_last(int64 storage, int32 segment, YzChunk *chunk);

/* Inserts the row of `chunk`. */
void yz_chunk_insert(const YzChunk *chunk);

/*
 * Deletes the row with the storage, segment and offsets of `chunk`. The caller's locks must exclude
 * other writers of that row.
 */
void yz_chunk_delete(const YzChunk *chunk);

/*
 * Returns the size of `chunk` in bytes. An empty chunk has no driver; it only preserves the EOF and
 * modcount of its segment file.
 */
static inline int64 yz_chunk_get_size(const YzChunk *chunk)
{
    return chunk->offset_finish - chunk->offset_start;
}

/* Whether the driver `driver_name` stores `chunk`. */
static inline bool yz_chunk_has_driver(const YzChunk *chunk, const char *driver_name)
{
    return strcmp(NameStr(chunk->driver), driver_name) == 0;
}

#endif
