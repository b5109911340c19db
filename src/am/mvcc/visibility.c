/*
 * A row has no header with transaction ids. Its inserter is that of the catalog tuple of its stripe
 * or delta row, and its deleter is the inserter of its tombstone. A row is visible to an MVCC
 * snapshot if the snapshot sees one copy of the row and no tombstone. The other snapshot types
 * apply the rules of heapam_visibility.c to the same two transactions.
 *
 * Under SERIALIZABLE, a reader takes its predicate lock and then reads the tombstone again, while a
 * deleter writes its tombstone and then checks for predicate locks. At least one detects the other.
 */
#include "am/mvcc/visibility.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "storage/predicate.h"

#include "am/base/row_number.h"
#include "am/mvcc/serializable.h"
#include "base/fault_injection.h"
#include "catalog/snapshot_age.h"

/* A scan fills its visibility cache only after it has found this many visible rows. */
static constexpr int UNCACHED_LOOKUP_COUNT = 32;

/* Under SERIALIZABLE, also reports conflicts and may update `*tombstone`. */
static bool is_visible_to_mvcc(const YzRowSearch *search, YzRowMark *tombstone)
{
    const YzRowLocation *location = &search->location;

    if (!search->is_visible) {
        if (!location->moved)
            yz_check_serializable_conflict_out(search->rel, &location->inserter, search->snapshot);
        return false;
    }
    if (yz_xact_is_visible(&tombstone->xact, search->snapshot))
        return false;
    if (CheckForSerializableConflictOutNeeded(search->rel, search->snapshot)) {
        ItemPointerData tid = yz_row_to_tid(location->row);
        bool is_own_row = location->inserter.status == YZ_XACT_CURRENT && !location->moved;

        yz_inject_fault("before-predicate-lock");
        PredicateLockTID(search->rel, &tid, search->snapshot,
                         is_own_row ? GetTopTransactionId() : FrozenTransactionId);

        /* A deleter may have checked for predicate locks before this one was taken. */
        *tombstone = yz_row_get_tombstone(search->rel, location->row);
        yz_check_serializable_conflict_out(search->rel, &tombstone->xact, search->snapshot);
    }
    return true;
}

/* Reports a running inserter or deleter in `snapshot`, as HeapTupleSatisfiesDirty does. */
static bool is_visible_to_dirty(const YzRowLocation *location, const YzXactInfo *deleter,
                                Snapshot snapshot)
{
    if (location->inserter.status == YZ_XACT_RUNNING) {
        snapshot->xmin = location->inserter.xid;
        snapshot->speculativeToken = location->speculative_token;
        return true;
    }
    if (deleter->status == YZ_XACT_RUNNING)
        snapshot->xmax = deleter->xid;
    return !yz_xact_is_committed_or_current(deleter);
}

static bool check_found_row(const YzRowSearch *search, Snapshot snapshot, bool *all_dead)
{
    Assert(search->location.kind != YZ_ROW_NOT_FOUND);

    YzRowMark tombstone = yz_row_get_tombstone(search->rel, search->location.row);
    bool is_visible;

    switch (snapshot->snapshot_type) {
    case SNAPSHOT_MVCC:
        is_visible = is_visible_to_mvcc(search, &tombstone);
        break;
    case SNAPSHOT_DIRTY:
        is_visible = is_visible_to_dirty(&search->location, &tombstone.xact, snapshot);
        break;
    case SNAPSHOT_SELF:
        is_visible = yz_xact_is_committed_or_current(&search->location.inserter) &&
                     !yz_xact_is_committed_or_current(&tombstone.xact);
        break;
    case SNAPSHOT_NON_VACUUMABLE:
        is_visible = !yz_xact_is_all_visible(&tombstone.xact);
        break;
    default:
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("table \"%s\" cannot be read during logical decoding",
                       RelationGetRelationName(search->rel)));
    }
    if (all_dead)
        *all_dead = !is_visible && yz_xact_is_all_visible(&tombstone.xact);
    return is_visible;
}

