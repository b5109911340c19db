#include "am/stripe/stripe_metadata.h"

#include "utils/memutils.h"

#include "am/base/datum.h"
#include "am/base/metapage.h"
#include "base/bitmap.h"
#include "format/decode.h"
#include "smgr/segment_file.h"

YzStripeMetadata *yz_stripe_open(const YzStripeTuple *stripe_tuple, MemoryContext parent)
{
    MemoryContext context = AllocSetContextCreate(parent, "yezzey stripe", ALLOCSET_SMALL_SIZES);
    YzStripeMetadata *metadata = MemoryContextAllocZero(context, sizeof(YzStripeMetadata));

    metadata->tuple = *stripe_tuple;
    metadata->context = context;
    return metadata;
}

void yz_stripe_reopen(YzStripeMetadata *metadata, const YzStripeTuple *stripe_tuple)
{
    Assert(stripe_tuple->stripe.id == metadata->tuple.stripe.id);
    if (metadata->deleted_bitmap &&
        (stripe_tuple->stripe.deleted_row_count != metadata->tuple.stripe.deleted_row_count ||
         stripe_tuple->xacts.inserter.xid != metadata->tuple.xacts.inserter.xid)) {
        pfree(metadata->deleted_bitmap);
        metadata->deleted_bitmap = nullptr;
    }
    metadata->tuple = *stripe_tuple;
}

static void *read_attribute(YzStripeMetadata *metadata, YzStripeAttribute attribute)
{
    MemoryContext old_context = MemoryContextSwitchTo(metadata->context);
    size_t size;
    void *data = yz_stripe_read_attribute(&metadata->tuple, attribute, &size);

    MemoryContextSwitchTo(old_context);
    return data;
}

static int64 get_row_span(const YzStripeMetadata *metadata)
{
    return metadata->tuple.stripe.last_row - metadata->tuple.stripe.first_row + 1;
}

static void load_row_map(YzStripeMetadata *metadata)
{
    if (metadata->row_map)
        return;

    uint64 *map = read_attribute(metadata, YZ_STRIPE_ROW_MAP);
    int64 word_count = (get_row_span(metadata) + 63) / 64;
    uint32 rank = 0;

    metadata->word_ranks = MemoryContextAlloc(metadata->context, word_count * sizeof(uint32));
    for (int64 word = 0; word < word_count; word++) {
        metadata->word_ranks[word] = rank;
        rank += pg_popcount64(map[word]);
    }
    metadata->row_map = map;
}

int32 yz_stripe_find_position(YzStripeMetadata *metadata, int64 row)
{
    int64 bit = row - metadata->tuple.stripe.first_row;

    if (bit < 0 || bit >= get_row_span(metadata))
        return YZ_NO_POSITION;
    if (yz_stripe_is_dense(&metadata->tuple.stripe))
        return (int32)bit;
    load_row_map(metadata);
    if (!yz_bitmap_test(metadata->row_map, bit))
        return YZ_NO_POSITION;
    return (int32)(metadata->word_ranks[bit / 64] +
                   yz_bitmap_count(metadata->row_map, bit / 64 * 64, bit));
}

/* Returns the index of the first of `count` ascending `values` that is greater than `value`. */
static int64 find_upper_bound(const uint32 *values, int64 count, uint32 value)
{
    int64 low = 0;

    while (low < count) {
        int64 middle = (low + count) / 2;

        if (values[middle] > value)
            count = middle;
        else
            low = middle + 1;
    }
    return low;
}

void yz_stripe_get_row_numbers(YzStripeMetadata *metadata, uint32 position, uint32 row_count,
                               int64 *rows)
{
    int64 first_row = metadata->tuple.stripe.first_row;

    if (yz_stripe_is_dense(&metadata->tuple.stripe)) {
        for (uint32 i = 0; i < row_count; i++)
            rows[i] = first_row + position + i;
        return;
    }
    load_row_map(metadata);

    int64 word =
        find_upper_bound(metadata->word_ranks, (get_row_span(metadata) + 63) / 64, position) - 1;
    uint32 current_position = metadata->word_ranks[word];

    YZ_FOR_EACH_BIT (bit, metadata->row_map, word * 64, get_row_span(metadata)) {
        if (current_position >= position + row_count)
            break;
        if (current_position >= position)
            rows[current_position - position] = first_row + bit;
        current_position++;
    }
}

const uint64 *yz_stripe_get_deleted_bitmap(YzStripeMetadata *metadata)
{
    if (metadata->deleted_bitmap == nullptr && metadata->tuple.stripe.deleted_row_count > 0)
        metadata->deleted_bitmap = read_attribute(metadata, YZ_STRIPE_DELETED);
    return metadata->deleted_bitmap;
}

bool yz_stripe_row_iterator_next(YzStripeRowIterator *iterator)
{
    YzStripeMetadata *metadata = iterator->metadata;
    const YzStripe *stripe = &metadata->tuple.stripe;
    const uint64 *deleted = yz_stripe_get_deleted_bitmap(metadata);
    int64 bit = iterator->has_started ? iterator->row - stripe->first_row + 1 : 0;

    iterator->position += iterator->has_started;
    iterator->has_started = true;
    if (iterator->position >= stripe->row_count)
        return false;
    if (!yz_stripe_is_dense(stripe)) {
        load_row_map(metadata);
        bit = yz_bitmap_next(metadata->row_map, bit, get_row_span(metadata));
    }
    iterator->row = stripe->first_row + bit;
    iterator->is_deleted = deleted && yz_bitmap_test(deleted, iterator->position);
    return true;
}

