/*
 * The reader's private state. reader.c advances through the blocks, read_ahead.c fetches their
 * bytes, and reader_decode.c decodes them.
 */
#ifndef YZ_AM_READ_READER_STATE_H
#define YZ_AM_READ_READER_STATE_H

#include "am/base/row_image.h"
#include "am/read/reader.h"
#include "am/read/scan_range.h"
#include "base/arena.h"

struct YzBlock {
    const YzReader *reader;
    YzScanRangeState *range_state;
    int range_index;
    int index;
    uint32 start_position;
    uint32 row_count;
};

/* The stored bytes of one column's blocks [first_block, end_block) of one range. */
typedef struct YzColumnReadBuffer {
    int range_index;
    int first_block;
    int end_block;
    char *data;
    size_t capacity;
} YzColumnReadBuffer;

struct YzReader {
    Relation rel;
    TupleDesc desc;
    Snapshot snapshot;
    YzReaderOptions options;
    bool is_columnar;
    MemoryContext context;
    YzReaderCounters counters;

    YzScanRangeList *ranges; /* nullptr until the first batch or prefetch */
    YzSharedScan *shared;    /* points to `unshared` unless the scan is parallel */
    YzSharedScan unshared;

    /* The current position. `range_index` may be -1 or one past the last range. */
    int range_index;
    int block_index;
    int end_block;          /* the end of the blocks of this range that this reader owns */
    int run_end_block;      /* all blocks from the current one up to this will be read */
    int64 range_first_unit; /* the first work unit of this range */

    int open_range_end;     /* no range from this index on is open */
    int64 prefetched_bytes; /* for ranges that the scan has not left yet */
    bool should_prefetch;
    YzColumnReadBuffer *read_buffers; /* by column */

    /* The current batch. Its vectors, images and row numbers are built on first use. */
    YzBlock block;
    YzReaderBatch batch;
    YzArena *batch_arena;
    YzArena *decode_arena;    /* the decoder's work arrays; reset for each column */
    const YzVector **vectors; /* by column */
    const YzRowImage **images;
    YzTransposedRows transposed;
    int64 *row_numbers;
};

/* Returns the size of a parallel scan's work unit, which also limits the blocks in one read. */
static inline int yz_reader_get_blocks_per_unit(const YzReader *reader)
{
    return reader->is_columnar ? 8 : 128;
}

/* Sets `reader->ranges` and takes the predicate lock, unless that has been done. */
void yz_reader_list_ranges(YzReader *reader);

/* Describes block `index` of range `range_index`, opening the range if it is closed. */
YzBlock yz_reader_make_block(YzReader *reader, int range_index, int index);

/* Returns true if `block` would be read under the current filters. Consumes nothing. */
bool yz_reader_will_read_block(YzReader *reader, const YzBlock *block);

/* Frees the decoded data of the current batch of `reader`. */
void yz_reader_reset_batch(YzReader *reader);

/* Prefetches further ranges if `reader` has advanced or gained columns since the last call. */
void yz_reader_read_ahead(YzReader *reader);

/* Reads the current block of the stored `columns` into their read buffers, in one round trip. */
void yz_reader_fetch_blocks(YzReader *reader, const AttrNumber *columns, int column_count);

/* Returns the stored bytes of the current block of `column`, reading them if necessary. */
const char *yz_reader_get_block_data(YzReader *reader, AttrNumber column);

#endif
