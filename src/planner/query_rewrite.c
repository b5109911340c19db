/*
 * SELECT DISTINCT k, max(x) OVER (PARTITION BY k) has one row for each partition, and so is a
 * GROUP BY. As such it keeps no input rows and runs in parallel.
 */
#include "postgres.h"

#include "am/base/relation_kind.h"
#include "base/attributes.h"
#include "base/compat.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "planner/query_rewrite.h"
#include "planner/supported.h"
#include "utils/lsyscache.h"

static bool has_ao_table(const Query *query)
{
    ListCell *entry_cell;
    ListCell *table_cell;

    foreach (entry_cell, query->rtable) {
        const RangeTblEntry *entry = lfirst(entry_cell);

        if (entry->rtekind == RTE_SUBQUERY && has_ao_table(entry->subquery))
            return true;
        if (entry->rtekind != RTE_RELATION)
            continue;
        foreach (table_cell, find_all_inheritors(entry->relid, NoLock, nullptr)) {
            if (yz_is_ao_method(get_rel_relam(lfirst_oid(table_cell))))
                return true;
        }
    }
    return false;
}

static bool has_var_outside_window_function(Node *node, void *context)
{
    if (node == nullptr || IsA(node, WindowFunc))
        return false;
    return IsA(node, Var) || expression_tree_walker(node, has_var_outside_window_function, context);
}

static bool is_partition_key(const TargetEntry *entry, const WindowClause *window)
{
    return entry->ressortgroupref != 0 &&
           get_sortgroupref_clause_noerr(entry->ressortgroupref, window->partitionClause) !=
               nullptr;
}

static bool can_convert_window_to_group_by(const Query *query)
{
    ListCell *cell;

    if (!query->hasWindowFuncs || query->distinctClause == NIL || query->hasDistinctOn ||
        query->hasAggs || query->groupClause != NIL || query->groupingSets != NIL ||
        query->havingQual != nullptr || query->hasTargetSRFs || query->hasSubLinks ||
        list_length(query->windowClause) != 1)
        return false;

    const WindowClause *window = linitial(query->windowClause);

    if (window->partitionClause == NIL || window->orderClause != NIL ||
        !yz_window_spans_partition(window->frameOptions) ||
        contain_volatile_functions((Node *)query->targetList) ||
        !yz_aggregates_are_supported((Node *)query->targetList))
        return false;
    foreach (cell, query->targetList) {
        if (!is_partition_key(lfirst(cell), window) &&
            has_var_outside_window_function(lfirst(cell), nullptr))
            return false;
    }
    return has_ao_table(query);
}

static Node *replace_window_functions(Node *node, void *context)
{
    if (node != nullptr && IsA(node, WindowFunc))
        return (Node *)yz_make_window_aggref((WindowFunc *)node);
    return expression_tree_mutator(node, replace_window_functions, context);
}

YZ_HOT_PATH void yz_rewrite_query(Query *query)
{
    ListCell *cell;

    check_stack_depth();
    foreach (cell, query->rtable) {
        if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_SUBQUERY)
            yz_rewrite_query(lfirst_node(RangeTblEntry, cell)->subquery);
    }
    foreach (cell, query->cteList)
        yz_rewrite_query(castNode(Query, lfirst_node(CommonTableExpr, cell)->ctequery));
    if (!can_convert_window_to_group_by(query))
        return;
    query->groupClause = linitial_node(WindowClause, query->windowClause)->partitionClause;
    query->targetList = (List *)replace_window_functions((Node *)query->targetList, nullptr);
    query->windowClause = NIL;
    query->hasWindowFuncs = false;
    query->hasAggs = true;
}
