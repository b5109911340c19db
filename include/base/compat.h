/* Every difference between PostgreSQL 15 to 19: code uses the newest API, backfilled here. */
#ifndef YZ_BASE_COMPAT_H
#define YZ_BASE_COMPAT_H

#include "postgres.h"

/* ---- base ---- */

#if PG_VERSION_NUM < 190000
#include "storage/lwlock.h"
/* Only this process and those that it forks know `name`, which must outlive them. */
static inline int yz_make_named_tranche(const char *name)
{
    int tranche = LWLockNewTrancheId();

    LWLockRegisterTranche(tranche, name);
    return tranche;
}
#define LWLockNewTrancheId(name) yz_make_named_tranche(name)
#endif

/* ---- catalog ---- */

/* Only late minor releases of the older versions have this function. */
#if PG_VERSION_NUM < 190000
#include "access/xlog.h"
#include "access/xlog_internal.h"
static inline XLogRecPtr yz_get_insert_end_lsn(void)
{
    XLogRecPtr next = GetXLogInsertRecPtr();

    if (XLogSegmentOffset(next, wal_segment_size) == SizeOfXLogLongPHD)
        return next - SizeOfXLogLongPHD;
    if (next % XLOG_BLCKSZ == SizeOfXLogShortPHD)
        return next - SizeOfXLogShortPHD;
    return next;
}
#define GetXLogInsertEndRecPtr yz_get_insert_end_lsn
#endif

#if PG_VERSION_NUM < 160000
#define RelFileLocator RelFileNode
#define rd_locator rd_node
#define relNumber relNode
#define spcOid spcNode
#define RelidByRelfilenumber RelidByRelfilenode
#define YZ_RELFILENUMBERMAP_H "utils/relfilenodemap.h"
#define yz_simple_heap_update(heap, tid, tuple) simple_heap_update(heap, tid, tuple)
#else
#include "varatt.h"
#define YZ_RELFILENUMBERMAP_H "utils/relfilenumbermap.h"
#define yz_simple_heap_update(heap, tid, tuple)                                                    \
    simple_heap_update(heap, tid, tuple, &(TU_UpdateIndexes){TU_None})
#endif

#if PG_VERSION_NUM < 180000
#define MinSizeOfHeapInplace SizeOfHeapInplace
#define yz_index_beginscan(heap, index, snapshot, keys)                                            \
    index_beginscan(heap, index, snapshot, keys, 0)
#elif PG_VERSION_NUM < 190000
#define yz_index_beginscan(heap, index, snapshot, keys)                                            \
    index_beginscan(heap, index, snapshot, NULL, keys, 0)
#else
#define yz_index_beginscan(heap, index, snapshot, keys)                                            \
    index_beginscan(heap, index, snapshot, NULL, keys, 0, SO_NONE)
#endif

#if PG_VERSION_NUM < 190000
#define GetRelationIncludedPublications GetRelationPublications
#define GetRelationExcludedPublications(relid) ((void)(relid), NIL)
#define yz_heap_delete(heap, tid, cid, failure)                                                    \
    heap_delete(heap, tid, cid, InvalidSnapshot, false, failure, false)
#else
#define yz_heap_delete(heap, tid, cid, failure)                                                    \
    heap_delete(heap, tid, cid, 0, InvalidSnapshot, false, failure)
#endif

#if PG_VERSION_NUM < 170000
#define yz_lock_held_by_me(tag, mode) LockHeldByMe(tag, mode)
#else
#define yz_lock_held_by_me(tag, mode) LockHeldByMe(tag, mode, false)
#endif

/* old_snapshot_threshold was removed in 17. */
#if PG_VERSION_NUM < 170000
#include "access/transam.h"
#include "storage/spin.h"
#include "utils/old_snapshot.h"
#include "utils/snapmgr.h"
#define YZ_ERRCODE_SNAPSHOT_TOO_OLD ERRCODE_SNAPSHOT_TOO_OLD
#define yz_is_early_pruning_enabled() OldSnapshotThresholdActive()
/*
 * Core sets both thresholds before it prunes. `snapshot` has that `xmin`, or is null for the oldest
 * snapshot of this backend.
 */
