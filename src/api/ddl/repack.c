#include "api/ddl/repack.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "am/catalog/options.h"

static constexpr char REPACK_SCHEMA[] = "repack";
static constexpr char COPY_PREFIX[] = "table_";
static constexpr char LOG_PREFIX[] = "log_";

/* Returns table N if `schema`.`name` is repack.<prefix>N; otherwise InvalidOid. */
static Oid find_original_table(const char *schema, const char *name, const char *prefix)
{
    if (!schema || strcmp(schema, REPACK_SCHEMA) != 0 || strncmp(name, prefix, strlen(prefix)) != 0)
        return InvalidOid;

    char *end;
    Oid relid = (Oid)strtoul(name + strlen(prefix), &end, 10);

    return *end == '\0' && get_rel_relkind(relid) == RELKIND_RELATION ? relid : InvalidOid;
}

char *yz_repack_choose_method(const RangeVar *new_table)
{
    Oid original_relid =
        find_original_table(new_table->schemaname, new_table->relname, COPY_PREFIX);

    if (OidIsValid(original_relid))
        return get_am_name(yz_table_get_access_method(original_relid));
    if (OidIsValid(find_original_table(new_table->schemaname, new_table->relname, LOG_PREFIX)))
        return pstrdup("heap");
    return nullptr;
}

void yz_repack_link_copy(Oid relid)
{
    Oid original_relid = find_original_table(get_namespace_name(get_rel_namespace(relid)),
                                             get_rel_name(relid), COPY_PREFIX);

    if (!OidIsValid(original_relid))
        return;

    Relation pg_class = table_open(RelationRelationId, RowExclusiveLock);
    HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));

    Assert(HeapTupleIsValid(tuple));
    ((Form_pg_class)GETSTRUCT(tuple))->relrewrite = original_relid;
    CatalogTupleUpdate(pg_class, &tuple->t_self, tuple);
    table_close(pg_class, RowExclusiveLock);
    CommandCounterIncrement();
}
