/* Lookups and checks of tables by OID, shared by the DDL hooks and the SQL functions. */
#ifndef YZ_API_TABLES_H
#define YZ_API_TABLES_H

#include "postgres.h"

#include "nodes/pg_list.h"
#include "storage/lockdefs.h"

#include "am/catalog/options.h"

/*
 * Whether `relid` stores rows with an append-optimized access method. Needs no lock. False for a
 * partitioned or dropped table.
 */
bool yz_table_is_append_optimized(Oid relid);

/*
 * Returns the OIDs of the append-optimized tables among `relid` and, if it is partitioned, its
 * partitions at any depth. Locks the whole tree in `lock_mode`, which may be NoLock.
 */
List *yz_table_list_leaves(Oid relid, LOCKMODE lock_mode);

/* Raises an error if `relid` is temporary and `policy` would offload it. */
void yz_table_check_policy(Oid relid, YzPolicy policy);

/* Returns the OIDs of this database's relations of kind `relkind`. Takes no lock on them. */
List *yz_list_relations_of_kind(char relkind);

#endif
