/* Page 0 of a table's file: the storage's id and its row counter. The first write creates it. */
#ifndef YZ_AM_BASE_METAPAGE_H
#define YZ_AM_BASE_METAPAGE_H

#include "postgres.h"

#include "datatype/timestamp.h"
#include "storage/block.h"
#include "utils/relcache.h"

#include "smgr/storage_ref.h"

constexpr int64 YZ_NO_STORAGE = 0;

/* Row numbers per logical page, and the number of rows that TIDs can address. */
constexpr int YZ_ROWS_PER_PAGE = 256;
constexpr int64 YZ_MAX_ROWS = (int64)MaxBlockNumber * YZ_ROWS_PER_PAGE;

/* Returns the storage id of `rel`, or YZ_NO_STORAGE if nothing was ever written to it. */
int64 yz_storage_get_id(Relation rel);

/* Names the storage of `rel` to the storage manager, for I/O with the options `io`. */
#define YZ_STORAGE_REF(rel, io) (&(const YzStorageRef){yz_storage_get_id(rel), (rel), (io)})

/* Returns the storage id of `rel`, creating the storage and its catalog row if they are missing. */
int64 yz_storage_get_or_create_id(Relation rel);

/* Returns one more than the highest row number reserved in `rel`. */
int64 yz_storage_get_row_limit(Relation rel);

/*
 * Reserves `row_count` consecutive row numbers in `rel`, which has a storage, and returns the
 * first. A rollback does not release them.
 */
int64 yz_storage_reserve_rows(Relation rel, int64 row_count);

/* Releases the unused row numbers [`first_row`, `end_row`), unless later ones were reserved. */
void yz_storage_return_rows(Relation rel, int64 first_row, int64 end_row);

/* What background compaction keeps between its cycles. Stored in the metapage. */
typedef struct YzCompactionState {
    int64 row_limit;         /* at the last cycle */
    TimestampTz delta_since; /* when a cycle first left rows in the delta store, or 0 */
} YzCompactionState;

static_assert(sizeof(YzCompactionState) == 16);

/* Returns the compaction state of `rel`; all zeros if it has no storage. */
YzCompactionState yz_storage_get_compaction_state(Relation rel);

/* Stores `compaction_state` in `rel`, which has a storage. A rollback does not undo it. */
void yz_storage_set_compaction_state(Relation rel, YzCompactionState compaction_state);

/* Empties the file of `rel`, not transactionally. The next write creates a new storage. */
void yz_storage_truncate_file(Relation rel);

/* Returns how many times yz_storage_swap_file has replaced the file of the storage of `rel`. */
uint32 yz_storage_get_file_generation(Relation rel);

/*
 * Gives `rel` a new, empty file with the same storage, row counter and statistics. The caller holds
 * AccessExclusiveLock and has moved every chunk out of the old file.
 */
void yz_storage_swap_file(Relation rel);

/*
 * Makes later reservations in this transaction also count in the current file of `rel`. Call before
 * replacing the file while keeping the indexes, whose entries survive a rollback.
 */
void yz_storage_track_former_file(Relation rel);

/*
 * Stops tracking the files replaced in subtransaction `first_subxact_id` or later. Call when it
 * aborts, and with TopSubTransactionId when the transaction ends.
 */
void yz_storage_untrack_former_files(SubTransactionId first_subxact_id);

/* Returns true while yz_storage_swap_file runs the callback that otherwise means TRUNCATE. */
bool yz_storage_is_swapping(void);

#endif
