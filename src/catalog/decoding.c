/*
 * HEAP_INSERT_NO_LOGICAL hides the catalogs' inserts, but the server decodes every update and
 * delete. A filter hides those from every output plugin, also in WAL that an earlier version wrote.
 */
#include "catalog/decoding.h"

#include "base/internals/decoding_filter.h"
#include "catalog/catalog_access.h"

/* Whether `relation`, which transaction `xid` changed, is a catalog. Caches the last match. */
static bool is_catalog(TransactionId xid, Relation relation)
{
    static TransactionId cached_xid;
    static Oid cached_catalog;

    if (relation->rd_rel->relkind != RELKIND_MATVIEW)
        return false;
    if (xid != cached_xid || RelationGetRelid(relation) != cached_catalog) {
        cached_catalog = yz_get_catalog_of_relation(RelationGetRelid(relation));
        cached_xid = xid;
    }
    return OidIsValid(cached_catalog);
}

void yz_decoding_init(void)
{
    yz_set_decoding_filter(is_catalog);
}
