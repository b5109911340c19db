/* The compaction step that merges stripes. compaction_common.h has the preconditions. */
#ifndef YZ_MAINTENANCE_MERGE_H
#define YZ_MAINTENANCE_MERGE_H

#include "postgres.h"

#include "utils/relcache.h"

typedef enum YzMergeMode {
    YZ_MERGE_INCREMENTAL, /* a bounded amount of work, with little write amplification */
    YZ_MERGE_FULL
} YzMergeMode;

/*
 * Rewrites the stripes of `rel` that are small or have many deleted rows, by the thresholds of
 * `mode`. Returns whether it rewrote any.
 */
bool yz_merge_stripes(Relation rel, YzMergeMode mode);

#endif
