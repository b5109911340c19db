/*
 * Adds a Sort by ctid below an UPDATE, DELETE or MERGE that modifies many rows. In any other order,
 * each row would decode its blocks again and write a tombstone of its own.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "am/base/metapage.h"
#include "am/base/relation_kind.h"
#include "am/read/slot.h"
#include "base/attributes.h"
#include "base/compat.h"
#include "executor/executor.h"
#include "format/vector.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "planner/create_plan.h"
#include "planner/dml_sort.h"
#include "utils/typcache.h"

static constexpr int MIN_ROWS_TO_SORT = 1000;

/* Returns the columns of unique and exclusion indexes, numbered as by pull_varattnos. */
static Bitmapset *get_constrained_columns(Relation rel)
{
    Bitmapset *columns = nullptr;
    ListCell *cell;

    foreach (cell, RelationGetIndexList(rel)) {
        Relation index = index_open(lfirst_oid(cell), AccessShareLock);
        const FormData_pg_index *form = index->rd_index;

        if (form->indisunique || form->indisexclusion) {
            for (int i = 0; i < form->indnkeyatts; i++) {
                if (form->indkey.values[i] != InvalidAttrNumber)
                    columns = bms_add_member(columns, form->indkey.values[i] -
                                                          FirstLowInvalidHeapAttributeNumber);
            }
            pull_varattnos((Node *)list_make2(RelationGetIndexExpressions(index),
                                              RelationGetIndexPredicate(index)),
                           YZ_INDEXED_TABLE, &columns);
        }
        index_close(index, AccessShareLock);
    }
    return columns;
}

static bool is_unique_column_updated(Relation rel, List *columns)
{
    Bitmapset *keys = get_constrained_columns(rel);
    ListCell *cell;

    foreach (cell, columns) {
        if (bms_is_member(lfirst_int(cell) - FirstLowInvalidHeapAttributeNumber, keys))
            return true;
    }
    return false;
}

/*
 * An UPDATE of unique keys may succeed only in the order of its plan. The table's real size is
 * checked because estimates for a small table that was never analyzed are far too high.
 */
static bool can_reorder_rows(const ModifyTable *modify, List *range_table)
{
    int64 ao_row_count = 0;
    bool updates_unique_key = false;
    ListCell *cell;

    foreach (cell, modify->resultRelations) {
        Relation rel = table_open(rt_fetch(lfirst_int(cell), range_table)->relid, NoLock);

        if (yz_is_ao_relation(rel))
            ao_row_count += yz_storage_get_row_limit(rel);
        if (modify->operation == CMD_UPDATE)
            updates_unique_key |= is_unique_column_updated(
                rel, list_nth(modify->updateColnosLists, foreach_current_index(cell)));
        table_close(rel, NoLock);
    }
    return ao_row_count > YZ_BLOCK_MAX_ROWS && !updates_unique_key;
}

/*
 * Appends the tableoid and ctid junk columns with `suffix` to `*keys`. False if there is no ctid.
 */
static bool add_row_identity(List **keys, const Plan *input, const char *suffix)
{
    AttrNumber tableoid_column =
        ExecFindJunkAttributeInTlist(input->targetlist, psprintf("tableoid%s", suffix));
    AttrNumber ctid_column =
        ExecFindJunkAttributeInTlist(input->targetlist, psprintf("ctid%s", suffix));

    if (AttributeNumberIsValid(tableoid_column))
        *keys = lappend_int(*keys, tableoid_column);
    if (AttributeNumberIsValid(ctid_column))
        *keys = lappend_int(*keys, ctid_column);
    return AttributeNumberIsValid(ctid_column);
}

/*
 * Returns NIL if there are no usable keys. The rows that MERGE inserts must keep the order of their
 * source, so every source relation must have a ctid to sort by.
 */
static List *get_sort_keys(const ModifyTable *modify)
{
    List *keys = NIL;
    ListCell *cell;

    if (!add_row_identity(&keys, outerPlan(modify), ""))
        return NIL;
    foreach (cell, modify->operation == CMD_MERGE ? modify->rowMarks : NIL) {
        const PlanRowMark *source = lfirst(cell);

        if (source->rti == source->prti &&
            !add_row_identity(&keys, outerPlan(modify), psprintf("%u", source->rowmarkId)))
            return NIL;
    }
    return keys;
}

static Sort *make_sort(Plan *input, List *keys)
{
    Assert(keys != NIL);

    Sort *sort = makeNode(Sort);
    ListCell *cell;

    sort->plan = (Plan){.type = T_Sort,
                        .startup_cost = input->total_cost,
                        .total_cost = input->total_cost,
                        .plan_rows = input->plan_rows,
                        .plan_width = input->plan_width,
                        .targetlist = yz_make_passthrough_target_list(input),
                        .lefttree = input,
                        .extParam = bms_copy(input->extParam),
                        .allParam = bms_copy(input->extParam)};
    apply_tlist_labeling(sort->plan.targetlist, input->targetlist);

    sort->numCols = list_length(keys);
    sort->sortColIdx = palloc(sort->numCols * sizeof(AttrNumber));
    sort->sortOperators = palloc(sort->numCols * sizeof(Oid));
    sort->collations = palloc0(sort->numCols * sizeof(Oid));
    sort->nullsFirst = palloc0(sort->numCols * sizeof(bool));
    foreach (cell, keys) {
        const TargetEntry *key = list_nth(input->targetlist, lfirst_int(cell) - 1);

        sort->sortColIdx[foreach_current_index(cell)] = key->resno;
        sort->sortOperators[foreach_current_index(cell)] =
            lookup_type_cache(exprType((Node *)key->expr), TYPECACHE_LT_OPR)->lt_opr;
    }
    return sort;
}

/* yz_am_was_used covers the target, which the parser has opened, but not its partitions. */
static bool may_modify_ao_table(const Query *query)
{
    return query->commandType != CMD_SELECT && query->commandType != CMD_INSERT &&
           (yz_am_was_used ||
            rt_fetch(query->resultRelation, query->rtable)->relkind == RELKIND_PARTITIONED_TABLE);
}

/* A volatile function sees the rows modified before the current one, which a Sort would change. */
YZ_HOT_PATH bool yz_can_sort_dml_input(const Query *query)
{
    if (!query->hasModifyingCTE && !may_modify_ao_table(query))
        return false;

    Query below_sort = *query;

    below_sort.mergeActionList = NIL;
    below_sort.returningList = NIL;
    return !contain_volatile_functions((Node *)&below_sort);
}

void yz_sort_dml_input(Plan *plan, List *range_table, int *last_node_id)
{
    if (plan == nullptr || !IsA(plan, ModifyTable) ||
        ((ModifyTable *)plan)->operation == CMD_INSERT)
        return;

    const ModifyTable *modify = (ModifyTable *)plan;
    Plan *input = outerPlan(plan);

    if (input->plan_rows < MIN_ROWS_TO_SORT ||
        (innerPlan(input) == nullptr && !IsA(input, IndexScan)) ||
        !can_reorder_rows(modify, range_table))
        return;

    List *keys = get_sort_keys(modify);

    if (keys != NIL) {
        outerPlan(plan) = &make_sort(input, keys)->plan;
        outerPlan(plan)->plan_node_id = ++*last_node_id;
    }
}
