/*
 * Verification first compares the catalogs' indexes with their heaps. Then, under one snapshot, it
 * matches each table's stripes to its chunks. A local chunk is checked at once. Remote chunks are
 * read in batches; only if a batch fails are its objects checked one at a time.
 */
#include "maintenance/verify.h"

#include "access/table.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/hsearch.h"

#include "am/base/local_driver.h"
#include "am/base/row_number.h"
#include "am/mvcc/table_snapshot.h"
#include "base/temp_context.h"
#include "catalog/index_check.h"
#include "catalog/virtual_index.h"
#include "proxy_client/client.h"
#include "smgr/remote/verify.h"

static constexpr int MAX_BATCH_OBJECTS = 64;
static constexpr int64 MAX_BATCH_BYTES = 64 << 20;

/* Objects that are read together. One above MAX_BATCH_BYTES is alone, and is read in parts. */
typedef struct ObjectBatch {
    YzCorruptionCallback report;
    void *argument;
    int object_count;
    int64 bytes;
    YzChunk chunks[MAX_BATCH_OBJECTS];
    YzCorruption corruptions[MAX_BATCH_OBJECTS]; /* to report for each of `chunks` if it fails */
} ObjectBatch;

/* Where a stripe, and so its chunk, begins. A hash key, so it has no padding. */
typedef struct ChunkLocation {
    int64 segment;
    int64 offset;
} ChunkLocation;

typedef struct StripeRows {
    ChunkLocation location;
    int64 first_row;
    int64 last_row;
    int64 row_count;
    bool has_chunk;
} StripeRows;

