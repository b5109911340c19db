/*
 * A search tries the cached stripes, this backend's write buffers, the delta store, the stripe
 * catalog, and last the reservation marks of other backends' write buffers.
 *
 * Maintenance moves a row by deleting one copy and inserting another in the same transaction. A
 * search cannot miss both: this backend's xmin prevents the pruning of any copy deleted since, and
 * a copy deleted earlier has a committed replacement. The xmin retains tombstones that compaction
 * has applied in the same way.
 */
#include "am/mvcc/row_lookup.h"

#include "access/xact.h"
#include "storage/lmgr.h"
#include "storage/proc.h"

#include "am/base/row_image.h"
#include "am/base/row_number.h"
#include "am/mvcc/visibility_cache.h"
#include "am/stripe/stripe_metadata.h"
#include "am/write/write_buffer.h"
#include "catalog/snapshot_age.h"

/*
 * Returns true if the copy with `xacts` is aborted or may be pruned at any time. The xmin of lazy
 * VACUUM prevents no pruning, but its lock excludes maintenance, so it ignores all deleted copies.
 */
static bool is_obsolete(const YzRowSearch *search, const YzTupleXacts *xacts)
{
    if (xacts->inserter.status == YZ_XACT_NONE)
        return true;
    if (xacts->deleter.status != YZ_XACT_COMMITTED || search->should_find_original)
        return false;
    return (MyProc->statusFlags & PROC_IN_VACUUM) ||
           TransactionIdPrecedes(xacts->deleter.xid, MyProc->xmin);
}

/* Records `candidate` if it is the best copy so far. Returns true if the search is complete. */
static bool consider_candidate(YzRowSearch *search, const YzRowLocation *candidate,
                               const YzTupleXacts *xacts)
{
    if (search->snapshot && yz_tuple_is_visible(xacts, search->snapshot)) {
        search->location = *candidate;
        search->is_visible = true;
        return true;
    }
    if (candidate->moved && xacts->inserter.status == YZ_XACT_RUNNING)
        return false;
    if (search->location.kind == YZ_ROW_NOT_FOUND || (search->location.moved && !candidate->moved))
        search->location = *candidate;
    return search->snapshot == nullptr && !(search->should_find_original && candidate->moved);
}

/* Returns true if the search is complete. */
static bool search_delta(YzRowSearch *search, int64 row)
{
    YzDeltaScan scan;
    bool is_complete = false;

    yz_delta_scan_begin(&scan, search->storage, row, row);
    while (!is_complete && yz_delta_scan_next(&scan)) {
        if (is_obsolete(search, &scan.xacts))
            continue;

        YzRowLocation candidate = {.kind = YZ_ROW_IN_DELTA,
                                   .row = row,
                                   .inserter = scan.xacts.inserter,
                                   .delta_tid = scan.catalog_scan.tuple->t_self};

        if (candidate.inserter.status == YZ_XACT_RUNNING)
            candidate.speculative_token = yz_delta_scan_get_speculative_token(&scan);
        is_complete = consider_candidate(search, &candidate, &scan.xacts);
    }
    yz_delta_scan_end(&scan);
    return is_complete;
}

static void search_stripes(YzRowSearch *search, int64 row)
{
    YzStripeScan scan;
    bool is_complete = false;

    yz_stripe_scan_begin_range(&scan, search->storage, row, row);
    while (!is_complete && yz_stripe_scan_next(&scan)) {
        int32 position = is_obsolete(search, &scan.tuple.xacts)
                             ? YZ_NO_POSITION
                             : yz_block_cache_find_position(&scan.tuple, row);

        if (position == YZ_NO_POSITION)
            continue;

        YzRowLocation candidate;

        yz_row_location_set_stripe(&candidate, &scan.tuple, row, position);
        is_complete = consider_candidate(search, &candidate, &scan.tuple.xacts);
    }
    yz_stripe_scan_end(&scan);
}

/* Returns true if any copy of `row` has been found. */
static bool search_catalogs(YzRowSearch *search, int64 row)
{
    if (!search_delta(search, row))
        search_stripes(search, row);
    return search->location.kind != YZ_ROW_NOT_FOUND;
}

static YzXactInfo find_reserving_xact(int64 storage, int64 row)
{
    YzRowMarkList marks = yz_row_mark_cache_lookup(storage, row);

    for (int i = 0; i < marks.count; i++) {
        if (marks.items[i].kind == YZ_MARK_RESERVATION)
            return marks.items[i].xact;
    }
    return (YzXactInfo){YZ_XACT_NONE};
}

