/*
 * A row fetch needs one decoded block per column. It looks for each in this order:
 * 1. the backend's LRU cache, which also holds stripe metadata, within yezzey.block_cache_size;
 * 2. the shared ring in shared_block_cache.c, within yezzey.lookup_cache_size;
 * 3. the stripe's chunk, in one read for all missing columns.
 *
 * Blocks that were read enter the backend's cache. They also enter the shared ring, unless the
 * transaction is reading the stripe sequentially. Stripe ids are random and their blocks are
 * immutable, so neither level needs invalidation.
 */
#include "am/stripe/block_cache.h"

#include "access/heapam.h"
#include "lib/ilist.h"
#include "utils/datum.h"
#include "utils/hsearch.h"

#include "am/base/datum.h"
#include "am/base/metapage.h"
#include "am/base/relation_kind.h"
#include "am/base/row_image.h"
#include "am/base/settings.h"
#include "am/stripe/shared_block_cache.h"
#include "am/stripe/stripe_metadata.h"
#include "base/bitmap.h"
#include "base/compat.h"
#include "base/temp_context.h"
#include "smgr/segment_file.h"

/* The block number in the key of a stripe's metadata. */
static constexpr int METADATA_BLOCK = -1;

/* The most recent metadata and block entries are never evicted for their size. */
static constexpr int RECENT_ENTRY_COUNT = 2;

static constexpr size_t RETAINED_METADATA_BYTES = (size_t)4 << 20; /* between transactions */

/* After this many misses in one stripe, its remaining blocks are prefetched. */
static constexpr int SEQUENTIAL_MISS_THRESHOLD = 2;
static constexpr int RANDOM_MISS_THRESHOLD = 6;

/* The cache misses of one transaction in one stripe. */
typedef struct MissHistory {
    uint64 transaction_number;
    int miss_count;
    int last_block;
    bool is_sequential;
    bool has_prefetched;
} MissHistory;

typedef struct CacheKey {
    int64 stripe;
    int64 block;
} CacheKey;

typedef struct CacheEntry {
    CacheKey key;
    dlist_node link;
    MemoryContext context;
    size_t size_bytes;

    /* For a metadata entry. */
    YzStripeMetadata *metadata;
    MissHistory misses;

    /* For a block entry: indexed by column number. */
    const YzVector **vectors;
} CacheEntry;

static MemoryContext cache_context;
static HTAB *entries;
static dlist_head lru_list = DLIST_STATIC_INIT(lru_list);
static size_t total_bytes;
static bool has_blocks;
static uint64 current_transaction_number = 1;

void yz_block_cache_init(void)
{
    yz_shared_blocks_init();
}

static void evict_entry(CacheEntry *entry)
{
    Assert(total_bytes >= entry->size_bytes);
    dlist_delete(&entry->link);
    total_bytes -= entry->size_bytes;
    if (entry->context)
        MemoryContextDelete(entry->context);
    hash_search(entries, &entry->key, HASH_REMOVE, nullptr);
}

/* Evicts least recently used entries. The caller holds no pointer into the cache. */
static void shrink_cache(size_t max_bytes, int min_entry_count)
{
    while (total_bytes > max_bytes && hash_get_num_entries(entries) > min_entry_count)
        evict_entry(dlist_tail_element(CacheEntry, link, &lru_list));
}

static void update_entry_size(CacheEntry *entry)
{
    size_t size = MemoryContextMemAllocated(entry->context, false);

    total_bytes += size - entry->size_bytes;
    entry->size_bytes = size;
}

/* Avoids a hash lookup when consecutive rows are in the same block. */
static CacheEntry *find_recent_entry(CacheKey key)
{
    dlist_iter iterator;
    int checked_count = 0;

    dlist_foreach (iterator, &lru_list) {
        CacheEntry *entry = dlist_container(CacheEntry, link, iterator.cur);

        if (entry->key.stripe == key.stripe && entry->key.block == key.block)
            return entry;
        if (++checked_count == RECENT_ENTRY_COUNT)
            break;
    }
    return nullptr;
}

static CacheEntry *find_entry(int64 stripe, int block, HASHACTION action)
{
    CacheKey key = {stripe, block};
    CacheEntry *entry = find_recent_entry(key);
    bool found = entry != nullptr;

    if (entries == nullptr) {
        HASHCTL control = {.keysize = sizeof(CacheKey), .entrysize = sizeof(CacheEntry)};

        cache_context =
            AllocSetContextCreate(TopMemoryContext, "yezzey block cache", ALLOCSET_SMALL_SIZES);
        entries = hash_create("yezzey block cache", 256, &control, HASH_ELEM | HASH_BLOBS);
    }

    if (!found)
        entry = hash_search(entries, &key, action, &found);
    if (found) {
        dlist_move_head(&lru_list, &entry->link);
    } else if (entry) {
        *entry = (CacheEntry){.key = key};
        dlist_push_head(&lru_list, &entry->link);
    }
    return entry;
}

