/*
 * A scan reads a table as a list of ranges. Each is a stripe, or the delta rows of at most one row
 * range. Both kinds are divided into blocks, and address their rows by position.
 */
#ifndef YZ_AM_READ_SCAN_RANGE_H
#define YZ_AM_READ_SCAN_RANGE_H

#include "am/mvcc/table_snapshot.h"
#include "am/stripe/stripe_metadata.h"

typedef struct YzDeltaRow {
    int64 row;
    YzXactInfo inserter;
    Datum image; /* may still be toasted */
} YzDeltaRow;

/* An open range. */
typedef struct YzScanRangeState {
    MemoryContext context;
    int block_count;

    bool has_applied_tombstones;

    /* A bit per position, or nullptr if none is set. No row is in both bitmaps. */
    uint64 *dead;
    uint64 *recently_dead;

    /* For a stripe. */
    YzStripeMetadata *stripe;
    YzChunk *chunk;

    /* For delta rows. */
    YzDeltaRow *delta_rows;
    uint32 *delta_block_ends;
} YzScanRangeState;

typedef struct YzScanRange {
    int64 first_row;
    const YzStripeTuple *stripe; /* nullptr for delta rows */
    YzScanRangeState *state;     /* nullptr while closed */
    int64 prefetched_bytes;
} YzScanRange;

typedef struct YzScanRangeList {
    YzTableSnapshot table_snapshot;
    bool keep_recently_dead;
    MemoryContext context;
    YzScanRange *items;
    int count;
} YzScanRangeList;

/*
 * Returns the ranges that `table_snapshot` sees by first row, in the current memory context. All
 * backends with that snapshot get the same list. With `keep_recently_dead`, deleted rows that some
 * snapshot may see are flagged as recently dead instead of dead.
 */
YzScanRangeList *yz_list_scan_ranges(const YzTableSnapshot *table_snapshot,
                                     bool keep_recently_dead);

/* Returns the state of range `index`, opening it if it is closed. */
YzScanRangeState *yz_scan_range_open(YzScanRangeList *ranges, int index);

/* Frees the state of range `index`, if it is open. */
void yz_scan_range_close(YzScanRangeList *ranges, int index);

/* Sets `dead` and `recently_dead` in `state`, unless that has been done. */
void yz_scan_range_apply_tombstones(const YzScanRangeList *ranges, YzScanRangeState *state);

/* Returns the chunk of the stripe of `state`. Valid until the range is closed. */
const YzChunk *yz_scan_range_get_chunk(const YzScanRangeList *ranges, YzScanRangeState *state);

/* Returns the position of the first row of `block`, which may be one past the last block. */
uint32 yz_scan_range_get_block_start(YzScanRangeState *state, int block);

#endif
