#include "am/base/local_file.h"

#include "storage/lmgr.h"
#include "storage/smgr.h"
#include "utils/rel.h"

#include "base/compat.h"

BlockNumber yz_local_get_page_count(Relation rel)
{
    return smgrnblocks(RelationGetSmgr(rel), MAIN_FORKNUM);
}

void yz_local_extend_file(Relation rel, BlockNumber page_count)
{
    if (yz_local_get_page_count(rel) >= page_count)
        return;
    LockRelationForExtension(rel, ExclusiveLock);

    BlockNumber old_page_count = yz_local_get_page_count(rel);
    if (old_page_count < page_count)
        smgrzeroextend(RelationGetSmgr(rel), MAIN_FORKNUM, old_page_count,
                       (int)(page_count - old_page_count), false);
    UnlockRelationForExtension(rel, ExclusiveLock);
}
