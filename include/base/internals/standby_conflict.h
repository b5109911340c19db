/* Recovery conflicts for changes that write no heap WAL record. */
#ifndef YZ_BASE_INTERNALS_STANDBY_CONFLICT_H
#define YZ_BASE_INTERNALS_STANDBY_CONFLICT_H

#include "postgres.h"

#include "access/transam.h"
#include "utils/relcache.h"

/*
 * Makes each standby cancel the queries in this database whose snapshots may not see the effects of
 * `newest_xid` or of an older transaction. Does nothing if standbys cannot read `rel`.
 */
void yz_log_standby_conflict(Relation rel, FullTransactionId newest_xid);

#endif
