/* Relies on a materialized view differing from a table only in relkind and its rewrite rule. */
#include "base/internals/relkind.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_class.h"
#include "utils/syscache.h"

void yz_set_relkind(Oid relid, char relkind)
{
    Relation classes = table_open(RelationRelationId, RowExclusiveLock);
    HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

    if (!HeapTupleIsValid(row))
        elog(ERROR, "cache lookup failed for relation %u", relid);

    Form_pg_class form = (Form_pg_class)GETSTRUCT(row);

    Assert(form->relkind == RELKIND_RELATION || form->relkind == RELKIND_MATVIEW);
    Assert(relkind == RELKIND_RELATION || relkind == RELKIND_MATVIEW);
    form->relkind = relkind;
    CatalogTupleUpdate(classes, &row->t_self, row);
    table_close(classes, RowExclusiveLock);
    CommandCounterIncrement();
}
