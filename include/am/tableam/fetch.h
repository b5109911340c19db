/* Table access method callbacks that read rows by TID: index fetches, TID scans and TABLESAMPLE. */
#ifndef YZ_AM_TABLEAM_FETCH_H
#define YZ_AM_TABLEAM_FETCH_H

#include "postgres.h"

#include "access/tableam.h"
#include "nodes/execnodes.h"

#include "base/compat.h"

/* Implements index_fetch_begin. */
IndexFetchTableData *yz_index_fetch_begin(YZ_INDEX_FETCH_PARAMETERS);

/* Implements index_fetch_reset. There is no buffer pin to release. */
void yz_index_fetch_reset(IndexFetchTableData *base);

/* Implements index_fetch_end. */
void yz_index_fetch_end(IndexFetchTableData *base);

/* Implements index_fetch_tuple. A TID has one row version, so `*call_again` is always false. */
bool yz_index_fetch(IndexFetchTableData *base, ItemPointer tid, Snapshot snapshot,
                    TupleTableSlot *slot, bool *call_again, bool *all_dead);

/* Implements tuple_fetch_row_version. */
bool yz_fetch_row_version(Relation rel, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot);

/* Implements tuple_tid_valid: returns true if the row number of `tid` has been reserved. */
bool yz_is_tid_valid(TableScanDesc base, ItemPointer tid);

/* Implements tuple_get_latest_tid, by following the tombstones of updates from `*tid`. */
void yz_find_latest_tid(TableScanDesc base, ItemPointer tid);

/* Implements tuple_satisfies_snapshot, by looking up the TID of `slot`. */
bool yz_slot_satisfies_snapshot(Relation rel, TupleTableSlot *slot, Snapshot snapshot);

/* Implements scan_set_tidrange. `min_tid` and `max_tid` are inclusive. */
void yz_scan_set_tid_range(TableScanDesc base, ItemPointer min_tid, ItemPointer max_tid);

/* Implements scan_getnextslot_tidrange, by trying each row number in the range. */
bool yz_scan_next_in_tid_range(TableScanDesc base, ScanDirection direction, TupleTableSlot *slot);

/* Implements scan_sample_next_block, on logical pages. */
bool yz_sample_next_page(TableScanDesc base, SampleScanState *state);

/* Implements scan_sample_next_tuple. */
bool yz_sample_next_row(TableScanDesc base, SampleScanState *state, TupleTableSlot *slot);

/* Records that an INSERT ... ON CONFLICT is running until the current memory context is reset. */
void yz_mark_upsert_running(void);

#endif
