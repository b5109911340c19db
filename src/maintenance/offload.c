/*
 * Most of the data moves while readers and writers continue:
 *
 * 1. Take ShareUpdateExclusiveLock, and move every chunk. An offload also flushes the delta store.
 * 2. Move what was written during step 1.
 * 3. Take a stronger lock, with backoff: AccessExclusiveLock to offload, and ShareRowExclusiveLock,
 *    which blocks only writers, to load.
 * 4. Move what was written during step 2, and set the policy. An offload also replaces the table's
 *    file with an empty one.
 *
 * Only catalog rows and the choice of file change, so a rollback or a crash at any step leaves the
 * table as it was.
 */
#include "maintenance/offload.h"

#include "access/table.h"
#include "access/xact.h"
#include "commands/tablecmds.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "am/base/local_file.h"
#include "am/base/metapage.h"
#include "am/tableam/storage.h"
#include "am/write/stripe_writer.h"
#include "base/compat.h"
#include "base/fault_injection.h"
#include "bgworker/progress.h"
#include "catalog/virtual_index.h"
#include "maintenance/apply_deletes.h"
#include "maintenance/chunk_move.h"
#include "maintenance/compaction_common.h"
#include "maintenance/delta_flush.h"
#include "maintenance/locks.h"
#include "smgr/remote/remote.h"
#include "smgr/segment_file.h"

static const char *get_target_driver_name(Relation rel, YzPolicy policy)
{
    return policy == YZ_POLICY_LOCAL ? yz_get_local_driver_name(rel) : YZ_REMOTE_DRIVER;
}

static void move_table(Relation rel, YzPolicy policy, YzIoOptions io)
{
    if (yz_storage_get_id(rel) == YZ_NO_STORAGE)
        return;
    if (policy != YZ_POLICY_LOCAL) {
        yz_apply_deletes(rel, 1);
        yz_flush_delta(rel, YZ_REMOTE_DRIVER, io);
    }
    yz_release_unused_chunks(rel);
    yz_move_chunks(rel, get_target_driver_name(rel, policy), io);
}

static void move_tables(List *leaves, YzPolicy policy, YzIoOptions io)
{
    ListCell *cell;

    foreach (cell, leaves) {
        Relation rel = table_open(lfirst_oid(cell), NoLock);

        move_table(rel, policy, io);
        table_close(rel, NoLock);
    }
    yz_smgr_sync();
}

/* Returns whether offloading `rel` leaves pages other than the first in its file. */
static bool should_replace_file(Relation rel, YzPolicy policy)
{
    return policy != YZ_POLICY_LOCAL && yz_local_get_page_count(rel) > 1;
}

static int64 count_bytes_to_move(List *leaves, YzPolicy policy)
{
    int64 bytes = 0;
    ListCell *cell;

    foreach (cell, leaves) {
        Relation rel = table_open(lfirst_oid(cell), NoLock);

        if (should_replace_file(rel, policy))
            CheckTableNotInUse(rel, "offload");
        bytes += yz_get_bytes_to_move(rel, get_target_driver_name(rel, policy));
        table_close(rel, NoLock);
    }
    return bytes;
}

/*
 * Returns the `leaves` whose writers must be blocked: their policy changes, or their file is
 * replaced.
 */
static List *list_tables_to_lock(List *leaves, YzPolicy policy)
{
    List *locked_tables = NIL;
    ListCell *cell;

    foreach (cell, leaves) {
        Relation rel = table_open(lfirst_oid(cell), NoLock);
        YzTableOptions options;

        yz_options_read(rel, &options);
        if (options.policy != policy || should_replace_file(rel, policy))
            locked_tables = lappend_oid(locked_tables, lfirst_oid(cell));
        table_close(rel, NoLock);
    }
    return locked_tables;
}

static void finish_table(Oid relid, YzPolicy policy)
{
    Relation rel = table_open(relid, NoLock);

    yz_options_set_policy(rel, policy);
    CommandCounterIncrement();
    if (rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE && should_replace_file(rel, policy)) {
        Assert(CheckRelationLockedByMe(rel, AccessExclusiveLock, false));
        CheckTableNotInUse(rel, "offload");
        yz_relation_drop_stale_storages(rel);
        yz_storage_swap_file(rel);
        yz_inject_fault("offload-swapped");
    }
    table_close(rel, NoLock);
}

typedef struct PolicyChange {
    List *leaves;
    List *parents;
    YzPolicy policy;
    YzIoOptions io;
} PolicyChange;

static void change_policy(void *argument)
{
    const PolicyChange *change = argument;
    List *leaves = change->leaves;
    YzPolicy policy = change->policy;
    bool is_load = policy == YZ_POLICY_LOCAL;
    ListCell *cell;

    move_tables(leaves, policy, change->io);
    yz_inject_fault(is_load ? "load-copied" : "offload-uploaded");

    /* The second pass is short, so few writes are left for the pass under the stronger lock. */
    move_tables(leaves, policy, change->io);

    List *locked_tables = list_tables_to_lock(leaves, policy);

    yz_lock_with_backoff(locked_tables, is_load ? ShareRowExclusiveLock : AccessExclusiveLock);
    move_tables(locked_tables, policy, change->io);
    foreach (cell, list_concat(locked_tables, change->parents))
        finish_table(lfirst_oid(cell), policy);
}

void yz_table_set_policy(Oid relid, YzPolicy policy, bool keep_cached)
{
    bool is_load = policy == YZ_POLICY_LOCAL;
    YzIoOptions io = {YZ_CLASS_MAINTENANCE, .skip_cache = !keep_cached};
    List *parents;
    List *leaves = yz_lock_leaves(relid, &parents);
    ListCell *cell;

    if (!is_load)
        yz_remote_check_ready();
    yz_progress_begin(is_load ? "load" : "offload", relid, count_bytes_to_move(leaves, policy));

    yz_compaction_run_steps(change_policy, &(PolicyChange){leaves, parents, policy, io});
    yz_progress_end();

    foreach (cell, leaves)
        ereport(NOTICE, errmsg(is_load ? "loaded table %s from the store"
                                       : "offloaded table %s to the store",
                               quote_qualified_identifier(
                                   get_namespace_name(get_rel_namespace(lfirst_oid(cell))),
                                   get_rel_name(lfirst_oid(cell)))));
}