static void search_buffers_and_catalogs(YzRowSearch *search, int64 row)
{
    YzRowLocation buffered = {.kind = YZ_ROW_IN_BUFFER, .row = row};

    if (yz_write_buffers_have_row(RelationGetRelid(search->rel), row, &buffered.inserter.cid)) {
        buffered.inserter.status = YZ_XACT_CURRENT;
        buffered.inserter.xid = GetTopTransactionId();
    } else if (search_catalogs(search, row)) {
        return;
    } else {
        buffered.inserter = find_reserving_xact(search->storage, row);
        if (buffered.inserter.status != YZ_XACT_RUNNING) {
            /*
             * The reserving transaction may have flushed and committed since the first search. In
             * lazy VACUUM its reservation may even have been pruned.
             */
            if (buffered.inserter.status == YZ_XACT_COMMITTED ||
                (MyProc->statusFlags & PROC_IN_VACUUM))
                search_catalogs(search, row);
            return;
        }
    }
    consider_candidate(search, &buffered, &(YzTupleXacts){.inserter = buffered.inserter});
}

Snapshot yz_row_search_run(YzRowSearch *search, int64 row)
{
    Assert(search->snapshot == nullptr || search->snapshot->snapshot_type == SNAPSHOT_MVCC);

    Snapshot xmin_snapshot =
        TransactionIdIsValid(MyProc->xmin) ? nullptr : yz_get_latest_snapshot();
    bool should_use_cache = !xmin_snapshot && !search->should_find_original;

    search->storage = yz_storage_get_id(search->rel);
    search->location.kind = YZ_ROW_NOT_FOUND;
    search->is_visible = false;
    if (row == YZ_NO_ROW || search->storage == YZ_NO_STORAGE)
        return xmin_snapshot;
    if (should_use_cache && yz_visibility_cache_find_stripe(search->storage, row, search->snapshot,
                                                            &search->location)) {
        search->is_visible = search->snapshot != nullptr;
        return xmin_snapshot;
    }

    search_buffers_and_catalogs(search, row);
    if (should_use_cache && search->location.kind == YZ_ROW_IN_STRIPE &&
        search->location.inserter.status != YZ_XACT_RUNNING)
        yz_visibility_cache_add_stripe(&search->location);
    return xmin_snapshot;
}

YzRowLocation yz_row_lookup(Relation rel, int64 row)
{
    YzRowSearch search = {.rel = rel};

    UnregisterSnapshot(yz_row_search_run(&search, row));
    return search.location;
}

YzXactInfo yz_row_get_original_inserter(Relation rel, int64 row)
{
    YzRowSearch search = {.rel = rel, .should_find_original = true};

    UnregisterSnapshot(yz_row_search_run(&search, row));
    if (search.location.kind == YZ_ROW_NOT_FOUND || search.location.moved)
        return (YzXactInfo){YZ_XACT_COMMITTED, FrozenTransactionId, FirstCommandId};
    return search.location.inserter;
}

YzRowMark yz_find_tombstone(YzRowMarkList marks)
{
    YzRowMark tombstone = {.xact.status = YZ_XACT_NONE, .next_version = YZ_NO_ROW};

    /* A deleter that was read as running may have aborted, and another may have committed. */
    for (int i = 0; i < marks.count && !yz_xact_is_committed_or_current(&tombstone.xact); i++) {
        if (yz_mark_is_tombstone(marks.items[i].kind))
            tombstone = marks.items[i];
    }
    return tombstone;
}

YzRowMark yz_row_get_tombstone(Relation rel, int64 row)
{
    return yz_find_tombstone(yz_row_mark_cache_lookup(yz_storage_get_id(rel), row));
}

bool yz_row_location_wait_readable(Relation rel, YzRowLocation *location)
{
    while (location->kind != YZ_ROW_NOT_FOUND && location->kind != YZ_ROW_IN_DELTA &&
           location->inserter.status == YZ_XACT_RUNNING) {
        ItemPointerData tid = yz_row_to_tid(location->row);

        XactLockTableWait(location->inserter.xid, rel, &tid, XLTW_FetchUpdated);
        *location = yz_row_lookup(rel, location->row);
    }
    if (location->kind == YZ_ROW_IN_BUFFER) {
        yz_write_buffers_flush_table(RelationGetRelid(rel), InvalidCommandId);
        *location = yz_row_lookup(rel, location->row);
    }
    return location->kind != YZ_ROW_NOT_FOUND;
}

void yz_row_location_fetch(Relation rel, YzRowLocation *location, const YzRowFetchRequest *request)
{
    bool may_abort = location->inserter.status == YZ_XACT_RUNNING;

    yz_row_location_wait_readable(rel, location);
    if (location->kind == YZ_ROW_IN_STRIPE) {
        yz_block_cache_fetch_row(rel, &location->stripe, location->position, request);
        return;
    }

    YzRowImage *image =
        location->kind == YZ_ROW_IN_DELTA
            ? yz_delta_fetch(location->delta_tid, yz_storage_get_id(rel), location->row)
            : nullptr;

    if (!image)
        yz_check_snapshot_age(yz_storage_get_id(rel), nullptr);
    if (image)
        yz_row_image_deform(image, request->desc, request->values, request->nulls);
    else if (may_abort)
        memset(request->nulls, true, request->desc->natts);
    else
        elog(ERROR, "could not fetch row %lld of table \"%s\"", (long long)location->row,
             RelationGetRelationName(rel));
}
