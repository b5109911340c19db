/* The two access methods have the same callbacks, and differ only in the layout of a stripe. */
#include "am/tableam/handler.h"

#include "postgres.h"

#include "am/base/local_driver.h"
#include "am/base/relation_kind.h"
#include "am/base/settings.h"
#include "am/base/write_counter.h"
#include "am/catalog/row_mark_cache.h"
#include "am/read/slot.h"
#include "am/stripe/block_cache.h"
#include "am/tableam/analyze.h"
#include "am/tableam/bitmap_scan.h"
#include "am/tableam/cluster.h"
#include "am/tableam/fetch.h"
#include "am/tableam/hooks.h"
#include "am/tableam/index_build.h"
#include "am/tableam/modify.h"
#include "am/tableam/scan.h"
#include "am/tableam/storage.h"
#include "am/tableam/vacuum.h"
#include "smgr/segment_file.h"

static const TupleTableSlotOps *get_slot_callbacks(Relation)
{
    return &yz_slot_ops;
}

/* Large values are stored inline. */
static bool needs_toast_table(Relation)
{
    return false;
}

static const TableAmRoutine common_routine = {
    .type = T_TableAmRoutine,
    .slot_callbacks = get_slot_callbacks,

    .scan_begin = yz_scan_begin,
    .scan_end = yz_scan_end,
    .scan_rescan = yz_scan_rescan,
    .scan_getnextslot = yz_scan_next,
    .scan_set_tidrange = yz_scan_set_tid_range,
    .scan_getnextslot_tidrange = yz_scan_next_in_tid_range,
    .scan_sample_next_block = yz_sample_next_page,
    .scan_sample_next_tuple = yz_sample_next_row,
    .parallelscan_estimate = yz_parallel_scan_estimate,
    .parallelscan_initialize = yz_parallel_scan_initialize,
    .parallelscan_reinitialize = yz_parallel_scan_reinitialize,

    .index_fetch_begin = yz_index_fetch_begin,
    .index_fetch_reset = yz_index_fetch_reset,
    .index_fetch_end = yz_index_fetch_end,
    .index_fetch_tuple = yz_index_fetch,
    .tuple_fetch_row_version = yz_fetch_row_version,
    .tuple_tid_valid = yz_is_tid_valid,
    .tuple_get_latest_tid = yz_find_latest_tid,
    .tuple_satisfies_snapshot = yz_slot_satisfies_snapshot,

    .tuple_insert = yz_tuple_insert,
    .multi_insert = yz_multi_insert,
    .tuple_insert_speculative = yz_tuple_insert_speculative,
    .tuple_complete_speculative = yz_tuple_complete_speculative,
    .finish_bulk_insert = yz_finish_bulk_insert,
    .tuple_delete = yz_tuple_delete,
    .tuple_update = yz_tuple_update,
    .tuple_lock = yz_tuple_lock,

    .relation_set_new_filelocator = yz_set_new_file,
    .relation_nontransactional_truncate = yz_truncate_in_place,
    .relation_copy_data = yz_copy_file,
    .relation_copy_for_cluster = yz_copy_for_cluster,
    .relation_vacuum = yz_relation_vacuum,
    .index_delete_tuples = yz_index_delete_rows,
    .index_build_range_scan = yz_index_build_scan,
    .index_validate_scan = yz_index_validate_scan,

    .scan_analyze_next_block = yz_analyze_next_page,
    .scan_analyze_next_tuple = yz_analyze_next_row,
    .relation_size = yz_get_logical_size,
    .relation_estimate_size = yz_estimate_size,
    .relation_needs_toast_table = needs_toast_table,
};

void yz_am_init(void)
{
    yz_smgr_register_builtin(&yz_local_driver);
    yz_am_define_settings();
    yz_row_am_routine = common_routine;
    yz_set_bitmap_callbacks(&yz_row_am_routine);
    yz_column_am_routine = yz_row_am_routine;
    yz_write_counter_init();
    yz_row_mark_cache_init();
    yz_block_cache_init();
    yz_am_install_executor_hooks();
}
