/* Logical decoding never sees append-optimized rows, so no publication may hold such a table. */
#ifndef YZ_AM_CATALOG_PUBLICATIONS_H
#define YZ_AM_CATALOG_PUBLICATIONS_H

#include "postgres.h"

#include "utils/relcache.h"

/*
 * Raises an error if a publication covers the append-optimized table `rel`. Uses the relation
 * cache, so it is cheap enough for every writing statement.
 */
void yz_check_not_published(Relation rel);

/*
 * Raises an error if a publication covers the append-optimized table `relid`. Reads the catalogs,
 * for commands that have just changed a publication.
 */
void yz_check_not_published_uncached(Oid relid);

/* Raises an error if only the root of its partition tree excludes `relid` from a publication. */
void yz_check_not_published_after_detach(Oid relid);

#endif
