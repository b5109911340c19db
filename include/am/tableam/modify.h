/* Table access method callbacks for INSERT, UPDATE, DELETE and row locks. */
#ifndef YZ_AM_TABLEAM_MODIFY_H
#define YZ_AM_TABLEAM_MODIFY_H

#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"

#include "base/compat.h"

/* Implements tuple_insert. `bulk_state` only indicates that many rows are expected. */
void yz_tuple_insert(Relation rel, TupleTableSlot *slot, CommandId cid, YzInsertOptions options,
                     BulkInsertState bulk_state);

/* Implements multi_insert. */
void yz_multi_insert(Relation rel, TupleTableSlot **slots, int slot_count, CommandId cid,
                     YzInsertOptions options, BulkInsertState bulk_state);

/* Implements tuple_insert_speculative. */
void yz_tuple_insert_speculative(Relation rel, TupleTableSlot *slot, CommandId cid,
                                 YzInsertOptions options, BulkInsertState bulk_state, uint32 token);

/* Implements tuple_complete_speculative. */
void yz_tuple_complete_speculative(Relation rel, TupleTableSlot *slot, uint32 token,
                                   bool succeeded);

/*
 * Implements finish_bulk_insert by flushing the buffers of `rel`, unless it is a partition. COPY
 * calls this whenever it evicts a partition's slots, which would produce small stripes.
 */
void yz_finish_bulk_insert(Relation rel, YzInsertOptions options);

/* Implements tuple_delete. */
TM_Result yz_tuple_delete(Relation rel, ItemPointer tid, CommandId cid, YZ_DELETE_PARAMETERS);

/* Implements tuple_update. The new version has a new TID, so all indexes need an entry. */
TM_Result yz_tuple_update(Relation rel, ItemPointer tid, TupleTableSlot *slot, CommandId cid,
                          YZ_UPDATE_SNAPSHOT_PARAMETERS, Snapshot crosscheck, bool wait,
                          TM_FailureData *failure, LockTupleMode *mode,
                          TU_UpdateIndexes *update_indexes);

/* Implements tuple_lock. */
TM_Result yz_tuple_lock(Relation rel, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot,
                        CommandId cid, LockTupleMode mode, LockWaitPolicy wait, uint8 flags,
                        TM_FailureData *failure);

#endif
