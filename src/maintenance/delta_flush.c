/*
 * The rows keep their numbers, so indexes and tombstones stay valid. The new stripes and the
 * deletion of the delta rows commit together, so a snapshot sees each row exactly once.
 */
#include "maintenance/delta_flush.h"

#include "access/xact.h"

#include "am/base/metapage.h"
#include "am/base/write_counter.h"
#include "am/write/stripe_writer.h"
#include "base/fault_injection.h"
#include "base/temp_context.h"
#include "catalog/snapshot_age.h"
#include "maintenance/compaction_common.h"

void yz_flush_delta(Relation rel, const char *driver_name, YzIoOptions io)
{
    MemoryContext caller = yz_push_temp_context();
    YzTableSnapshot table_snapshot = yz_compaction_begin_step(rel);
    YzStripeWriter *writer = nullptr;
    YzDeltaScan scan;

    yz_delta_scan_begin(&scan, table_snapshot.storage, 0, yz_storage_get_row_limit(rel));
    while (yz_table_snapshot_next_delta(&table_snapshot, &scan)) {
        if (!yz_compaction_can_move_rows(&scan.xacts))
            continue;
        if (writer == nullptr)
            writer =
                yz_stripe_writer_create(rel, &(YzWriterOptions){.cid = GetCurrentCommandId(true),
                                                                .moved = true,
                                                                .driver = driver_name,
                                                                .io = io});

        YzRowImage *image = yz_delta_image_unpack(yz_delta_scan_get_packed_image(&scan));

        yz_stripe_writer_add(writer, rel, scan.row, image);
        yz_delta_delete(scan.catalog_scan.tuple->t_self);
        pfree(image);
    }
    yz_delta_scan_end(&scan);

    if (writer) {
        yz_stripe_writer_finish(writer, rel);
        yz_record_storage_change(table_snapshot.storage, YZ_CHANGE_COMPACTION);
        yz_write_counter_mark_written();
        yz_inject_fault("flush-written");
    }
    yz_compaction_end_step(&table_snapshot);
    yz_pop_temp_context(caller);
}
