/*
 * Routines shared by the compaction steps, which change how a table's rows are stored, but neither
 * the rows nor their numbers. A step requires ShareUpdateExclusiveLock on a table that has a
 * storage.
 */
#ifndef YZ_MAINTENANCE_COMPACTION_COMMON_H
#define YZ_MAINTENANCE_COMPACTION_COMMON_H

#include "am/mvcc/table_snapshot.h"

/*
 * Returns whether this transaction may move the rows of a stripe or delta tuple with `xacts`, which
 * the latest snapshot sees. Under REPEATABLE READ, moving rows that the transaction's snapshot does
 * not see would make them visible to it.
 */
bool yz_compaction_can_move_rows(const YzTupleXacts *xacts);

/*
 * Calls `steps` with `argument` in a subtransaction, whose id is assigned after the caller took the
 * table's lock. Catalog rows are pruned in the order of their deleters' ids, and a tombstone must
 * outlive every stripe or delta tuple that held its row earlier.
 */
void yz_compaction_run_steps(void (*steps)(void *argument), void *argument);

/*
 * Makes this transaction's earlier changes visible, and returns the latest snapshot of `rel`.
 * Raises an error if a catalog index lacks rows.
 */
YzTableSnapshot yz_compaction_begin_step(Relation rel);

/* Releases `table_snapshot`, and makes the step's changes visible to this transaction. */
void yz_compaction_end_step(YzTableSnapshot *table_snapshot);

#endif