static CacheEntry *get_metadata_entry(const YzStripeTuple *stripe_tuple)
{
    shrink_cache((size_t)yz_block_cache_kb * 1024, RECENT_ENTRY_COUNT);

    CacheEntry *entry = find_entry(stripe_tuple->stripe.id, METADATA_BLOCK, HASH_ENTER);

    if (entry->metadata == nullptr) {
        entry->metadata = yz_stripe_open(stripe_tuple, cache_context);
        entry->context = entry->metadata->context;
        update_entry_size(entry);
    }
    yz_stripe_reopen(entry->metadata, stripe_tuple);
    return entry;
}

static CacheEntry *get_block_entry(const YzStripe *stripe, int block)
{
    CacheEntry *entry = find_entry(stripe->id, block, HASH_ENTER);

    has_blocks = true;
    if (entry->context == nullptr)
        entry->context = AllocSetContextCreate(cache_context, "yezzey block", ALLOCSET_SMALL_SIZES);
    if (entry->vectors == nullptr)
        entry->vectors =
            MemoryContextAllocZero(entry->context, (stripe->column_count + 1) * sizeof(YzVector *));
    return entry;
}

int32 yz_block_cache_find_position(const YzStripeTuple *stripe_tuple, int64 row)
{
    if (row < stripe_tuple->stripe.first_row || row > stripe_tuple->stripe.last_row)
        return YZ_NO_POSITION;
    if (yz_stripe_is_dense(&stripe_tuple->stripe) && stripe_tuple->stripe.deleted_row_count == 0)
        return (int32)(row - stripe_tuple->stripe.first_row);

    CacheEntry *metadata_entry = get_metadata_entry(stripe_tuple);
    int32 position = yz_stripe_find_position(metadata_entry->metadata, row);
    const uint64 *deleted = yz_stripe_get_deleted_bitmap(metadata_entry->metadata);

    update_entry_size(metadata_entry);
    if (position != YZ_NO_POSITION && deleted && yz_bitmap_test(deleted, position))
        return YZ_NO_POSITION;
    return position;
}

/*
 * Records a miss on `block`, and prefetches `columns` for the rest of the stripe once the misses
 * reach a threshold: that costs about as much as a few round trips. Returns true if the transaction
 * is reading the stripe sequentially.
 */
static bool record_miss(Relation rel, CacheEntry *metadata_entry, const YzChunk *chunk, int block,
                        const AttrNumber *columns, int column_count)
{
    MissHistory *misses = &metadata_entry->misses;
    int block_count = metadata_entry->metadata->tuple.stripe.block_count;

    if (misses->transaction_number != current_transaction_number)
        *misses =
            (MissHistory){current_transaction_number, .last_block = -1, .is_sequential = true};
    misses->is_sequential &= block >= misses->last_block;
    misses->miss_count += block != misses->last_block;
    misses->last_block = block;

    int first_block = misses->is_sequential ? block + 1 : 0;

    if (!misses->has_prefetched && first_block < block_count &&
        misses->miss_count >=
            (misses->is_sequential ? SEQUENTIAL_MISS_THRESHOLD : RANDOM_MISS_THRESHOLD)) {
        YzChunkRange *ranges = palloc(column_count * sizeof(YzChunkRange));

        for (int i = 0; i < column_count; i++)
            ranges[i] = yz_stripe_get_chunk_range(metadata_entry->metadata, chunk, columns[i],
                                                  first_block, block_count);
        yz_smgr_prefetch(YZ_STORAGE_REF(rel, YZ_DEFAULT_IO), ranges, column_count);
        misses->has_prefetched = true;
    }
    return misses->is_sequential && misses->miss_count >= SEQUENTIAL_MISS_THRESHOLD;
}

/* Reads `columns` of the block `entry` in one round trip, and decodes them into it. */
static void load_columns(Relation rel, TupleDesc desc, CacheEntry *metadata_entry,
                         CacheEntry *entry, const AttrNumber *columns, int column_count)
{
    Assert(column_count > 0);

    MemoryContext old_context = yz_push_temp_context();
    YzStripeMetadata *metadata = metadata_entry->metadata;
    int block = (int)entry->key.block;
    YzChunk chunk = yz_stripe_get_chunk(rel, &metadata->tuple.stripe);
    YzChunkRange *ranges = palloc(column_count * sizeof(YzChunkRange));
    YzAllocator work_allocator = yz_make_context_allocator(CurrentMemoryContext);

    for (int i = 0; i < column_count; i++) {
        ranges[i] = yz_stripe_get_chunk_range(metadata, &chunk, columns[i], block, block + 1);
        ranges[i].buffer = MemoryContextAllocHuge(CurrentMemoryContext, ranges[i].length);
    }

    bool is_sequential = record_miss(rel, metadata_entry, &chunk, block, columns, column_count);
    bool should_share = !is_sequential && yz_shared_blocks_should_admit();

    yz_smgr_read(YZ_STORAGE_REF(rel, YZ_DEFAULT_IO), ranges, column_count);
    for (int i = 0; i < column_count; i++) {
        YzVector *vector = MemoryContextAlloc(entry->context, sizeof(YzVector));
        YzTrackingAllocator tracker;

        yz_tracking_allocator_init(&tracker, entry->context);
        yz_stripe_decode_block(metadata, rel, desc, columns[i], block, ranges[i].buffer,
                               &tracker.allocator, &work_allocator, vector);
        entry->vectors[columns[i]] = vector;
        if (should_share)
            yz_shared_blocks_add((YzBlockKey){entry->key.stripe, block, columns[i]}, vector,
                                 &tracker);
    }
    update_entry_size(entry);
    update_entry_size(metadata_entry);
    yz_pop_temp_context(old_context);
}

