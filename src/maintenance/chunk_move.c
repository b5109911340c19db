#include "maintenance/chunk_move.h"

#include "miscadmin.h"

#include "am/base/metapage.h"
#include "am/base/write_counter.h"
#include "base/fault_injection.h"
#include "base/temp_context.h"
#include "bgworker/progress.h"
#include "maintenance/compaction_common.h"
#include "maintenance/locks.h"
#include "smgr/segment_file.h"

static constexpr int64 PREFETCH_DISTANCE_BYTES = 256 << 20;

static int compare_stripe_to_chunk(const void *key, const void *cell)
{
    const YzStripe *stripe = key;
    const YzChunk *chunk = lfirst((const ListCell *)cell);

    if (stripe->segment != chunk->segment)
        return stripe->segment < chunk->segment ? -1 : 1;
    return (stripe->segment_offset > chunk->offset_start) -
           (stripe->segment_offset < chunk->offset_start);
}

/* Two chunks start at one offset if the second was appended while an index lacked the first. */
static bool has_same_start(const YzChunk *chunk, const YzChunk *other)
{
    return chunk->segment == other->segment && chunk->offset_start == other->offset_start;
}

bool yz_release_unused_chunks(Relation rel)
{
    MemoryContext caller = yz_push_temp_context();
    YzTableSnapshot table_snapshot = yz_compaction_begin_step(rel);
    List *chunks = NIL;
    Bitmapset *visible_chunks =
        nullptr;                      /* indexes in `chunks` whose stripe some snapshot can see */
    Bitmapset *live_chunks = nullptr; /* those of them whose stripe has not been deleted */
    bool has_pending_release = false;
    YzStripeScan scan;
    ListCell *cell;

    /*
     * Chunks are listed first. Each committed together with its stripe, so the later scan of the
     * stripes cannot miss that stripe.
     */
    foreach (cell, yz_chunk_list(table_snapshot.storage)) {
        if (yz_chunk_get_size(lfirst(cell)) > 0 &&
            (chunks == NIL || !has_same_start(llast(chunks), lfirst(cell))))
            chunks = lappend(chunks, lfirst(cell));
    }
    yz_stripe_scan_begin(&scan, table_snapshot.storage);
    while (chunks != NIL && yz_stripe_scan_next(&scan)) {
        const ListCell *chunk_cell = bsearch(&scan.tuple.stripe, chunks->elements, chunks->length,
                                             sizeof(ListCell), compare_stripe_to_chunk);

        if (chunk_cell)
            visible_chunks = bms_add_member(visible_chunks, list_cell_number(chunks, chunk_cell));
        if (chunk_cell && scan.tuple.xacts.deleter.status == YZ_XACT_NONE)
            live_chunks = bms_add_member(live_chunks, list_cell_number(chunks, chunk_cell));
    }
    yz_stripe_scan_end(&scan);

    foreach (cell, chunks) {
        if (bms_is_member(foreach_current_index(cell), visible_chunks)) {
            has_pending_release |= !bms_is_member(foreach_current_index(cell), live_chunks);
        } else {
            yz_smgr_release(YZ_STORAGE_REF(rel, YZ_MAINTENANCE_IO), lfirst(cell));
            yz_write_counter_mark_written();
            yz_inject_fault("retire-deleted");
        }
    }
    yz_compaction_end_step(&table_snapshot);
    yz_pop_temp_context(caller);
    return has_pending_release;
}

static List *list_chunks_to_move(Relation rel, const char *driver_name)
{
    int64 storage_id = yz_storage_get_id(rel);
    List *chunks = storage_id == YZ_NO_STORAGE ? NIL : yz_chunk_list(storage_id);
    List *chunks_to_move = NIL;
    ListCell *cell;

    Assert(driver_name != nullptr);
    foreach (cell, chunks) {
        if (yz_chunk_get_size(lfirst(cell)) > 0 && !yz_chunk_has_driver(lfirst(cell), driver_name))
            chunks_to_move = lappend(chunks_to_move, lfirst(cell));
    }
    return chunks_to_move;
}

int64 yz_get_bytes_to_move(Relation rel, const char *driver_name)
{
    MemoryContext caller = yz_push_temp_context();
    int64 bytes = 0;
    ListCell *cell;

    foreach (cell, list_chunks_to_move(rel, driver_name))
        bytes += yz_chunk_get_size(lfirst(cell));
    yz_pop_temp_context(caller);
    return bytes;
}

int yz_move_chunks(Relation rel, const char *driver_name, YzIoOptions io)
{
    MemoryContext caller = yz_push_temp_context();
    YzTableSnapshot table_snapshot = yz_compaction_begin_step(rel);
    List *chunks = list_chunks_to_move(rel, driver_name);
    int chunk_count = list_length(chunks);
    int64 prefetched_bytes = 0;

    for (int chunk_index = 0, prefetch_index = 0; chunk_index < chunk_count; chunk_index++) {
        const YzChunk *chunk = list_nth(chunks, chunk_index);

        for (; prefetch_index < chunk_count && prefetched_bytes < PREFETCH_DISTANCE_BYTES;
             prefetch_index++) {
            const YzChunk *prefetch_chunk = list_nth(chunks, prefetch_index);

            yz_smgr_prefetch(YZ_STORAGE_REF(rel, io),
                             &(YzChunkRange){prefetch_chunk, 0, yz_chunk_get_size(prefetch_chunk)},
                             1);
            prefetched_bytes += yz_chunk_get_size(prefetch_chunk);
        }
        CHECK_FOR_INTERRUPTS();
        yz_check_lock_waiters();
        yz_smgr_move(YZ_STORAGE_REF(rel, io), chunk, driver_name);
        yz_progress_advance(yz_chunk_get_size(chunk));
        yz_write_counter_mark_written();
        prefetched_bytes -= yz_chunk_get_size(chunk);
    }
    Assert(prefetched_bytes == 0);
    yz_compaction_end_step(&table_snapshot);
    yz_pop_temp_context(caller);
    return chunk_count;
}
