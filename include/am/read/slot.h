/* The tuple table slot of append-optimized tables. It fetches and decodes values on first use. */
#ifndef YZ_AM_READ_SLOT_H
#define YZ_AM_READ_SLOT_H

#include "am/mvcc/row_lookup.h"
#include "am/read/reader.h"

/* The varno of the table in index expressions and predicates. */
constexpr int YZ_INDEXED_TABLE = 1;

extern const TupleTableSlotOps yz_slot_ops;

/*
 * Declares that only `columns` of `slot` will be used; others may then read as null. `columns` must
 * outlive the slot, and nullptr means all.
 */
void yz_slot_set_required_columns(TupleTableSlot *slot, const Bitmapset *columns);

/* Returns the columns declared for `slot`, which may be of any type, or nullptr for all. */
const Bitmapset *yz_slot_get_required_columns(const TupleTableSlot *slot);

/* Returns the attribute numbers of `varno` in `expressions`; nullptr if none or the whole row. */
Bitmapset *yz_get_used_columns(Node *expressions, Index varno);

/*
 * Converts `varattnos`, as from pull_varattnos, to attribute numbers without system columns.
 * Returns nullptr if it contains the whole row.
 */
Bitmapset *yz_columns_from_varattnos(const Bitmapset *varattnos);

/* Stores `row` of the current batch of `reader` in `base`. Valid until the next batch. */
void yz_slot_store_batch_row(TupleTableSlot *base, Relation rel, YzReader *reader, uint32 row);

/* Stores the row of `rel` at `location` in `base`, without reading its values. */
void yz_slot_store_location(TupleTableSlot *base, Relation rel, const YzRowLocation *location);

/*
 * Records in `base`, a slot of any type, that command `cid` has written it as `row` of `rel`. With
 * `is_locked`, its xmax reads as the current transaction, as on a heap.
 */
void yz_slot_mark_written(TupleTableSlot *base, Relation rel, int64 row, CommandId cid,
                          bool is_locked);

/* Returns the transaction that wrote the stored copy of the row in `base`. */
YzXactInfo yz_slot_get_last_inserter(TupleTableSlot *base);

/* Returns yz_row_get_original_inserter for the row in `base`; searches only if it was moved. */
YzXactInfo yz_slot_get_original_inserter(TupleTableSlot *base);

#endif