static inline bool yz_has_early_pruning_passed(TransactionId xmin, Snapshot snapshot)
{
    SpinLockAcquire(&oldSnapshotControl->mutex_threshold);
    TransactionId xid_limit = oldSnapshotControl->threshold_xid;
    TimestampTz time_limit = oldSnapshotControl->threshold_timestamp;
    SpinLockRelease(&oldSnapshotControl->mutex_threshold);

    if (snapshot == nullptr)
        snapshot = GetOldestSnapshot();
    return (TransactionIdIsNormal(xid_limit) && TransactionIdPrecedes(xmin, xid_limit)) ||
           (snapshot != nullptr && snapshot->whenTaken < time_limit);
}
#else
#define YZ_ERRCODE_SNAPSHOT_TOO_OLD ERRCODE_INTERNAL_ERROR
#define yz_is_early_pruning_enabled() false
#define yz_has_early_pruning_passed(xmin, snapshot) ((void)(xmin), false)
#endif

/* ---- smgr ---- */

#if PG_VERSION_NUM < 160000
#define RelationSetNewRelfilenumber RelationSetNewRelfilenode
#define rd_newRelfilelocatorSubid rd_newRelfilenodeSubid
#define smgrzeroextend(file, fork, first, count, skip_sync)                                        \
    for (int page_ = 0; page_ < (count); page_++)                                                  \
    smgrextend(file, fork, (first) + page_, (PGAlignedBlock){{0}}.data, skip_sync)
#endif

/* ---- proxy ---- */

#if PG_VERSION_NUM < 170000
/* Before 17 all waits of extensions have one name. */
#define WaitEventExtensionNew(name) ((void)(name), PG_WAIT_EXTENSION)
#endif

#if PG_VERSION_NUM < 180000
#define YZ_EXECUTOR_RUN_PARAMETERS                                                                 \
    QueryDesc *query, ScanDirection direction, uint64 count, bool once
#define YZ_EXECUTOR_RUN_ARGUMENTS query, direction, count, once
#else
#define YZ_EXECUTOR_RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count
#define YZ_EXECUTOR_RUN_ARGUMENTS query, direction, count
#endif

/* ---- am ---- */

#if PG_VERSION_NUM < 160000
#define TU_UpdateIndexes bool
#define TU_None false
#define TU_All true
#define relation_set_new_filelocator relation_set_new_filenode
#define yz_count_update(rel) pgstat_count_heap_update(rel, false)
#define yz_dead_tuples(statistics) ((statistics)->n_dead_tuples)
#define yz_set_index_table(info, rel) ((void)0)
#else
#define yz_count_update(rel) pgstat_count_heap_update(rel, false, false)
#define yz_dead_tuples(statistics) ((statistics)->dead_tuples)
#define yz_set_index_table(info, rel) ((info)->heaprel = (rel))
#endif

#if PG_VERSION_NUM < 170000
#define YZ_ANALYZE_BLOCK_PARAMETERS BlockNumber page, BufferAccessStrategy strategy
#define yz_analyze_takes_page() true
#define YZ_SLOT_OWNERSHIP_CALLBACK(function)
#else
#define YZ_ANALYZE_BLOCK_PARAMETERS ReadStream *stream
#define yz_analyze_takes_page()                                                                    \
    (read_stream_next_block(stream, &(BufferAccessStrategy){NULL}) != InvalidBlockNumber)
#define YZ_SLOT_OWNERSHIP_CALLBACK(function) .is_current_xact_tuple = (function),
#endif

/* Before 17, ANALYZE prefetches the pages that it samples from the table's file. */
#define YZ_ANALYZE_PREFETCHES (PG_VERSION_NUM < 170000)

/* From 18 on, the access method steps through a bitmap itself, and core prefetches nothing. */
#define YZ_METHOD_ITERATES_BITMAP (PG_VERSION_NUM >= 180000)

