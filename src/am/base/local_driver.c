/*
 * Stores each chunk as a contiguous run of pages after the metapage. A chunk's position is the
 * file's generation in the high 32 bits and its first page in the low 32 bits. Every page starts
 * with the chunk's random key_id as a tag, by which a reader detects that the page has been reused.
 *
 * Page allocation uses no free space map. The chunk catalog, indexed by position, lists every chunk
 * that some snapshot may read, and all other pages are free. The storage manager serializes
 * allocations. Each takes the first of:
 * 1. a gap among the first CHUNKS_PER_SEARCH chunks of the file;
 * 2. a gap among as many chunks from a random position;
 * 3. the pages after the last chunk.
 *
 * Backends differ on when a deleted chunk's catalog row is dead, so this backend may still see a
 * chunk whose pages another has reused for a larger one. Only a live chunk proves that all chunks
 * which start before it also end before it, so a search trusts gaps only after passing one.
 */
#include "am/base/local_driver.h"

#include "access/xlog.h"
#include "access/xloginsert.h"
#include "catalog/storage.h"
#include "common/pg_prng.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"

#include "am/base/local_file.h"
#include "am/base/metapage.h"
#include "base/compat.h"
#include "base/random.h"
#include "catalog/index_check.h"
#include "catalog/snapshot_age.h"
#include "catalog/virtual_index.h"
#include "catalog/xact_status.h"

static constexpr size_t PAYLOAD_OFFSET = MAXALIGN(SizeOfPageHeaderData) + sizeof(int64);
static constexpr int64 PAYLOAD_SIZE = (int64)(BLCKSZ - PAYLOAD_OFFSET);
static constexpr int64 NO_GAP = -1;
static constexpr int CHUNKS_PER_SEARCH = 64;

/* The file is truncated only if at least 1 / TRIM_FRACTION of it can be removed. */
static constexpr BlockNumber TRIM_FRACTION = 8;

static BlockNumber get_first_page(const YzChunk *chunk)
{
    return (BlockNumber)chunk->position;
}

static BlockNumber get_chunk_page_count(const YzChunk *chunk)
{
    return (yz_chunk_get_size(chunk) + PAYLOAD_SIZE - 1) / PAYLOAD_SIZE;
}

static int64 *get_page_tag(Page page)
{
    return (int64 *)PageGetContents(page);
}

/* Returns the position of the page after the metapage. */
static int64 get_first_position(Relation rel)
{
    return (int64)yz_storage_get_file_generation(rel) << 32 | 1;
}

static bool scan_next_local_chunk(YzChunkScan *scan)
{
    while (yz_chunk_scan_next(scan)) {
        if (yz_chunk_has_driver(&scan->chunk, YZ_LOCAL_DRIVER))
            return true;
    }
    return false;
}

/* Returns true if the current chunk of `scan` has no committed deleter. */
static bool is_live_chunk(const YzChunkScan *scan)
{
    return yz_get_tuple_xacts(&scan->catalog_scan, YZ_NO_ORIGINAL_XID).deleter.status !=
           YZ_XACT_COMMITTED;
}

/* Returns the position after the last page that any chunk of `rel` occupies. */
static int64 find_end_position(Relation rel)
{
    int64 end = get_first_position(rel);
    YzChunkScan scan;

    yz_chunk_scan_begin_by_position(&scan, yz_storage_get_id(rel), end);
    scan.catalog_scan.direction = BackwardScanDirection;
    for (bool is_reliable = false; !is_reliable && scan_next_local_chunk(&scan);) {
        end = Max(end, scan.chunk.position + get_chunk_page_count(&scan.chunk));
        is_reliable = is_live_chunk(&scan);
    }
    yz_chunk_scan_end(&scan);
    return end;
}

/*
 * Returns the position of `page_count` free pages between the first CHUNKS_PER_SEARCH chunks from
 * `start_position` on, or NO_GAP.
 */
