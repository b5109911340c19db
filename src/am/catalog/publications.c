#include "am/catalog/publications.h"

#include "catalog/partition.h"
#include "catalog/pg_publication.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "base/compat.h"

/* Returns the publications that cover `relid` directly, by its schema or by an ancestor. */
static List *list_covering_publications(Oid relid)
{
    List *tables = get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL;
    /* EXCEPT can name only the root of a partition tree. */
    Oid root = tables != NIL ? llast_oid(tables) : relid;
    List *publications =
        list_difference_oid(GetAllTablesPublications(), GetRelationExcludedPublications(root));
    ListCell *cell;

    tables = lappend_oid(tables, relid);
    foreach (cell, tables) {
        Oid table = lfirst_oid(cell);

        publications = list_concat(publications, GetRelationIncludedPublications(table));
        publications = list_concat(publications, GetSchemaPublications(get_rel_namespace(table)));
    }
    return publications;
}

/* Raises an error if `publications` is not empty and `relid` is a table that can be published. */
static void reject_publications(Oid relid, const List *publications)
{
    if (publications == NIL || get_rel_relkind(relid) != RELKIND_RELATION ||
        get_rel_persistence(relid) != RELPERSISTENCE_PERMANENT)
        return;
    ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("append-optimized table \"%s\" cannot be part of publication \"%s\"",
                   get_rel_name(relid), get_publication_name(linitial_oid(publications), false)),
            errdetail("Logical replication does not see its rows, so subscribers would miss them."),
            errhint("Publish heap tables by name, or keep append-optimized tables in a schema that "
                    "is not published. To move a Citus shard, pass "
                    "shard_transfer_mode => 'block_writes'."));
}

void yz_check_not_published_uncached(Oid relid)
{
    reject_publications(relid, list_covering_publications(relid));
}

void yz_check_not_published_after_detach(Oid relid)
{
    List *ancestors = get_partition_ancestors(relid);

    if (ancestors != NIL)
        reject_publications(relid, GetRelationExcludedPublications(llast_oid(ancestors)));
}

void yz_check_not_published(Relation rel)
{
    PublicationDesc description;

    /*
     * The transient table of a rewrite may replace a materialized view, which is never published.
     */
    if (OidIsValid(rel->rd_rel->relrewrite))
        return;

    RelationBuildPublicationDesc(rel, &description);
    if (description.pubactions.pubinsert || description.pubactions.pubupdate ||
        description.pubactions.pubdelete || description.pubactions.pubtruncate)
        yz_check_not_published_uncached(RelationGetRelid(rel));
}
