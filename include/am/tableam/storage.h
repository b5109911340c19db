/* Maintains a table's storage when its file is replaced, truncated, moved or dropped. */
#ifndef YZ_AM_TABLEAM_STORAGE_H
#define YZ_AM_TABLEAM_STORAGE_H

#include "postgres.h"

#include "access/tableam.h"

#include "base/compat.h"

/*
 * Implements relation_set_new_filelocator. Drops the old storage, unless `rel` is new or
 * yz_storage_swap_file is the caller.
 */
void yz_set_new_file(Relation rel, const RelFileLocator *locator, char persistence,
                     TransactionId *freeze_xid, MultiXactId *min_multi);

/* Implements relation_nontransactional_truncate. */
void yz_truncate_in_place(Relation rel);

/* Implements relation_copy_data. The storage moves to `locator` and keeps its id. */
void yz_copy_file(Relation rel, const RelFileLocator *locator);

/* Deletes the catalog rows of the storage of `rel`, and releases its chunks. */
void yz_drop_table_storage(Relation rel);

/* If `rel` is unlogged, drops the storages whose file a crash has reset. */
void yz_relation_drop_stale_storages(Relation rel);

#endif