static int64 find_gap(Relation rel, int64 start_position, BlockNumber page_count)
{
    bool is_reliable = start_position == get_first_position(rel);
    int64 free_start = start_position;
    int64 gap = NO_GAP;
    YzChunkScan scan;

    yz_chunk_scan_begin_by_position(&scan, yz_storage_get_id(rel), start_position);
    for (int i = 0; gap == NO_GAP && i < CHUNKS_PER_SEARCH && scan_next_local_chunk(&scan); i++) {
        if (is_reliable && scan.chunk.position - free_start >= page_count)
            gap = free_start;
        free_start = Max(free_start, scan.chunk.position + get_chunk_page_count(&scan.chunk));
        is_reliable = is_reliable || is_live_chunk(&scan);
    }
    yz_chunk_scan_end(&scan);
    return gap;
}

/*
 * Searching the whole file for each chunk would be quadratic; random starts eventually reach every
 * gap.
 */
static int64 find_free_pages(Relation rel, BlockNumber page_count)
{
    int64 first = get_first_position(rel);
    int64 end = find_end_position(rel);
    int64 gap = find_gap(rel, first, page_count);

    if (gap == NO_GAP)
        gap = find_gap(rel, (int64)pg_prng_uint64_range(&pg_global_prng_state, first, end),
                       page_count);
    return gap == NO_GAP ? end : gap;
}

static BlockNumber get_used_page_count(Relation rel)
{
    return (BlockNumber)find_end_position(rel);
}

void yz_local_trim_file(Relation rel)
{
    BlockNumber page_count = yz_local_get_page_count(rel);

    /* The lock cancels queries on standbys, so it is taken only for a large tail. */
    if (page_count <= 1 || get_used_page_count(rel) >= page_count - page_count / TRIM_FRACTION ||
        !yz_check_catalog_indexes("chunk", DEBUG1) ||
        !ConditionalLockRelation(rel, AccessExclusiveLock))
        return;
    if (get_used_page_count(rel) < yz_local_get_page_count(rel))
        RelationTruncate(rel, get_used_page_count(rel));
    UnlockRelation(rel, AccessExclusiveLock);
}

static void allocate_chunk(Relation rel, YzChunk *chunk)
{
    chunk->position = find_free_pages(rel, get_chunk_page_count(chunk));
    chunk->key_id = yz_generate_random_id();
    chunk->stored_bytes = (int64)get_chunk_page_count(chunk) * BLCKSZ;
    if ((int64)get_first_page(chunk) + get_chunk_page_count(chunk) >= MaxBlockNumber)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("cannot extend the file of table \"%s\" beyond %u pages",
                       RelationGetRelationName(rel), MaxBlockNumber),
                errhint("Offload or partition the table."));
}

/* Rings last for the life of the backend; a ring per chunk would evict other shared buffers. */
static BufferAccessStrategy get_buffer_ring(BufferAccessStrategyType type)
{
    Assert(type == BAS_BULKREAD || type == BAS_BULKWRITE);

    static BufferAccessStrategy rings[BAS_VACUUM];

    if (rings[type] == nullptr) {
        MemoryContext old_context = MemoryContextSwitchTo(TopMemoryContext);

        rings[type] = GetAccessStrategy(type);
        MemoryContextSwitchTo(old_context);
    }
    return rings[type];
}

static void write_chunk(Relation rel, const YzChunk *chunk, const char *data)
{
    Assert(get_first_page(chunk) > 0);

    BufferAccessStrategy ring = get_buffer_ring(BAS_BULKWRITE);
    BlockNumber page_number = get_first_page(chunk);

    yz_local_extend_file(rel, page_number + get_chunk_page_count(chunk));
    for (int64 copied_bytes = 0; copied_bytes < yz_chunk_get_size(chunk);
         copied_bytes += PAYLOAD_SIZE) {
        CHECK_FOR_INTERRUPTS();

        int64 length = Min(PAYLOAD_SIZE, yz_chunk_get_size(chunk) - copied_bytes);
        Buffer buffer =
            ReadBufferExtended(rel, MAIN_FORKNUM, page_number++, RBM_ZERO_AND_LOCK, ring);
        Page page = BufferGetPage(buffer);

        START_CRIT_SECTION();
        PageInit(page, BLCKSZ, 0);
        *get_page_tag(page) = chunk->key_id;
        memcpy(page + PAYLOAD_OFFSET, data + copied_bytes, length);
        ((PageHeader)page)->pd_lower = PAYLOAD_OFFSET + length;
        MarkBufferDirty(buffer);
        if (RelationNeedsWAL(rel))
            log_newpage_buffer(buffer, true);
        END_CRIT_SECTION();
        UnlockReleaseBuffer(buffer);
    }
}

