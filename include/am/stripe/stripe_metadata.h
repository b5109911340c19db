/*
 * A stripe's metadata in memory. Each attribute is read from the catalogs on first use.
 *
 * A row's position is its rank among the stripe's rows. Positions map to row numbers by the row
 * map, and to blocks by the block ends.
 */
#ifndef YZ_AM_STRIPE_STRIPE_METADATA_H
#define YZ_AM_STRIPE_STRIPE_METADATA_H

#include "am/catalog/stripes.h"
#include "smgr/driver.h"

constexpr int32 YZ_NO_POSITION = -1;

typedef struct YzColumnMetadata {
    YzBlockEntry *entries;
    char *blooms;
    size_t blooms_size;
} YzColumnMetadata;

typedef struct YzStripeMetadata {
    YzStripeTuple tuple;
    MemoryContext context; /* holds this struct and all that it points to */

    uint32 *block_ends;
    uint64 *row_map;
    uint32 *word_ranks; /* the position of the first row in each word of row_map */
    uint64 *deleted_bitmap;
    YzColumnMetadata *columns;
} YzStripeMetadata;

/* Returns the metadata of `stripe_tuple` in a new child context of `parent`. Reads nothing yet. */
YzStripeMetadata *yz_stripe_open(const YzStripeTuple *stripe_tuple, MemoryContext parent);

/* Switches `metadata` to `stripe_tuple`, which may be another version of the same stripe. */
void yz_stripe_reopen(YzStripeMetadata *metadata, const YzStripeTuple *stripe_tuple);

/* Returns the position of `row`, deleted or not, or YZ_NO_POSITION if it is not in the stripe. */
int32 yz_stripe_find_position(YzStripeMetadata *metadata, int64 row);

/* Fills `rows` with the numbers of the `row_count` rows from `position` on. */
void yz_stripe_get_row_numbers(YzStripeMetadata *metadata, uint32 position, uint32 row_count,
                               int64 *rows);

/*
 * Returns a bit per position whose tombstone compaction has applied, or nullptr if there is none.
 */
const uint64 *yz_stripe_get_deleted_bitmap(YzStripeMetadata *metadata);

/* Iterates over a stripe's rows in order. Initialize `metadata`, and zero the other fields. */
typedef struct YzStripeRowIterator {
    YzStripeMetadata *metadata;
    int64 row;
    int32 position;
    bool is_deleted; /* set in the delete bitmap */
    bool has_started;
} YzStripeRowIterator;

/* Advances `iterator` to the next row, deleted or not. Returns false at the end. */
bool yz_stripe_row_iterator_next(YzStripeRowIterator *iterator);

/* Returns the index of the block that contains `position`. */
int yz_stripe_find_block(YzStripeMetadata *metadata, uint32 position);

/* Returns the position of the first row of `block`, which may be one past the last block. */
uint32 yz_stripe_get_block_start(YzStripeMetadata *metadata, int block);

/* Returns the number of rows in `block`, including deleted ones. */
static inline uint32 yz_stripe_get_block_row_count(YzStripeMetadata *metadata, int block)
{
    return yz_stripe_get_block_start(metadata, block + 1) -
           yz_stripe_get_block_start(metadata, block);
}

/* Returns false if `column` of `desc` is dropped, or was added after the stripe was written. */
static inline bool yz_stripe_has_column(const YzStripeMetadata *metadata, TupleDesc desc,
                                        AttrNumber column)
{
    return column == YZ_WHOLE_ROW_COLUMN || (column <= metadata->tuple.stripe.column_count &&
                                             !TupleDescAttr(desc, column - 1)->attisdropped);
}

/* Returns an entry per block of `column`, which the stripe must have. */
const YzBlockEntry *yz_stripe_get_block_entries(YzStripeMetadata *metadata, AttrNumber column);

/* Returns the bloom filter of `column` in `block` and sets `*size`, or returns nullptr. */
const char *yz_stripe_get_bloom(YzStripeMetadata *metadata, AttrNumber column, int block,
                                size_t *size);

/* Returns the chunk of `rel` that currently holds the bytes of `stripe`. */
YzChunk yz_stripe_get_chunk(Relation rel, const YzStripe *stripe);

/*
 * Returns the range of `chunk` with the blocks [`first_block`, `end_block`) of `column`. Its buffer
 * is not set.
 */
YzChunkRange yz_stripe_get_chunk_range(YzStripeMetadata *metadata, const YzChunk *chunk,
                                       AttrNumber column, int first_block, int end_block);

/*
 * Decodes `data`, the stored `block` of `column`, into `*vector`. The vector's arrays come from
 * `allocator`, and temporary ones from `work_allocator`. Raises an error if `data` is corrupted.
 */
void yz_stripe_decode_block(YzStripeMetadata *metadata, Relation rel, TupleDesc desc,
                            AttrNumber column, int block, const char *data, YzAllocator *allocator,
                            YzAllocator *work_allocator, YzVector *vector);

#endif