/*
 * A fast path that reads only the tombstone, for the many index entries of a frequently updated
 * row. Returns false if the full test is needed.
 */
static bool is_deleted_for_snapshot(Relation rel, int64 row, Snapshot snapshot, bool *all_dead)
{
    if (row == YZ_NO_ROW || RecoveryInProgress() ||
        (snapshot->snapshot_type != SNAPSHOT_MVCC && snapshot->snapshot_type != SNAPSHOT_DIRTY))
        return false;

    YzXactInfo deleter = yz_row_get_tombstone(rel, row).xact;
    bool is_deleted = snapshot->snapshot_type == SNAPSHOT_MVCC
                          ? yz_xact_is_visible(&deleter, snapshot)
                          : yz_xact_is_committed_or_current(&deleter);

    if (is_deleted && all_dead)
        *all_dead = yz_xact_is_all_visible(&deleter);
    return is_deleted;
}

bool yz_row_is_visible(Relation rel, int64 row, Snapshot snapshot, YzRowLocation *location,
                       bool *all_dead)
{
    if (snapshot->snapshot_type == SNAPSHOT_ANY) {
        *location = yz_row_lookup(rel, row);
        if (all_dead)
            *all_dead = false;
        return location->kind != YZ_ROW_NOT_FOUND;
    }
    if (snapshot->snapshot_type == SNAPSHOT_DIRTY) {
        snapshot->xmin = snapshot->xmax = InvalidTransactionId;
        snapshot->speculativeToken = 0;
    }
    if (is_deleted_for_snapshot(rel, row, snapshot, all_dead)) {
        yz_check_snapshot_age(yz_storage_get_id(rel), snapshot);
        return false;
    }

    YzRowSearch search = {
        .rel = rel, .snapshot = snapshot->snapshot_type == SNAPSHOT_MVCC ? snapshot : nullptr};
    Snapshot xmin_snapshot = yz_row_search_run(&search, row);
    bool is_visible = false;

    if (search.location.kind != YZ_ROW_NOT_FOUND)
        is_visible = check_found_row(&search, snapshot, all_dead);
    else if (all_dead)
        *all_dead = true;
    yz_check_snapshot_age(search.storage, snapshot);
    *location = search.location;
    UnregisterSnapshot(xmin_snapshot);
    return is_visible;
}

bool yz_row_is_dead_to_all(Relation rel, int64 row, TransactionId horizon)
{
    YzRowMark tombstone = yz_row_get_tombstone(rel, row);

    if (yz_xact_is_committed_or_current(&tombstone.xact))
        return yz_xact_precedes(&tombstone.xact, horizon);
    return yz_row_lookup(rel, row).kind == YZ_ROW_NOT_FOUND;
}

bool yz_row_is_visible_cached(YzVisibilityCache *cache, int64 row, Snapshot snapshot,
                              YzRowLocation *location, bool *all_dead)
{
    if (cache->lookup_count < UNCACHED_LOOKUP_COUNT || row == YZ_NO_ROW ||
        snapshot->snapshot_type != SNAPSHOT_MVCC ||
        CheckForSerializableConflictOutNeeded(cache->rel, snapshot)) {
        bool is_visible = yz_row_is_visible(cache->rel, row, snapshot, location, all_dead);

        cache->lookup_count += is_visible;
        return is_visible;
    }

    YzCachedVisibility visibility = yz_visibility_cache_probe(cache, row, snapshot, location);

    /* The cache does not record whether an invisible row is dead to all snapshots. */
    if (visibility == YZ_VISIBILITY_UNKNOWN || (visibility == YZ_VISIBILITY_INVISIBLE && all_dead))
        return yz_row_is_visible(cache->rel, row, snapshot, location, all_dead);
    if (all_dead)
        *all_dead = false;
    return visibility == YZ_VISIBILITY_VISIBLE;
}
