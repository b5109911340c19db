/*
 * A leaf partition is due when the upper bound of its ancestor directly below the policy's table is
 * older than the policy's age. A run takes these steps for each policy, each in its own
 * transaction:
 *
 * 1. List the leaves that are due and not yet tiered.
 * 2. For each, convert it to ao_column under AccessExclusiveLock (convert.c).
 * 3. Offload it (offload.c).
 * 4. Record the numbers of moved, postponed and failed leaves.
 *
 * Steps 2 and 3 check under their lock that the leaf is still due. They do not wait for that lock,
 * and are canceled when another backend waits for it. The leaf is then postponed to a later run.
 */
#include "maintenance/tiering.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_partitioned_table.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/partcache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "am/base/relation_kind.h"
#include "am/catalog/options.h"
#include "am/catalog/tiering_runs.h"
#include "base/compat.h"
#include "base/fault_injection.h"
#include "bgworker/worker.h"
#include "maintenance/convert.h"
#include "maintenance/locks.h"
#include "maintenance/offload.h"
#include "proxy_client/client.h"

/* After this long no further partition is started, so that collection can use the worker slot. */
static constexpr int MAX_RUN_MS = 60000;

/* The state of a run for one policy. */
typedef struct TieringRun {
    Oid parent;
    List *leaves; /* those that were due at the start */
    Oid leaf;     /* the one being tiered */
    volatile Oid *locked_table;
    bool is_leaf_moved;
    int moved_count;
    int postponed_count;
    int failed_count;
    char *last_error;
} TieringRun;

/* ---- The policy ---- */

void yz_tiering_reject_table(const char *table_name)
{
    ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
            errmsg("table \"%s\" is not partitioned by range on a date or timestamp", table_name),
            errdetail("A partition's age is that of its upper bound."),
            errhint("Offload other tables with yezzey_offload_relation()."));
}

static void check_partition_key(Relation rel)
{
    PartitionKey key = RelationGetPartitionKey(rel);
    Oid type = key ? getBaseType(get_partition_col_typid(key, 0)) : InvalidOid;

    if (!key || key->strategy != PARTITION_STRATEGY_RANGE ||
        (type != DATEOID && type != TIMESTAMPOID && type != TIMESTAMPTZOID))
        yz_tiering_reject_table(RelationGetRelationName(rel));
    if (rel->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("cannot tier temporary table \"%s\"", RelationGetRelationName(rel)),
                errdetail("Background workers cannot access a session's temporary tables."));
}

/* Returns `interval` as text that is parsed the same way under every IntervalStyle. */
static char *format_interval(const Interval *interval)
{
    int guc_nest_level = NewGUCNestLevel();

    set_config_option("intervalstyle", "postgres", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
                      true, 0, false);

    char *text = DatumGetCString(DirectFunctionCall1(interval_out, PointerGetDatum(interval)));
    AtEOXact_GUC(true, guc_nest_level);
    return text;
}

void yz_tiering_set_policy(Oid parent, const Interval *older_than)
{
    Relation rel = table_open(parent, ShareUpdateExclusiveLock);

    if (older_than) {
        check_partition_key(rel);
        if (DatumGetBool(DirectFunctionCall2(interval_lt, PointerGetDatum(older_than),
                                             PointerGetDatum(&(Interval){}))))
            ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                    errmsg("tiering age \"%s\" must not be negative", format_interval(older_than)));
    }
    yz_options_set(parent, YZ_OPTION_TIER_AFTER,
                   older_than ? format_interval(older_than) : nullptr);
    table_close(rel, NoLock);
}

List *yz_tiering_list_parents(void)
{
    Relation catalog = table_open(PartitionedRelationId, AccessShareLock);
    SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, nullptr, 0, nullptr);
    List *parents = NIL;
    HeapTuple tuple;

    while ((tuple = systable_getnext(scan)) != nullptr) {
        Oid relid = ((Form_pg_partitioned_table)GETSTRUCT(tuple))->partrelid;

        if (yz_options_get(relid, YZ_OPTION_TIER_AFTER))
            parents = lappend_oid(parents, relid);
    }
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    return parents;
}