[[noreturn]] static void report_tag_mismatch(Relation rel, const YzChunk *chunk,
                                             BlockNumber page_number)
{
    yz_check_snapshot_age(chunk->storage, nullptr);
    if (RecoveryInProgress())
        ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                errmsg("canceling statement due to conflict with recovery"),
                errdetail("The primary has reused page %u of table \"%s\".", page_number,
                          RelationGetRelationName(rel)),
                errhint("Set hot_standby_feedback to on."));
    ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
            errmsg("page %u of table \"%s\" does not have the tag of its chunk", page_number,
                   RelationGetRelationName(rel)),
            errdetail("The chunk is at offset %lld of segment file %d.",
                      (long long)chunk->offset_start, chunk->segment));
}

static void read_range(Relation rel, const YzChunkRange *range, BufferAccessStrategy ring)
{
    Assert(range->offset >= 0 && range->length >= 0);
    for (int64 copied_bytes = 0; copied_bytes < range->length;) {
        CHECK_FOR_INTERRUPTS();

        int64 offset = range->offset + copied_bytes;
        int64 length = Min(PAYLOAD_SIZE - offset % PAYLOAD_SIZE, range->length - copied_bytes);
        BlockNumber page_number = get_first_page(range->chunk) + offset / PAYLOAD_SIZE;
        Buffer buffer = ReadBufferExtended(rel, MAIN_FORKNUM, page_number, RBM_NORMAL, ring);
        Page page = BufferGetPage(buffer);

        LockBuffer(buffer, BUFFER_LOCK_SHARE);
        if (*get_page_tag(page) != range->chunk->key_id)
            report_tag_mismatch(rel, range->chunk, page_number);
        memcpy(range->buffer + copied_bytes, page + PAYLOAD_OFFSET + offset % PAYLOAD_SIZE, length);
        UnlockReleaseBuffer(buffer);
        copied_bytes += length;
    }
}

bool yz_local_is_chunk_intact(Relation rel, const YzChunk *chunk)
{
    BlockNumber end = get_first_page(chunk) + get_chunk_page_count(chunk);
    bool is_intact = end <= yz_local_get_page_count(rel);

    for (BlockNumber page_number = get_first_page(chunk); is_intact && page_number < end;
         page_number++) {
        CHECK_FOR_INTERRUPTS();

        Buffer buffer = ReadBufferExtended(rel, MAIN_FORKNUM, page_number, RBM_NORMAL,
                                           get_buffer_ring(BAS_BULKREAD));

        LockBuffer(buffer, BUFFER_LOCK_SHARE);
        is_intact = *get_page_tag(BufferGetPage(buffer)) == chunk->key_id;
        UnlockReleaseBuffer(buffer);
    }
    return is_intact;
}

static void read_ranges(Relation rel, const YzChunkRange *ranges, int range_count)
{
    Assert(range_count > 0);

    /* Only the first NBuffers pages of a file are read without a ring, and so stay cached. */
    bool is_beyond_shared_buffers = get_first_page(ranges[0].chunk) > (BlockNumber)NBuffers;
    BufferAccessStrategy ring = is_beyond_shared_buffers ? get_buffer_ring(BAS_BULKREAD) : nullptr;

    for (int i = 0; i < range_count; i++)
        read_range(rel, &ranges[i], ring);
}

const YzSmgrDriver yz_local_driver = {
    .api_version = YZ_SMGR_API_VERSION,
    .name = YZ_LOCAL_DRIVER,
    .places_in_turn = true,
    .place = allocate_chunk,
    .write = write_chunk,
    .read = read_ranges,
};