#if PG_VERSION_NUM < 180000
#define yz_form_minimal_tuple(desc, values, nulls) heap_form_minimal_tuple(desc, values, nulls)
#define YZ_MINIMAL_TUPLE_PARAMETER
#define YZ_MINIMAL_TUPLE_ARGUMENT
#define YZ_NO_VISIBLE_PAGES 0
#define yz_stop_bitmap_prefetch(state) ((state)->prefetch_maximum = 0)
#else
#define yz_form_minimal_tuple(desc, values, nulls) heap_form_minimal_tuple(desc, values, nulls, 0)
#define YZ_MINIMAL_TUPLE_PARAMETER , Size extra
#define YZ_MINIMAL_TUPLE_ARGUMENT , extra
#define YZ_NO_VISIBLE_PAGES 0, 0
#define yz_stop_bitmap_prefetch(state) ((void)0)
#endif

#if PG_VERSION_NUM < 180000
#define yz_report_vacuum(rel, live, dead, start)                                                   \
    pgstat_report_vacuum(RelationGetRelid(rel), false, live, dead)
#elif PG_VERSION_NUM < 190000
#define yz_report_vacuum(rel, live, dead, start)                                                   \
    pgstat_report_vacuum(RelationGetRelid(rel), false, live, dead, start)
#else
#define yz_report_vacuum pgstat_report_vacuum
#endif

/* yz_is_changing_partition is for a function that has YZ_DELETE_PARAMETERS. */
#if PG_VERSION_NUM < 190000
typedef int YzInsertOptions;
#define YZ_DELETE_PARAMETERS                                                                       \
    Snapshot snapshot, Snapshot crosscheck, bool wait, TM_FailureData *failure,                    \
        bool changing_partition
#define yz_is_changing_partition() changing_partition
#define YZ_UPDATE_SNAPSHOT_PARAMETERS Snapshot snapshot
#define YZ_INDEX_FETCH_PARAMETERS Relation rel
#define YZ_ANALYZE_ROW_PARAMETERS TableScanDesc base, TransactionId oldest_xmin
#define YZ_CLUSTER_HORIZON_PARAMETERS TransactionId oldest_xmin
#define YZ_VACUUM_PARAMETER VacuumParams *params
#define PROGRESS_REPACK_HEAP_TUPLES_INSERTED PROGRESS_CLUSTER_HEAP_TUPLES_WRITTEN
#define yz_table_beginscan(rel, snapshot) table_beginscan(rel, snapshot, 0, nullptr)
#else
typedef uint32 YzInsertOptions;
#define YZ_DELETE_PARAMETERS                                                                       \
    uint32 options, Snapshot snapshot, Snapshot crosscheck, bool wait, TM_FailureData *failure
#define yz_is_changing_partition() ((options & TABLE_DELETE_CHANGING_PARTITION) != 0)
#define YZ_UPDATE_SNAPSHOT_PARAMETERS uint32 options, Snapshot snapshot
#define YZ_INDEX_FETCH_PARAMETERS Relation rel, uint32 flags
#define YZ_ANALYZE_ROW_PARAMETERS TableScanDesc base
#define YZ_CLUSTER_HORIZON_PARAMETERS TransactionId oldest_xmin, Snapshot concurrent_snapshot
#define YZ_VACUUM_PARAMETER const VacuumParams *params
#define yz_table_beginscan(rel, snapshot) table_beginscan(rel, snapshot, 0, nullptr, SO_NONE)
#endif

/* ---- exec ---- */

#if PG_VERSION_NUM < 160000
/* 15 declares these callbacks with empty parentheses, which mean (void) in C23. */
#include "nodes/nodeFuncs.h"
#define yz_cast_callback(result, callback) ((result (*)(void))(pg_funcptr_t)(callback))
#define expression_tree_walker(node, walker, context)                                              \
    expression_tree_walker(node, yz_cast_callback(bool, walker), context)
