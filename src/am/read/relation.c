#include "am/read/relation.h"

#include "access/detoast.h"
#include "access/xact.h"

#include "am/base/metapage.h"
#include "am/base/write_counter.h"
#include "am/catalog/row_mark_cache.h"
#include "am/mvcc/table_snapshot.h"
#include "am/stripe/stripe_metadata.h"
#include "base/bitmap.h"
#include "base/random.h"
#include "base/temp_context.h"
#include "catalog/index_check.h"
#include "smgr/segment_file.h"

void yz_relation_get_size(Relation rel, Snapshot snapshot, YzRelationSize *size)
{
    YzTableSnapshot table_snapshot = yz_make_table_snapshot(rel, snapshot);
    YzStripeScan stripe_scan;
    YzDeltaScan delta_scan;
    YzRowMarkScan mark_scan;
    int64 stripe_row_count = 0;

    *size = (YzRelationSize){};
    yz_stripe_scan_begin(&stripe_scan, table_snapshot.storage);
    for (; yz_table_snapshot_next_stripe(&table_snapshot, &stripe_scan); size->stripe_count++) {
        stripe_row_count += stripe_scan.tuple.stripe.row_count;
        size->dead_row_count += stripe_scan.tuple.stripe.deleted_row_count;
        size->stripe_bytes += stripe_scan.tuple.stripe.bytes;
        size->raw_bytes += stripe_scan.tuple.stripe.raw_bytes;
    }
    yz_stripe_scan_end(&stripe_scan);

    yz_delta_scan_begin(&delta_scan, table_snapshot.storage, 0, YZ_MAX_ROWS);
    for (; yz_table_snapshot_next_delta(&table_snapshot, &delta_scan); size->delta_row_count++)
        size->delta_bytes +=
            (int64)toast_raw_datum_size(yz_delta_scan_get_packed_image(&delta_scan));
    yz_delta_scan_end(&delta_scan);

    yz_mark_scan_begin(&mark_scan, table_snapshot.storage, 0, YZ_MAX_ROWS);
    while (yz_table_snapshot_next_tombstone(&table_snapshot, &mark_scan))
        size->dead_row_count += yz_bitmap_count(mark_scan.mark.row_bitmap, 0, YZ_ROW_RANGE_ROWS);
    yz_mark_scan_end(&mark_scan);
    size->live_row_count = stripe_row_count + size->delta_row_count - size->dead_row_count;
}

static bool is_aborted_or_all_visible(const YzXactInfo *xact, TransactionId horizon)
{
    return xact->status == YZ_XACT_NONE || yz_xact_precedes(xact, horizon);
}

bool yz_relation_is_all_visible(Relation rel)
{
    TransactionId horizon = yz_marks_get_xid_horizon();
    int64 storage = yz_storage_get_id(rel);
    bool all_visible = true;
    YzStripeScan stripe_scan;
    YzDeltaScan delta_scan;
    YzRowMarkScan mark_scan;

    yz_stripe_scan_begin(&stripe_scan, storage);
    while (all_visible && yz_stripe_scan_next(&stripe_scan))
        all_visible = is_aborted_or_all_visible(&stripe_scan.tuple.xacts.inserter, horizon);
    yz_stripe_scan_end(&stripe_scan);

    yz_delta_scan_begin(&delta_scan, storage, 0, YZ_MAX_ROWS);
    while (all_visible && yz_delta_scan_next(&delta_scan))
        all_visible = is_aborted_or_all_visible(&delta_scan.xacts.inserter, horizon);
    yz_delta_scan_end(&delta_scan);

    yz_mark_scan_begin(&mark_scan, storage, 0, YZ_MAX_ROWS);
    while (all_visible && yz_mark_scan_next(&mark_scan))
        all_visible = !yz_mark_is_tombstone(mark_scan.mark.kind) ||
                      is_aborted_or_all_visible(&mark_scan.xact, horizon);
    yz_mark_scan_end(&mark_scan);
    return all_visible;
}

static void share_stripes(const YzTableSnapshot *table_snapshot, Relation target)
{
    ListCell *cell;

    foreach (cell, yz_table_snapshot_list_stripes(table_snapshot)) {
        const YzStripeTuple *stripe_tuple = lfirst(cell);
        MemoryContext old_context = yz_push_temp_context();

        if (stripe_tuple->stripe.bytes > 0) {
            YzChunk chunk = yz_stripe_get_chunk(table_snapshot->rel, &stripe_tuple->stripe);

            yz_smgr_share(YZ_STORAGE_REF(table_snapshot->rel, YZ_DEFAULT_IO), &chunk,
                          YZ_STORAGE_REF(target, YZ_DEFAULT_IO));
        }
        yz_stripe_copy(stripe_tuple, yz_storage_get_id(target), yz_generate_random_id());
        yz_pop_temp_context(old_context);
    }
}

void yz_relation_share_rows(Relation source, Relation target)
{
    Assert(source->rd_tableam == target->rd_tableam);
    Assert(RelationGetNumberOfAttributes(source) == RelationGetNumberOfAttributes(target));

    YzTableSnapshot table_snapshot = yz_make_table_snapshot(source, GetActiveSnapshot());
    CommandId cid = GetCurrentCommandId(true);
    YzDeltaScan delta_scan;
    YzRowMarkScan mark_scan;

    if (table_snapshot.storage == YZ_NO_STORAGE)
        return;
    yz_check_row_indexes(ERROR);
    yz_check_catalog_indexes("stripe_column", ERROR);

    int64 storage = yz_storage_get_or_create_id(target);

    yz_storage_reserve_rows(target, yz_storage_get_row_limit(source));
    share_stripes(&table_snapshot, target);

    yz_delta_scan_begin(&delta_scan, table_snapshot.storage, 0, YZ_MAX_ROWS);
    while (yz_table_snapshot_next_delta(&table_snapshot, &delta_scan)) {
        YzRowImage *image = yz_delta_image_unpack(yz_delta_scan_get_packed_image(&delta_scan));

        yz_delta_insert(storage, delta_scan.row, YZ_NO_ORIGINAL_XID, image, cid, 0);
        pfree(image);
    }
    yz_delta_scan_end(&delta_scan);

    yz_mark_scan_begin(&mark_scan, table_snapshot.storage, 0, YZ_MAX_ROWS);
    while (yz_table_snapshot_next_tombstone(&table_snapshot, &mark_scan)) {
        mark_scan.mark.kind = YZ_MARK_DELETED;
        mark_scan.mark.original_xid = YZ_NO_ORIGINAL_XID;
        yz_mark_insert(storage, &mark_scan.mark, cid, false);
    }
    yz_mark_scan_end(&mark_scan);
    yz_write_counter_mark_written();
}
