/* Lets ALTER TABLE work on a materialized view. */
#ifndef YZ_BASE_INTERNALS_RELKIND_H
#define YZ_BASE_INTERNALS_RELKIND_H

#include "postgres.h"

/*
 * Changes `relid` between RELKIND_MATVIEW and RELKIND_RELATION, visibly to the next command. The
 * caller must hold AccessExclusiveLock, and restore the kind in the same transaction.
 */
void yz_set_relkind(Oid relid, char relkind);

#endif