#define query_tree_walker(query, walker, context, flags)                                           \
    query_tree_walker(query, yz_cast_callback(bool, walker), context, flags)
#define expression_tree_mutator(node, mutator, context)                                            \
    expression_tree_mutator(node, yz_cast_callback(Node *, mutator), context)
#define planstate_tree_walker(state, walker, context)                                              \
    planstate_tree_walker(state, yz_cast_callback(bool, walker), context)
#endif

#if PG_VERSION_NUM < 160000
#ifndef object_aclcheck /* for functions only */
#define object_aclcheck(class, object, role, mode) pg_proc_aclcheck(object, role, mode)
#endif
#define yz_group_clause(root) ((root)->parse->groupClause)
#define yz_distinct_clause(root) ((root)->parse->distinctClause)
#define yz_tuples_returned(rel) ((rel)->pgstat_info->t_counts.t_tuples_returned)
#define BufFileReadExact(file, buffer, size)                                                       \
    do {                                                                                           \
        if (BufFileRead(file, buffer, size) != (size))                                             \
            elog(ERROR, "could not read from temporary file");                                     \
    } while (0)
#else
#include "varatt.h"
#define yz_group_clause(root) ((root)->processed_groupClause)
#define yz_distinct_clause(root) ((root)->processed_distinctClause)
#define yz_tuples_returned(rel) ((rel)->pgstat_info->counts.tuples_returned)
#endif

#if PG_VERSION_NUM < 180000
#define yz_collation_is_c(collation) lc_collate_is_c(collation)
#define YZ_EXPLAIN_H "commands/explain.h"
#define yz_disable_path(path)                                                                      \
    ((path)->startup_cost += disable_cost, (path)->total_cost += disable_cost)
#define yz_recount_disabled_nodes(path, old_input, new_input) ((void)0)
#else
#define yz_collation_is_c(collation) (pg_newlocale_from_collation(collation)->collate_is_c)
#include "commands/explain_format.h"
#define YZ_EXPLAIN_H "commands/explain_state.h"
#define yz_disable_path(path) ((path)->disabled_nodes++)
#define yz_recount_disabled_nodes(path, old_input, new_input)                                      \
    ((path)->disabled_nodes += (new_input)->disabled_nodes - (old_input)->disabled_nodes)
#endif

/* From 19 on, a mask that other extensions may change stands for the enable_* settings. */
#if PG_VERSION_NUM < 190000
#define yz_is_seqscan_enabled(rel, is_partial) enable_seqscan
#define yz_is_hashjoin_enabled(join_extra) enable_hashjoin
#else
#define yz_is_seqscan_enabled(rel, is_partial)                                                     \
    (((rel)->pgs_mask & PGS_SEQSCAN) &&                                                            \
     ((is_partial) || ((rel)->pgs_mask & PGS_CONSIDER_NONPARTIAL)))
#define yz_is_hashjoin_enabled(join_extra) (((join_extra)->pgs_mask & PGS_HASHJOIN) != 0)
#endif

/* Before 19, the serialized states of integer aggregates hold numerics. */
#define YZ_SERIALIZES_INT128 (PG_VERSION_NUM >= 190000)

#if PG_VERSION_NUM < 190000
#define NodeInstrumentation Instrumentation
#define YZ_PLANNER_PARAMETERS                                                                      \
    Query *query, const char *text, int cursor_options, ParamListInfo parameters
#define YZ_PLANNER_ARGUMENTS query, text, cursor_options, parameters
#define yz_create_material_path(rel, input) create_material_path(rel, input)
#else
#define YZ_PLANNER_PARAMETERS                                                                      \
    Query *query, const char *text, int cursor_options, ParamListInfo parameters,                  \
        ExplainState *explain
#define YZ_PLANNER_ARGUMENTS query, text, cursor_options, parameters, explain
#define yz_create_material_path(rel, input) create_material_path(rel, input, true)
#endif

/* ---- maintenance ---- */