static const uint32 *get_block_ends(YzStripeMetadata *metadata)
{
    if (metadata->block_ends == nullptr)
        metadata->block_ends = read_attribute(metadata, YZ_STRIPE_BLOCK_ENDS);
    return metadata->block_ends;
}

int yz_stripe_find_block(YzStripeMetadata *metadata, uint32 position)
{
    return (int)find_upper_bound(get_block_ends(metadata), metadata->tuple.stripe.block_count,
                                 position);
}

uint32 yz_stripe_get_block_start(YzStripeMetadata *metadata, int block)
{
    Assert(block >= 0 && block <= metadata->tuple.stripe.block_count);
    return block == 0 ? 0 : get_block_ends(metadata)[block - 1];
}

static YzColumnMetadata *get_column_metadata(YzStripeMetadata *metadata, AttrNumber column)
{
    Assert(column >= 0 && column <= metadata->tuple.stripe.column_count);
    if (metadata->columns == nullptr)
        metadata->columns =
            MemoryContextAllocZero(metadata->context, (metadata->tuple.stripe.column_count + 1) *
                                                          sizeof(YzColumnMetadata));
    return &metadata->columns[column];
}

const YzBlockEntry *yz_stripe_get_block_entries(YzStripeMetadata *metadata, AttrNumber column)
{
    YzColumnMetadata *column_metadata = get_column_metadata(metadata, column);

    if (column_metadata->entries == nullptr) {
        MemoryContext old_context = MemoryContextSwitchTo(metadata->context);

        column_metadata->entries = yz_stripe_column_read_entries(&metadata->tuple.stripe, column);
        MemoryContextSwitchTo(old_context);
    }
    return column_metadata->entries;
}

const char *yz_stripe_get_bloom(YzStripeMetadata *metadata, AttrNumber column, int block,
                                size_t *size)
{
    Assert(block >= 0 && block < metadata->tuple.stripe.block_count);

    const YzBlockEntry *entry = &yz_stripe_get_block_entries(metadata, column)[block];
    YzColumnMetadata *column_metadata = get_column_metadata(metadata, column);

    if (entry->bloom_size == 0)
        return nullptr;
    if (column_metadata->blooms == nullptr) {
        MemoryContext old_context = MemoryContextSwitchTo(metadata->context);

        column_metadata->blooms = yz_stripe_column_read_blooms(&metadata->tuple.stripe, column,
                                                               &column_metadata->blooms_size);
        MemoryContextSwitchTo(old_context);
    }
    if ((size_t)entry->bloom_offset + entry->bloom_size > column_metadata->blooms_size)
        elog(ERROR, "bloom filter of block %d of column %d exceeds the metadata of stripe %lld",
             block, column, (long long)metadata->tuple.stripe.id);
    *size = entry->bloom_size;
    return column_metadata->blooms + entry->bloom_offset;
}

YzChunk yz_stripe_get_chunk(Relation rel, const YzStripe *stripe)
{
    return yz_smgr_find_chunk(YZ_STORAGE_REF(rel, YZ_DEFAULT_IO), stripe->segment,
                              stripe->segment_offset, stripe->bytes);
}

YzChunkRange yz_stripe_get_chunk_range(YzStripeMetadata *metadata, const YzChunk *chunk,
                                       AttrNumber column, int first_block, int end_block)
{
    Assert(0 <= first_block && first_block < end_block);
    Assert(end_block <= metadata->tuple.stripe.block_count);

    const YzBlockEntry *entries = yz_stripe_get_block_entries(metadata, column);
    int64 end_offset = (int64)entries[end_block - 1].offset + entries[end_block - 1].size;

    return (YzChunkRange){chunk, entries[first_block].offset,
                          end_offset - entries[first_block].offset, nullptr};
}

void yz_stripe_decode_block(YzStripeMetadata *metadata, Relation rel, TupleDesc desc,
                            AttrNumber column, int block, const char *data, YzAllocator *allocator,
                            YzAllocator *work_allocator, YzVector *vector)
{
    uint32 row_count = yz_stripe_get_block_row_count(metadata, block);
    YzBlockDesc block_desc = column == YZ_WHOLE_ROW_COLUMN
                                 ? (YzBlockDesc){YZ_KIND_BYTES, row_count, 0}
                                 : yz_make_block_desc(TupleDescAttr(desc, column - 1), row_count);
    const char *error_message =
        yz_block_decode(data, yz_stripe_get_block_entries(metadata, column)[block].size,
                        &block_desc, allocator, work_allocator, vector);

    if (error_message != nullptr)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("block %d of column %d in table \"%s\" is corrupted", block, column,
                       RelationGetRelationName(rel)),
                errdetail("In the stripe at offset %lld of segment file %d: %s.",
                          (long long)metadata->tuple.stripe.segment_offset,
                          metadata->tuple.stripe.segment, error_message),
                errhint("Restore the table from a backup."));
}
