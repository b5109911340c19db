/*
 * ROLLUP, CUBE and GROUPING SETS. A partial batch aggregate groups by all the keys at once, and
 * PostgreSQL's node combines those groups into each set, as it would those of parallel workers.
 *
 * Paths cannot express that, so the path has a Material node as a placeholder for the partial
 * aggregate, and this file replaces it in the finished plan.
 */
#include "postgres.h"

#include "base/compat.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planner.h"
#include "optimizer/tlist.h"
#include "planner/create_plan.h"
#include "planner/grouping_sets.h"

typedef struct SplitContext {
    List *target_list; /* of the partial aggregate: its input's columns, then the states */
    Bitmapset *referenced_columns; /* the input columns that are read above it */
} SplitContext;

/* Turns each aggregate into one that combines a new output of the partial aggregate. */
static Node *split_aggrefs(Node *node, void *argument)
{
    SplitContext *split = argument;

    if (node != nullptr && IsA(node, Var))
        split->referenced_columns =
            bms_add_member(split->referenced_columns, ((Var *)node)->varattno);
    if (node == nullptr || !IsA(node, Aggref))
        return expression_tree_mutator(node, split_aggrefs, argument);

    Aggref *partial = copyObjectImpl(node);
    Aggref *final = copyObjectImpl(node);

    mark_partial_aggref(partial, AGGSPLIT_INITIAL_SERIAL);
    mark_partial_aggref(final, AGGSPLIT_FINAL_DESERIAL);

    TargetEntry *state = tlist_member((Expr *)partial, split->target_list);

    if (state == nullptr) {
        split->target_list = yz_append_target_entry(split->target_list, (Expr *)partial);
        state = llast(split->target_list);
    }
    final->args = yz_append_target_entry(NIL, (Expr *)makeVarFromTargetEntry(OUTER_VAR, state));
    final->aggfilter = nullptr;
    return (Node *) final;
}

/* Gives `partial` the keys of every rollup. */
static void collect_keys(Agg *partial, Agg *sets, SplitContext *split)
{
    const int max_key_count = list_length(split->target_list);
    Bitmapset *keys = nullptr;
    ListCell *cell;

    partial->grpColIdx = palloc(sizeof(AttrNumber) * max_key_count);
    partial->grpOperators = palloc(sizeof(Oid) * max_key_count);
    partial->grpCollations = palloc(sizeof(Oid) * max_key_count);
    foreach (cell, lappend(list_copy(sets->chain), sets)) {
        const Agg *rollup = lfirst(cell);

        for (int i = 0; i < rollup->numCols; i++) {
            if (bms_is_member(rollup->grpColIdx[i], keys))
                continue;
            keys = bms_add_member(keys, rollup->grpColIdx[i]);
            partial->grpColIdx[partial->numCols] = rollup->grpColIdx[i];
            partial->grpOperators[partial->numCols] = rollup->grpOperators[i];
            partial->grpCollations[partial->numCols++] = rollup->grpCollations[i];
        }
    }
    partial->aggstrategy = keys != nullptr ? AGG_HASHED : AGG_PLAIN;
    split->referenced_columns = bms_add_members(split->referenced_columns, keys);
}

Plan *yz_find_partial_agg_placeholder(const Agg *sets)
{
    Assert(sets->groupingSets != NIL);

    Plan *plan = outerPlan(sets);

    while ((IsA(plan, Sort) || IsA(plan, Gather)) && yz_is_passthrough_plan(plan))
        plan = outerPlan(plan);
    return IsA(plan, Material) && yz_is_passthrough_plan(plan) ? plan : nullptr;
}

/*
 * The aggregates' arguments move down to `plan`, which must be rescanned if their parameters
 * change.
 */
static void inherit_parameters(Plan *plan, const Agg *sets)
{
    plan->extParam = bms_union(plan->extParam, sets->plan.allParam);
    plan->allParam = bms_union(plan->allParam, sets->plan.allParam);
}

bool yz_split_grouping_sets(Agg *sets, Plan *placeholder, Plan *input)
{
    Assert(IsA(placeholder, Material));

    SplitContext split = {list_copy(placeholder->targetlist)};
    List *target_list = (List *)split_aggrefs((Node *)sets->plan.targetlist, &split);
    List *quals = (List *)split_aggrefs((Node *)sets->plan.qual, &split);
    Agg partial = {.plan = *placeholder, .aggsplit = AGGSPLIT_INITIAL_SERIAL};
    ListCell *cell;

    collect_keys(&partial, sets, &split);
    partial.plan.targetlist = NIL;
    foreach (cell, split.target_list) {
        const TargetEntry *entry = lfirst(cell);
        const Var *column = (const Var *)entry->expr;

        /* Unreferenced columns become nulls, because keys and GROUPING() refer to positions. */
        if (IsA(column, Var) && !bms_is_member(entry->resno, split.referenced_columns))
            partial.plan.targetlist = yz_append_target_entry(
                partial.plan.targetlist,
                (Expr *)makeNullConst(column->vartype, column->vartypmod, column->varcollid));
        else
            partial.plan.targetlist = yz_append_target_entry(partial.plan.targetlist, entry->expr);
    }
    inherit_parameters(&partial.plan, sets);

    CustomScan *node = yz_convert_aggregate(&partial, input);
    Plan *parent = &sets->plan;

    if (node == nullptr)
        return false;
    while (outerPlan(parent) != placeholder) {
        parent = outerPlan(parent);
        parent->targetlist = yz_make_passthrough_target_list(&node->scan.plan);
        inherit_parameters(parent, sets);
    }
    outerPlan(parent) = &node->scan.plan;
    sets->plan.targetlist = target_list;
    sets->plan.qual = quals;
    sets->aggsplit = AGGSPLIT_FINAL_DESERIAL;
    return true;
}