/* Parses `text` into `*lsn`. Returns false if it is malformed. */
#include "utils/pg_lsn.h"
#if PG_VERSION_NUM < 190000
static inline bool yz_parse_lsn(const char *text, XLogRecPtr *lsn)
{
    bool is_malformed = false;

    *lsn = pg_lsn_in_internal(text, &is_malformed);
    return !is_malformed;
}
#else
#include "nodes/miscnodes.h"
static inline bool yz_parse_lsn(const char *text, XLogRecPtr *lsn)
{
    ErrorSaveContext errors = {.type = T_ErrorSaveContext};

    *lsn = pg_lsn_in_safe(text, (Node *)&errors);
    return !errors.error_occurred;
}
#endif

#if PG_VERSION_NUM < 160000
#define HeapTupleHeaderAdvanceConflictHorizon HeapTupleHeaderAdvanceLatestRemovedXid
#endif

#if PG_VERSION_NUM < 160000
#include "utils/tuplesort.h"
/* 15 always returns a copy. */
#define tuplesort_getdatum(state, forward, copy, value, is_null, abbreviation)                     \
    tuplesort_getdatum(state, forward, value, is_null, abbreviation)
#endif

#if PG_VERSION_NUM < 170000
#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "utils/syscache.h"
static inline Oid get_rel_relam(Oid relid)
{
    HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
    Oid method = row ? ((Form_pg_class)GETSTRUCT(row))->relam : InvalidOid;

    if (row)
        ReleaseSysCache(row);
    return method;
}
#endif

/* ---- api ---- */

#if PG_VERSION_NUM < 160000
extern PGDLLEXPORT void _PG_init(void); /* NOLINT(bugprone-reserved-identifier) */
#ifndef object_ownercheck               /* for relations only */
#define object_ownercheck(class, object, role) pg_class_ownercheck(object, role)
#endif
#endif

#if PG_VERSION_NUM < 170000
#define yz_alter_object_owner(class, object, owner)                                                \
    do {                                                                                           \
        Relation catalog_ = table_open(class, RowExclusiveLock);                                   \
        AlterObjectOwner_internal(catalog_, object, owner);                                        \
        table_close(catalog_, RowExclusiveLock);                                                   \
    } while (0)
#define ReplaceRoleInInitPriv(old_role, new_role, class, object, column) ((void)0)
#else
#define yz_alter_object_owner AlterObjectOwner_internal
#endif

/* yz_get_view_owner is for a function that has these parameters. */
#if PG_VERSION_NUM < 160000
#define YZ_CHECK_PERMISSIONS_PARAMETERS List *range_table, bool should_raise
#define YZ_CHECK_PERMISSIONS_ARGUMENTS range_table, should_raise
#define yz_get_view_owner(entry) ((entry)->checkAsUser)
#else
#define YZ_CHECK_PERMISSIONS_PARAMETERS List *range_table, List *permissions, bool should_raise
#define YZ_CHECK_PERMISSIONS_ARGUMENTS range_table, permissions, should_raise
#define yz_get_view_owner(entry)                                                                   \
    ((entry)->perminfoindex ? getRTEPermissionInfo(permissions, entry)->checkAsUser : InvalidOid)
#endif

/*
 * CLUSTER is a form of REPACK. yz_get_clustered_relation is the relation that `statement` names to
 * be ordered by an index, or null.
 */
#if PG_VERSION_NUM < 190000
#define RepackStmt ClusterStmt
#define T_RepackStmt T_ClusterStmt
#define yz_get_clustered_relation(statement) ((statement)->relation)
#define YZ_JUMBLE_PARAMETER JumbleState *jumble
#else
#define yz_get_clustered_relation(statement)                                                       \
    ((statement)->usingindex && (statement)->relation ? (statement)->relation->relation : nullptr)
#define YZ_JUMBLE_PARAMETER const JumbleState *jumble
#endif

#define YZ_PARTITIONED_TABLES_HAVE_METHODS (PG_VERSION_NUM >= 170000)

#endif