/* Returns a hash table with the StripeRows of each visible stripe that has any bytes. */
static HTAB *map_stripes_by_location(const YzTableSnapshot *table_snapshot)
{
    HASHCTL control = {.keysize = sizeof(ChunkLocation),
                       .entrysize = sizeof(StripeRows),
                       .hcxt = CurrentMemoryContext};
    HTAB *stripes_by_location = hash_create("yezzey stripes by location", 64, &control,
                                            HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
    YzStripeScan scan;

    yz_stripe_scan_begin(&scan, table_snapshot->storage);
    while (yz_table_snapshot_next_stripe(table_snapshot, &scan)) {
        const YzStripe *stripe = &scan.tuple.stripe;
        StripeRows stripe_rows = {{stripe->segment, stripe->segment_offset},
                                  stripe->first_row,
                                  stripe->last_row,
                                  stripe->row_count};

        if (stripe->bytes > 0)
            *(StripeRows *)hash_search(stripes_by_location, &stripe_rows.location, HASH_ENTER,
                                       nullptr) = stripe_rows;
    }
    yz_stripe_scan_end(&scan);
    return stripes_by_location;
}

static void verify_batch(ObjectBatch *batch)
{
    bool are_all_valid =
        batch->object_count > 1 && yz_remote_are_chunks_valid(batch->chunks, batch->object_count);

    for (int i = 0; !are_all_valid && i < batch->object_count; i++) {
        MemoryContext caller = yz_push_temp_context();
        YzCorruption *corruption = &batch->corruptions[i];

        corruption->problem = yz_remote_verify_chunk(&batch->chunks[i]);
        if (corruption->problem)
            batch->report(batch->argument, corruption);
        yz_pop_temp_context(caller);
    }
    batch->object_count = 0;
    batch->bytes = 0;
}

/* `stripe_rows` is nullptr if no stripe is visible for the problem. */
static YzCorruption make_corruption(Oid relid, int64 row_count, const StripeRows *stripe_rows)
{
    YzCorruption corruption = {.relid = relid, .row_count = row_count};

    if (stripe_rows) {
        corruption.first_row = yz_row_to_tid(stripe_rows->first_row);
        corruption.last_row = yz_row_to_tid(stripe_rows->last_row);
    }
    return corruption;
}

static void report_lost_rows(ObjectBatch *batch, Oid relid, const StripeRows *stripe_rows,
                             const char *problem)
{
    YzCorruption corruption = make_corruption(relid, stripe_rows->row_count, stripe_rows);

    corruption.problem = problem;
    batch->report(batch->argument, &corruption);
}

static void add_to_batch(ObjectBatch *batch, Oid relid, const YzChunk *chunk,
                         const StripeRows *stripe_rows)
{
    if (batch->object_count == MAX_BATCH_OBJECTS ||
        batch->bytes + yz_chunk_get_size(chunk) > MAX_BATCH_BYTES)
        verify_batch(batch);

    int i = batch->object_count++;

    Assert(i < MAX_BATCH_OBJECTS);

    batch->bytes += yz_chunk_get_size(chunk);
    batch->chunks[i] = *chunk;
    batch->corruptions[i] = make_corruption(relid, chunk->rows, stripe_rows);
    batch->corruptions[i].path = batch->chunks[i].path;
}

/* Checks a local `chunk` now, or adds a remote one to `batch`. */
static void verify_chunk(ObjectBatch *batch, Relation rel, const YzChunk *chunk,
                         HTAB *stripes_by_location)
{
    StripeRows *stripe_rows =
        hash_search(stripes_by_location, &(ChunkLocation){chunk->segment, chunk->offset_start},
                    HASH_FIND, nullptr);

    if (stripe_rows)
        stripe_rows->has_chunk = true;
    if (yz_chunk_has_driver(chunk, YZ_REMOTE_DRIVER))
        add_to_batch(batch, RelationGetRelid(rel), chunk, stripe_rows);

    /*
     * Without hot_standby_feedback, the primary can reuse pages that a standby's snapshot
     * references.
     */
    if (stripe_rows && yz_chunk_has_driver(chunk, YZ_LOCAL_DRIVER) && !RecoveryInProgress() &&
        !yz_local_is_chunk_intact(rel, chunk))
        report_lost_rows(batch, RelationGetRelid(rel), stripe_rows,
                         "the local pages of a stripe were overwritten. Restore it from a backup.");
}

/* A scan pins catalog pages, which would stall vacuum and replay while objects are read. */
static List *list_chunks(const YzTableSnapshot *table_snapshot)
{
    List *chunks = NIL;
    YzChunkScan scan;

    yz_chunk_scan_begin(&scan, table_snapshot->storage, table_snapshot->snapshot);
    while (yz_chunk_scan_next(&scan)) {
        if (yz_chunk_get_size(&scan.chunk) > 0)
            chunks = lappend(chunks, memcpy(palloc(sizeof(YzChunk)), &scan.chunk, sizeof(YzChunk)));
    }
    yz_chunk_scan_end(&scan);
    return chunks;
}

static void report_stripes_without_chunk(ObjectBatch *batch, Oid relid, HTAB *stripes_by_location)
{
    HASH_SEQ_STATUS scan;

    hash_seq_init(&scan, stripes_by_location);
    for (const StripeRows *stripe_rows = hash_seq_search(&scan); stripe_rows;
         stripe_rows = hash_seq_search(&scan)) {
        if (!stripe_rows->has_chunk)
            report_lost_rows(batch, relid, stripe_rows,
                             "the virtual index lacks a stripe. Restore it from a backup.");
    }
}

static void verify_table(ObjectBatch *batch, Oid relid, Snapshot snapshot,
                         bool are_indexes_complete)
{
    Relation rel = table_open(relid, NoLock);
    YzTableSnapshot table_snapshot = yz_make_table_snapshot(rel, snapshot);

    if (table_snapshot.storage != YZ_NO_STORAGE) {
        MemoryContext caller = yz_push_temp_context();
        HTAB *stripes_by_location = map_stripes_by_location(&table_snapshot);
        List *chunks = list_chunks(&table_snapshot);
        ListCell *cell;

        foreach (cell, chunks) {
            CHECK_FOR_INTERRUPTS();
            verify_chunk(batch, rel, lfirst(cell), stripes_by_location);
        }
        if (are_indexes_complete)
            report_stripes_without_chunk(batch, relid, stripes_by_location);
        yz_pop_temp_context(caller);
    }
    table_close(rel, NoLock);
}

/* Returns whether all indexes are complete. */
static bool verify_catalog_indexes(ObjectBatch *batch, Oid relid)
{
    List *indexes = yz_find_incomplete_indexes();
    ListCell *cell;

    foreach (cell, indexes) {
        const YzIncompleteIndex *index = lfirst(cell);
        YzCorruption corruption = make_corruption(relid, index->missing_row_count, nullptr);

        corruption.problem = psprintf("catalog index %s lacks rows. " YZ_REINDEX_HINT, index->name);
        batch->report(batch->argument, &corruption);
    }
    return indexes == NIL;
}

static void verify_tables(ObjectBatch *batch, Oid root_relid, List *relids)
{
    bool are_indexes_complete = verify_catalog_indexes(batch, root_relid);
    Snapshot snapshot = yz_get_latest_snapshot();
    ListCell *cell;

    foreach (cell, relids)
        verify_table(batch, lfirst_oid(cell), snapshot, are_indexes_complete);
    verify_batch(batch);
    UnregisterSnapshot(snapshot);
}

void yz_verify_tables(Oid root_relid, List *relids, YzCorruptionCallback report, void *argument)
{
    ObjectBatch *batch = palloc0(sizeof(ObjectBatch));

    batch->report = report;
    batch->argument = argument;
    verify_tables(batch, root_relid, relids);
    pfree(batch);
}
