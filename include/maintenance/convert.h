/* Rewrites a table as ao_column, with the same contents for every snapshot. */
#ifndef YZ_MAINTENANCE_CONVERT_H
#define YZ_MAINTENANCE_CONVERT_H

#include "postgres.h"

/*
 * Rewrites `relid`. The caller must hold AccessExclusiveLock, and end the transaction next. Raises
 * ERRCODE_LOCK_NOT_AVAILABLE if some snapshot may not see the table's latest contents.
 */
void yz_convert_to_columns(Oid relid);

#endif