/* ---- Which partitions are due. None of this takes a lock. ---- */

/*
 * Returns the upper bound of the first key column of `partition`, or nullptr if it has none. Sets
 * `is_inclusive` if rows can equal that bound.
 */
static Const *get_upper_bound(Oid partition, bool *is_inclusive)
{
    HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(partition));
    bool is_null;

    if (!tuple)
        return nullptr;

    Datum stored_bound = SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relpartbound, &is_null);
    PartitionBoundSpec *bound = is_null ? nullptr : stringToNode(TextDatumGetCString(stored_bound));
    ReleaseSysCache(tuple);
    if (!bound || bound->upperdatums == NIL)
        return nullptr;

    /* With more key columns, a row can equal the bound in the first column. */
    *is_inclusive = list_length(bound->upperdatums) > 1;
    return (Const *)linitial_node(PartitionRangeDatum, bound->upperdatums)->value;
}

/* Returns whether all rows of `partition` are older than the interval `age`, by its bound. */
static bool is_partition_older(Oid partition, const char *age)
{
    bool is_inclusive;
    Const *bound = get_upper_bound(partition, &is_inclusive);

    if (!bound)
        return false;

    Oid type = getBaseType(bound->consttype);
    PGFunction compare = type == DATEOID        ? date_cmp_timestamptz
                         : type == TIMESTAMPOID ? timestamp_cmp_timestamptz
                                                : timestamp_cmp;
    Datum interval = DirectFunctionCall3(interval_in, CStringGetDatum(age),
                                         ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
    Datum cutoff = DirectFunctionCall2(timestamptz_mi_interval,
                                       TimestampTzGetDatum(GetCurrentTimestamp()), interval);

    if (is_inclusive && type == DATEOID)
        cutoff = DirectFunctionCall2(timestamptz_mi_interval, cutoff,
                                     PointerGetDatum(&(Interval){.day = 1}));
    return DatumGetInt32(DirectFunctionCall2(compare, bound->constvalue, cutoff)) <= 0;
}

static bool is_leaf_due(Oid parent, Oid leaf)
{
    const char *age = yz_options_get(parent, YZ_OPTION_TIER_AFTER);
    Oid child = leaf;
    ListCell *cell;

    if (!age || get_rel_relkind(leaf) != RELKIND_RELATION)
        return false;
    foreach (cell, get_partition_ancestors(leaf)) {
        if (lfirst_oid(cell) == parent)
            return is_partition_older(child, age);
        child = lfirst_oid(cell);
    }
    return false;
}

static bool is_leaf_tiered(Oid leaf)
{
    const char *policy_name = yz_options_get(leaf, YZ_OPTION_POLICY);
    YzPolicy policy;

    return yz_table_get_access_method(leaf) == get_table_am_oid(YZ_COLUMN_AM, false) &&
           policy_name && yz_policy_parse(policy_name, &policy) && policy != YZ_POLICY_LOCAL;
}

/* ---- The steps, each a transaction ---- */

static void lock_without_waiting(Oid relid, LOCKMODE mode)
{
    if (!ConditionalLockRelationOid(relid, mode))
        ereport(ERROR, errcode(ERRCODE_LOCK_NOT_AVAILABLE),
                errmsg("could not obtain lock on table with OID %u", relid));
}

static List *copy_to_top_context(List *oids)
{
    MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

    oids = list_copy(oids);
    MemoryContextSwitchTo(caller);
    return oids;
}

static void find_parents(void *argument)
{
    List **parents = argument;

    *parents = copy_to_top_context(yz_tiering_list_parents());
    yz_tiering_runs_retain(*parents);
}

static void find_due_leaves(void *argument)
{
    TieringRun *run = argument;
    List *due_leaves = NIL;
    ListCell *cell;

    lock_without_waiting(run->parent, AccessShareLock);

    Relation parent = try_table_open(run->parent, NoLock);
    if (!parent)
        return;
    check_partition_key(parent);
    table_close(parent, NoLock);

    foreach (cell, find_all_inheritors(run->parent, NoLock, nullptr))
        if (is_leaf_due(run->parent, lfirst_oid(cell)) && !is_leaf_tiered(lfirst_oid(cell)))
            due_leaves = lappend_oid(due_leaves, lfirst_oid(cell));

    /* Do not rewrite partitions that could not be offloaded afterwards. */
    if (due_leaves != NIL)
        yz_proxy_require_settings();
    run->leaves = copy_to_top_context(due_leaves);
}

static void convert_leaf(void *argument)
{
    TieringRun *run = argument;

    if (yz_table_get_access_method(run->leaf) == get_table_am_oid(YZ_COLUMN_AM, false))
        return;
    lock_without_waiting(run->leaf, AccessExclusiveLock);
    if (!is_leaf_due(run->parent, run->leaf))
        return;
    *run->locked_table = run->leaf;
    yz_convert_to_columns(run->leaf);
    yz_inject_fault("tier-converted");
}

static void offload_leaf(void *argument)
{
    TieringRun *run = argument;

    lock_without_waiting(run->leaf, ShareUpdateExclusiveLock);
    run->is_leaf_moved = is_leaf_due(run->parent, run->leaf);
    if (!run->is_leaf_moved)
        return;
    yz_enable_lock_conflict_cancel(run->leaf, ShareUpdateExclusiveLock);
    yz_table_set_policy(run->leaf, YZ_POLICY_REMOTE_ALWAYS, false);
}

static void record_outcome(void *argument)
{
    const TieringRun *run = argument;

    yz_tiering_run_record(run->parent,
                          psprintf("%d moved, %d postponed, %d failed", run->moved_count,
                                   run->postponed_count, run->failed_count),
                          run->last_error);
}

/* ---- A run ---- */

/* Runs `step` in a transaction. If it fails, counts that in `run` and returns false. */
static bool run_step(TieringRun *run, void (*step)(void *argument))
{
    ErrorData *error = yz_try_in_transaction(step, run);

    *run->locked_table = InvalidOid;
    if (!error)
        return true;

    /* The launcher reports a lock conflict during a rewrite by a query cancel. */
    if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
        error->sqlerrcode = ERRCODE_LOCK_NOT_AVAILABLE;
    yz_worker_log_failure("tier a partition", error);
    if (error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE) {
        run->postponed_count++;
    } else {
        run->failed_count++;
        run->last_error = error->detail ? psprintf("%s: %s", error->message, error->detail)
                                        : pstrdup(error->message);
    }
    FreeErrorData(error);
    return false;
}

/*
 * Returns false if a leaf of `parent` was postponed. The first leaf is tried even after `deadline`.
 */
static bool apply_policy(Oid parent, TimestampTz deadline, volatile Oid *locked_table)
{
    TieringRun run = {.parent = parent, .locked_table = locked_table};
    ListCell *cell;

    run_step(&run, find_due_leaves);
    foreach (cell, run.leaves) {
        run.leaf = lfirst_oid(cell);
        if (foreach_current_index(cell) > 0 && GetCurrentTimestamp() > deadline)
            run.postponed_count++;
        else if (run_step(&run, convert_leaf) && run_step(&run, offload_leaf))
            run.moved_count += run.is_leaf_moved;
    }
    run_step(&run, record_outcome);
    return run.postponed_count == 0;
}

bool yz_tiering_run(volatile Oid *locked_table)
{
    TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), MAX_RUN_MS);
    List *parents = NIL;
    ListCell *cell;
    ErrorData *error = yz_try_in_transaction(find_parents, &parents);
    bool is_complete = true;

    Assert(!OidIsValid(*locked_table));
    if (error) {
        yz_worker_log_failure("find tiering policies", error);
        return false;
    }
    foreach (cell, parents)
        is_complete &= apply_policy(lfirst_oid(cell), deadline, locked_table);
    return is_complete;
}
