/* Makes the rows that ALTER TABLE rewrites visible to every snapshot, as COPY FREEZE does. */
#ifndef YZ_AM_WRITE_FROZEN_REWRITE_H
#define YZ_AM_WRITE_FROZEN_REWRITE_H

#include "postgres.h"

#include "utils/relcache.h"

/*
 * Requests frozen rows for rewrites of table `relid` in the current transaction. Replaces any
 * earlier request. The caller has checked that all snapshots see the same rows of the table.
 */
void yz_request_frozen_rewrite(Oid relid);

/* Returns true if `rel` is the transient table of a rewrite that was requested to be frozen. */
bool yz_is_frozen_rewrite(Relation rel);

#endif