/* The state of one fetch: the row's index in its block, and the columns that are still missing. */
typedef struct RowFetch {
    const YzRowFetchRequest *request;
    uint32 row;
    int column_count;
    AttrNumber columns[MaxHeapAttributeNumber];
} RowFetch;

static void copy_value(const RowFetch *fetch, AttrNumber column, const YzVector *vector)
{
    const YzRowFetchRequest *request = fetch->request;
    bool isnull;
    Datum value = yz_vector_get_datum(vector, fetch->row, &isnull);

    if (column == YZ_WHOLE_ROW_COLUMN) {
        yz_row_image_deform((const YzRowImage *)DatumGetPointer(datumCopy(value, false, -1)),
                            request->desc, request->values, request->nulls);
        return;
    }
    if (!isnull && vector->encoding == YZ_ENCODING_VARLENA_DICTIONARY)
        value = datumCopy(value, false, TupleDescAttr(request->desc, column - 1)->attlen);
    request->values[column - 1] = value;
    request->nulls[column - 1] = isnull;
}

/* Lists the requested columns that `stripe` has blocks for, and fills in the others. */
static void list_stored_columns(RowFetch *fetch, const YzStripe *stripe)
{
    const YzRowFetchRequest *request = fetch->request;

    for (int i = request->start_index; i < request->end_index; i++) {
        if (!yz_fetch_request_has_column(request, (AttrNumber)(i + 1)) ||
            TupleDescAttr(request->desc, i)->attisdropped)
            request->nulls[i] = true;
        else if (i >= stripe->column_count)
            request->values[i] = getmissingattr(request->desc, i + 1, &request->nulls[i]);
        else
            fetch->columns[fetch->column_count++] = (AttrNumber)(i + 1);
    }
}

static void copy_private_values(RowFetch *fetch, const CacheEntry *entry)
{
    int missing_count = 0;

    for (int i = 0; i < fetch->column_count; i++) {
        if (entry->vectors[fetch->columns[i]])
            copy_value(fetch, fetch->columns[i], entry->vectors[fetch->columns[i]]);
        else
            fetch->columns[missing_count++] = fetch->columns[i];
    }
    fetch->column_count = missing_count;
}

static void copy_shared_values(RowFetch *fetch, int64 stripe, int block)
{
    int missing_count = 0;

    if (fetch->column_count == 0 || !yz_shared_blocks_lock())
        return;
    for (int i = 0; i < fetch->column_count; i++) {
        const YzVector *vector =
            yz_shared_blocks_find((YzBlockKey){stripe, block, fetch->columns[i]});

        if (vector)
            copy_value(fetch, fetch->columns[i], vector);
        else
            fetch->columns[missing_count++] = fetch->columns[i];
    }
    yz_shared_blocks_unlock();
    fetch->column_count = missing_count;
}

void yz_block_cache_fetch_row(Relation rel, const YzStripeTuple *stripe_tuple, uint32 position,
                              const YzRowFetchRequest *request)
{
    Assert(request->start_index >= 0 && request->end_index <= request->desc->natts);

    CacheEntry *metadata_entry = get_metadata_entry(stripe_tuple);
    int block = yz_stripe_find_block(metadata_entry->metadata, position);
    CacheEntry *entry = find_entry(stripe_tuple->stripe.id, block, HASH_FIND);
    RowFetch fetch;

    fetch.request = request;
    fetch.row = position - yz_stripe_get_block_start(metadata_entry->metadata, block);
    fetch.column_count = 0;
    if (yz_is_column_relation(rel))
        list_stored_columns(&fetch, &stripe_tuple->stripe);
    else
        fetch.columns[fetch.column_count++] = YZ_WHOLE_ROW_COLUMN;

    if (entry && entry->vectors)
        copy_private_values(&fetch, entry);
    copy_shared_values(&fetch, stripe_tuple->stripe.id, block);
    if (fetch.column_count > 0) {
        entry = get_block_entry(&stripe_tuple->stripe, block);
        load_columns(rel, request->desc, metadata_entry, entry, fetch.columns, fetch.column_count);
        copy_private_values(&fetch, entry);
    }
}

void yz_block_cache_end_transaction(void)
{
    dlist_mutable_iter iterator;

    if (has_blocks) {
        dlist_foreach_modify (iterator, &lru_list) {
            CacheEntry *entry = dlist_container(CacheEntry, link, iterator.cur);

            if (entry->key.block != METADATA_BLOCK)
                evict_entry(entry);
        }
    }
    has_blocks = false;
    current_transaction_number++;
    shrink_cache(RETAINED_METADATA_BYTES, 0);
}
