/* The group id of each row of a batch: the id that a YzHashTable assigned to its key. */
#ifndef YZ_EXEC_RUNTIME_GROUP_IDS_H
#define YZ_EXEC_RUNTIME_GROUP_IDS_H

#include "postgres.h"

#include "exec/vector/perfect_hash.h"

/* The group id of a row whose key is not in the hash table. */
constexpr uint32 YZ_NO_GROUP = PG_UINT32_MAX;

typedef struct YzGroupIds {
    uint32 row_count;
    const YzPerfectHash *perfect_hash; /* or nullptr */
    const uint32 *group_id_by_bucket;  /* by used bucket, if there is a perfect hash */
    const uint32 *group_id_by_row;     /* otherwise, or after yz_group_ids_get_by_row */
} YzGroupIds;

/* Returns the group id of each row. The array is allocated in `arena` and cached in `groups`. */
const uint32 *yz_group_ids_get_by_row(YzArena *arena, YzGroupIds *groups);

/*
 * Returns the group ids of the `selected_count` rows of `groups` whose indexes are in `selection`.
 */
YzGroupIds yz_group_ids_select(YzArena *arena, YzGroupIds *groups, const uint32 *selection,
                               uint32 selected_count);

/* Returns a mask of the rows of `groups` whose id is not YZ_NO_GROUP, or nullptr if none has it. */
const uint8 *yz_group_ids_get_found_mask(YzArena *arena, YzGroupIds *groups);

#endif
