/*
 * Reads a table in batches of column vectors, from column blocks, row blocks and the delta store
 * alike. The reader applies the snapshot, takes predicate locks, supplies the missing values of
 * added columns, and reads ahead.
 */
#ifndef YZ_AM_READ_READER_H
#define YZ_AM_READ_READER_H

#include "postgres.h"

#include "access/sdir.h"
#include "nodes/bitmapset.h"
#include "port/atomics.h"
#include "storage/itemptr.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "catalog/xact_status.h"
#include "format/block.h"

typedef struct YzReader YzReader;

/* A block of rows, which need not have been read. */
typedef struct YzBlock YzBlock;

/*
 * Returns the statistics of `column` in `block`, which also cover deleted rows. Returns nullptr for
 * row blocks, delta rows and added columns.
 */
const YzBlockStats *yz_block_get_stats(const YzBlock *block, AttrNumber column);

/* Returns the bloom filter of `column` in `block` and sets `*size`, or returns nullptr. */
const char *yz_block_get_bloom(const YzBlock *block, AttrNumber column, size_t *size);

/* Returns the number of rows in `block`, including deleted ones. */
uint32 yz_block_get_row_count(const YzBlock *block);

/* Returns a number that identifies `block` within its scan. */
uint64 yz_block_get_id(const YzBlock *block);

/* The state of a parallel scan, in memory that its participants share. */
typedef struct YzSharedScan {
    pg_atomic_uint64 next_work_unit;
    pg_atomic_uint64 prefetched_range_count;
} YzSharedScan;

/* Initializes `shared` for a new scan. No participant may be using it. */
void yz_shared_scan_reset(YzSharedScan *shared);

typedef struct YzReaderOptions {
    /* Attribute numbers to read ahead. Other columns can be read too, on demand. */
    Bitmapset *columns;

    /*
     * Optional. Returns false only if no row of `block` is required. Called when reading ahead and
     * again before the block is read, so it may become stricter during the scan.
     */
    bool (*should_read_block)(void *argument, const YzBlock *block);

    /*
     * Optional. Called exactly once for each required column block without deleted rows, before it
     * is read. Returns true if it has aggregated `block` from its statistics. Read-ahead makes
     * additional calls with `is_dry_run`, which must only predict the result.
     */
    bool (*aggregate_from_stats)(void *argument, const YzBlock *block, bool is_dry_run);
    void *argument;

    /* Keep deleted rows that some snapshot may still see, in YzReaderBatch.recently_dead. */
    bool keep_recently_dead;
} YzReaderOptions;

/* Valid, with all its vectors, until the next call of yz_reader_next_batch. */
typedef struct YzReaderBatch {
    uint32 row_count;      /* 1 to YZ_BLOCK_MAX_ROWS, dead ones included */
    uint32 dead_row_count; /* less than row_count */
    const YzBlock *block;  /* for its statistics */

    /* Bitmaps in which the batch's rows start at `first_bit`; nullptr if no bit is set. */
    const uint64 *dead;
    const uint64 *recently_dead;
    uint32 first_bit;
} YzReaderBatch;

typedef struct YzReaderCounters {
    int64 blocks_read;
    int64 blocks_skipped;
    int64 blocks_from_stats;
    int64 delta_rows;
} YzReaderCounters;

/*
 * Creates a reader of `rel` under the MVCC `snapshot`, below the current memory context. Copies
 * `options`, and reads no data yet.
 */
YzReader *yz_reader_begin(Relation rel, Snapshot snapshot, const YzReaderOptions *options);

/* Frees `reader` and its batch. */
void yz_reader_end(YzReader *reader);

/* Divides the scan among the readers that use `shared`. Call before the first batch. */
void yz_reader_share(YzReader *reader, YzSharedScan *shared);

/* Rewinds `reader`. For a parallel scan the caller also resets the YzSharedScan. */
void yz_reader_restart(YzReader *reader);

/*
 * Prefetches about `budget_bytes` from the start of a scan that will run later, such as that of the
 * next partition. Returns the bytes requested, which is 0 for local data.
 */
int64 yz_reader_prefetch(YzReader *reader, int64 budget_bytes);

/* Returns the next batch in `direction`, or nullptr at the end. Parallel scans only go forward. */
const YzReaderBatch *yz_reader_next_batch(YzReader *reader, ScanDirection direction);

/* Returns attribute number `column` of the current batch, decoding it on first use. */
const YzVector *yz_reader_get_column(YzReader *reader, AttrNumber column);

/* Reads `columns` of the current batch in one round trip, without decoding them. */
void yz_reader_fetch_columns(YzReader *reader, const Bitmapset *columns);

/* Returns the TID of the row with index `row` in the current batch. */
ItemPointerData yz_reader_get_tid(YzReader *reader, uint32 row);

/* Adds `column` to those that `reader` reads ahead. */
void yz_reader_add_column(YzReader *reader, AttrNumber column);

/*
 * Makes `reader` use `desc` instead of the table's descriptor, which ALTER TABLE may have changed.
 */
void yz_reader_set_descriptor(YzReader *reader, TupleDesc desc);

/*
 * Fills in the elements [`start_index`, `*end_index`) of `values` and `nulls` from `row` of the
 * current batch, as yz_vector_get_datum does. Columns outside `required_columns` may be set to
 * null, unless that is nullptr. Raises `*end_index` if it fills in more.
 */
void yz_reader_get_row(YzReader *reader, uint32 row, const Bitmapset *required_columns,
                       int start_index, int *end_index, Datum *values, bool *nulls);

/*
 * Returns the transaction that wrote the stored copy of `row` of the current batch. Sets `*moved`
 * if that was maintenance.
 */
YzXactInfo yz_reader_get_inserter(const YzReader *reader, uint32 row, bool *moved);

/* Returns the totals of `reader` since its creation. */
const YzReaderCounters *yz_reader_get_counters(const YzReader *reader);

#endif
