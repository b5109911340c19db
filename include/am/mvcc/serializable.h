/* Reports read-write conflicts on append-optimized tables to serializable snapshot isolation. */
#ifndef YZ_AM_MVCC_SERIALIZABLE_H
#define YZ_AM_MVCC_SERIALIZABLE_H

#include "catalog/xact_status.h"

/*
 * Reports that a read of `rel` under `snapshot` skipped a change by `xact`. Does nothing unless the
 * transaction is serializable and `xact` is concurrent with it.
 */
void yz_check_serializable_conflict_out(Relation rel, const YzXactInfo *xact, Snapshot snapshot);

#endif
