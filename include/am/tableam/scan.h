/* The scan descriptor of the access methods, and the callbacks for sequential scans. */
#ifndef YZ_AM_TABLEAM_SCAN_H
#define YZ_AM_TABLEAM_SCAN_H

#include "postgres.h"

#include "access/relscan.h"
#include "access/tableam.h"

#include "am/base/row_number.h"
#include "am/mvcc/visibility_cache.h"
#include "am/read/slot.h"

typedef struct YzScan {
    TableScanDescData base;
    MemoryContext context;

    /*
     * Sequential scans. The reader is created for the first row; `options` may change until then.
     */
    YzReaderOptions options;
    YzReader *reader;
    Snapshot latest_snapshot; /* replaces a snapshot that is not MVCC */
    const YzReaderBatch *batch;
    int batch_row;

    /* Scans by row number. */
    YzVisibilityCache visibility_cache;
    int64 row_limit; /* or YZ_NO_ROW if not known yet */
    int64 row;       /* the last one tried, or YZ_NO_ROW */
    int64 first_row;
    int64 last_row;
    BlockNumber page;
    OffsetNumber offsets[YZ_ROWS_PER_PAGE];
    int offset_count;
    int next_offset;
    bool recheck;

    struct YzSample *sample; /* ANALYZE */
} YzScan;

/* Returns false if the current row of the sequential `scan` is recently dead. */
bool yz_scan_row_is_live(const YzScan *scan);

/* Returns the table's row limit as of the first call since `scan` was started or rescanned. */
int64 yz_scan_get_row_limit(YzScan *scan);

/* Stores `row` in `slot` and returns true if the snapshot of `scan` sees it. */
bool yz_scan_fetch_row(YzScan *scan, int64 row, TupleTableSlot *slot);

/* Returns the next range index of the parallel `scan`. Each index goes to one participant. */
int64 yz_scan_take_tid_range(YzScan *scan);

/* Implements scan_begin. Returns a YzScan. */
TableScanDesc yz_scan_begin(Relation rel, Snapshot snapshot, int key_count, ScanKey keys,
                            ParallelTableScanDesc parallel, uint32 flags);

/* Implements scan_end. */
void yz_scan_end(TableScanDesc base);

/* Implements scan_rescan. The flags concern heap pages, and are ignored. */
void yz_scan_rescan(TableScanDesc base, ScanKey keys, bool set_params, bool allow_strategy,
                    bool allow_sync, bool allow_pagemode);

/* Implements scan_getnextslot. `slot` must use yz_slot_ops. */
bool yz_scan_next(TableScanDesc base, ScanDirection direction, TupleTableSlot *slot);

/* Implements parallelscan_estimate. */
Size yz_parallel_scan_estimate(Relation rel);

/* Implements parallelscan_initialize. */
Size yz_parallel_scan_initialize(Relation rel, ParallelTableScanDesc parallel);

/* Implements parallelscan_reinitialize. */
void yz_parallel_scan_reinitialize(Relation rel, ParallelTableScanDesc parallel);

#endif
