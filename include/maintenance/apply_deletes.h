/* The compaction step that applies tombstones. compaction_common.h has the preconditions. */
#ifndef YZ_MAINTENANCE_APPLY_DELETES_H
#define YZ_MAINTENANCE_APPLY_DELETES_H

#include "postgres.h"

#include "utils/relcache.h"

/*
 * Applies the tombstones of `rel` that every snapshot sees to its stripes and delta rows, if they
 * cover at least `min_row_count` rows. Returns whether any tombstone is left.
 */
bool yz_apply_deletes(Relation rel, int64 min_row_count);

#endif
