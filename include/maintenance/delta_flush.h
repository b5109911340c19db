/*
 * The compaction step that moves delta rows to stripes. compaction_common.h has the preconditions.
 */
#ifndef YZ_MAINTENANCE_DELTA_FLUSH_H
#define YZ_MAINTENANCE_DELTA_FLUSH_H

#include "smgr/storage_ref.h"

/*
 * Writes the delta rows of `rel` as stripes, with the options `io`, and deletes them from the delta
 * store. The stripes go to `driver_name` or, if that is nullptr, to the driver of the table's
 * policy.
 */
void yz_flush_delta(Relation rel, const char *driver_name, YzIoOptions io);

#endif
