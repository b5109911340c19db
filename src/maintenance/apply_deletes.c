/*
 * A tombstone whose transaction precedes the xid horizon is visible to every snapshot, so its rows
 * can be marked as deleted in the data itself:
 *
 * 1. Count the rows of such tombstones, and stop if there are too few.
 * 2. Delete the tombstones from the catalog, and collect their row numbers in a set.
 * 3. Set those rows in each stripe's delete bitmap, and delete a stripe that has no row left.
 * 4. Delete those rows from the delta store.
 *
 * All of it commits together, so a snapshot sees either the tombstones or their effect.
 */
#include "maintenance/apply_deletes.h"

#include "am/base/metapage.h"
#include "am/base/row_set.h"
#include "am/base/write_counter.h"
#include "am/stripe/stripe_metadata.h"
#include "base/bitmap.h"
#include "base/fault_injection.h"
#include "base/temp_context.h"
#include "catalog/snapshot_age.h"
#include "maintenance/compaction_common.h"
#include "maintenance/locks.h"

static bool can_change_all_stripes(List *stripes)
{
    ListCell *cell;

    foreach (cell, stripes) {
        if (!yz_compaction_can_move_rows(&((const YzStripeTuple *)lfirst(cell))->xacts))
            return false;
    }
    return true;
}

/*
 * Returns how many rows the tombstones before `horizon` cover, stopping once it reaches
 * `row_limit`. Sets `has_tombstones` if it finds any tombstone.
 */
static int64 count_applicable_rows(const YzTableSnapshot *table_snapshot, TransactionId horizon,
                                   int64 row_limit, bool *has_tombstones)
{
    YzRowMarkScan scan;
    int64 row_count = 0;

    yz_mark_scan_begin(&scan, table_snapshot->storage, 0, YZ_MAX_ROWS);
    while (row_count < row_limit && yz_table_snapshot_next_tombstone(table_snapshot, &scan)) {
        *has_tombstones = true;
        if (yz_xact_precedes(&scan.xact, horizon))
            row_count += yz_bitmap_count(scan.mark.row_bitmap, 0, YZ_ROW_RANGE_ROWS);
    }
    yz_mark_scan_end(&scan);
    return row_count;
}

/*
 * Deletes the row marks before `horizon`, and returns the rows of the tombstones among them. The
 * others are row locks that updates carried over, and whose transactions have ended.
 */
static YzRowSet *remove_tombstones(const YzTableSnapshot *table_snapshot, TransactionId horizon,
                                   bool *has_remaining_tombstones)
{
    YzRowSet *dead_rows = yz_row_set_create();
    YzRowMarkScan scan;

    *has_remaining_tombstones = false;
    yz_mark_scan_begin(&scan, table_snapshot->storage, 0, YZ_MAX_ROWS);
    while (yz_mark_scan_next(&scan)) {
        bool is_tombstone = yz_mark_is_tombstone(scan.mark.kind);

        yz_check_lock_waiters();
        if (!yz_tuple_is_visible(&scan.xacts, table_snapshot->snapshot))
            continue;
        if (!yz_xact_precedes(&scan.xact, horizon)) {
            *has_remaining_tombstones |= is_tombstone;
            continue;
        }
        if (is_tombstone)
            yz_row_set_add_mark(dead_rows, &scan.mark);
        yz_mark_delete(scan.catalog_scan.tuple->t_self);
    }
    yz_mark_scan_end(&scan);
    return dead_rows;
}

static void apply_to_stripe(const YzStripeTuple *tuple, const YzRowSet *dead_rows)
{
    const YzStripe *stripe = &tuple->stripe;
    int64 row_number = yz_row_set_next(dead_rows, stripe->first_row);

    if (row_number > stripe->last_row)
        return;

    MemoryContext caller = yz_push_temp_context();
    YzStripeMetadata *metadata = yz_stripe_open(tuple, CurrentMemoryContext);
    size_t bitmap_bytes = yz_bitmap_get_size(stripe->row_count);
    uint64 *deleted_bitmap = stripe->deleted_row_count > 0
                                 ? (uint64 *)yz_stripe_get_deleted_bitmap(metadata)
                                 : palloc0(bitmap_bytes);

    for (; row_number <= stripe->last_row;
         row_number = yz_row_set_next(dead_rows, row_number + 1)) {
        int32 position = yz_stripe_find_position(metadata, row_number);

        if (position != YZ_NO_POSITION)
            yz_bitmap_set(deleted_bitmap, position);
    }

    int32 deleted_row_count = (int32)yz_bitmap_count(deleted_bitmap, 0, stripe->row_count);
    Assert(deleted_row_count <= stripe->row_count);
    if (deleted_row_count == stripe->row_count)
        yz_stripe_delete(tuple);
    else if (deleted_row_count > stripe->deleted_row_count)
        yz_stripe_set_deleted(tuple, (YzBytes){deleted_bitmap, bitmap_bytes}, deleted_row_count);
    yz_pop_temp_context(caller);
}

static void apply_to_delta_store(const YzTableSnapshot *table_snapshot, const YzRowSet *dead_rows)
{
    YzDeltaScan scan;

    yz_delta_scan_begin(&scan, table_snapshot->storage, yz_row_set_next(dead_rows, 0), YZ_MAX_ROWS);
    while (yz_table_snapshot_next_delta(table_snapshot, &scan)) {
        if (yz_row_set_contains(dead_rows, scan.row))
            yz_delta_delete(scan.catalog_scan.tuple->t_self);
    }
    yz_delta_scan_end(&scan);
}

bool yz_apply_deletes(Relation rel, int64 min_row_count)
{
    MemoryContext caller = yz_push_temp_context();
    YzTableSnapshot table_snapshot = yz_compaction_begin_step(rel);
    TransactionId horizon = yz_marks_get_xid_horizon();
    bool has_remaining_tombstones = false;

    Assert(min_row_count > 0);
    if (count_applicable_rows(&table_snapshot, horizon, min_row_count, &has_remaining_tombstones) >=
        min_row_count) {
        List *stripes = yz_table_snapshot_list_stripes(&table_snapshot);
        ListCell *cell;

        if (can_change_all_stripes(stripes)) {
            YzRowSet *dead_rows =
                remove_tombstones(&table_snapshot, horizon, &has_remaining_tombstones);

            foreach (cell, stripes) {
                yz_check_lock_waiters();
                apply_to_stripe(lfirst(cell), dead_rows);
            }
            apply_to_delta_store(&table_snapshot, dead_rows);
            yz_record_storage_change(table_snapshot.storage, YZ_CHANGE_COMPACTION);
            yz_write_counter_mark_written();
            yz_inject_fault("fold-written");
        }
    }
    yz_compaction_end_step(&table_snapshot);
    yz_pop_temp_context(caller);
    return has_remaining_tombstones;
}
