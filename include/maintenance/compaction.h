/*
 * Compaction of one table, on request or in the background. It is transactional, and checks no
 * privileges.
 */
#ifndef YZ_MAINTENANCE_COMPACTION_H
#define YZ_MAINTENANCE_COMPACTION_H

#include "postgres.h"

/*
 * Flushes the delta store and merges the stripes of `relid`, or of all its leaf partitions. Takes
 * its own locks.
 */
void yz_table_compact(Oid relid);

typedef struct YzMaintenanceResult {
    bool has_more_work;     /* a later cycle will have work even without further writes */
    bool skipped_upload;    /* rows need uploading, but this cycle could not use the store */
    ErrorData *store_error; /* of the steps that use the store; the others were not rolled back */
} YzMaintenanceResult;

/*
 * Runs one bounded cycle of the steps that are due for `relid`. Steps that may wait for the store
 * run only if `use_store`. Call in a transaction of its own, with an active snapshot.
 *
 * Does nothing if the table is locked or has been dropped. Raises ERRCODE_LOCK_NOT_AVAILABLE when
 * another backend starts waiting for its lock.
 */
YzMaintenanceResult yz_table_maintain(Oid relid, bool use_store);

#endif
