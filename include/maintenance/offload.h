/* Offload and load: moving a table's data to the object store and back. */
#ifndef YZ_MAINTENANCE_OFFLOAD_H
#define YZ_MAINTENANCE_OFFLOAD_H

#include "postgres.h"

#include "am/catalog/options.h"

/*
 * Sets `policy` on `relid`, which is append-optimized or partitioned, and on all its partitions.
 * Moves the data to the store, or back for YZ_POLICY_LOCAL. Uploads are written through to the disk
 * cache if `keep_cached`. Is transactional, takes its own locks, and checks no privileges.
 */
void yz_table_set_policy(Oid relid, YzPolicy policy, bool keep_cached);

#endif
