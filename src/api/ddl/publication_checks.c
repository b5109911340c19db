#include "api/ddl/publication_checks.h"

#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "utils/lsyscache.h"

#include "am/base/relation_kind.h"
#include "am/catalog/publications.h"
#include "api/tables.h"

static void check_tables_not_published(List *relids)
{
    ListCell *cell;

    foreach (cell, relids) {
        if (yz_table_is_append_optimized(lfirst_oid(cell)))
            yz_check_not_published_uncached(lfirst_oid(cell));
    }
}

void yz_check_tree_not_published(Oid relid)
{
    check_tables_not_published(yz_table_list_leaves(relid, NoLock));
}

void yz_check_none_published(void)
{
    if (OidIsValid(get_table_am_oid(YZ_ROW_AM, true)))
        check_tables_not_published(yz_list_relations_of_kind(RELKIND_RELATION));
}

void yz_check_detach_not_publishing(const AlterTableStmt *statement)
{
    /* The grammar allows no other subcommand beside DETACH PARTITION. */
    const AlterTableCmd *command = statement->cmds != NIL ? linitial(statement->cmds) : nullptr;
    ListCell *cell;

    if (command == nullptr || command->subtype != AT_DetachPartition)
        return;

    Oid relid = RangeVarGetRelid(castNode(PartitionCmd, command->def)->name, NoLock, true);

    if (!OidIsValid(relid) || !get_rel_relispartition(relid))
        return;
    foreach (cell, yz_table_list_leaves(relid, NoLock))
        yz_check_not_published_after_detach(lfirst_oid(cell));
}
