/* Conversions of group ids, which are stored either by row or by perfect hash bucket. */
#include "postgres.h"

#include "exec/runtime/group_ids.h"

const uint32 *yz_group_ids_get_by_row(YzArena *arena, YzGroupIds *groups)
{
    Assert(groups->group_id_by_row != nullptr || groups->perfect_hash != nullptr);

    if (groups->group_id_by_row == nullptr)
        groups->group_id_by_row =
            yz_perfect_hash_expand_uint32s(arena, groups->perfect_hash, groups->group_id_by_bucket);
    return groups->group_id_by_row;
}

YzGroupIds yz_group_ids_select(YzArena *arena, YzGroupIds *groups, const uint32 *selection,
                               uint32 selected_count)
{
    Assert(selection != nullptr);

    YzGroupIds selected = {.row_count = selected_count,
                           .group_id_by_bucket = groups->group_id_by_bucket};

    if (groups->perfect_hash != nullptr) {
        selected.perfect_hash =
            yz_perfect_hash_select(arena, groups->perfect_hash, selection, selected_count);
    } else {
        uint32 *group_id_by_row = YZ_ARRAY(arena, uint32, selected_count);

        for (uint32 i = 0; i < selected_count; i++)
            group_id_by_row[i] = groups->group_id_by_row[selection[i]];
        selected.group_id_by_row = group_id_by_row;
    }
    return selected;
}

const uint8 *yz_group_ids_get_found_mask(YzArena *arena, YzGroupIds *groups)
{
    const uint32 *ids =
        groups->perfect_hash != nullptr ? groups->group_id_by_bucket : groups->group_id_by_row;
    const uint32 id_count = groups->perfect_hash != nullptr
                                ? groups->perfect_hash->used_bucket_count
                                : groups->row_count;
    uint8 *restrict found = YZ_ARRAY(arena, uint8, id_count);

    for (uint32 i = 0; i < id_count; i++)
        found[i] = ids[i] != YZ_NO_GROUP;
    if (yz_mask_count(found, id_count) == id_count)
        return nullptr;
    return groups->perfect_hash != nullptr
               ? yz_perfect_hash_expand_mask(arena, groups->perfect_hash, found)
               : found;
}
