/* Statements that process the extension's catalogs together with other relations. */
#ifndef YZ_API_DDL_BULK_MAINTENANCE_H
#define YZ_API_DDL_BULK_MAINTENANCE_H

#include "postgres.h"

#include "nodes/plannodes.h"

/*
 * If `planned` changes several catalogs, takes its locks without risk of a deadlock. If it is a
 * VACUUM, prevents it from truncating a catalog. Returns `planned`, or a modified copy to run
 * instead.
 */
[[nodiscard]] PlannedStmt *yz_prepare_bulk_maintenance(PlannedStmt *planned);

#endif
