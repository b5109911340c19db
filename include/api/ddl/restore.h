/*
 * Restores dumps made with --no-table-access-method as heap tables. Such a dump still has the
 * extension's table options, and differs from others only in that it never sets
 * default_table_access_method.
 */
#ifndef YZ_API_DDL_RESTORE_H
#define YZ_API_DDL_RESTORE_H

#include "postgres.h"

#include "nodes/parsenodes.h"

/* Whether the session has the settings with which every dump begins. False in pg_upgrade. */
bool yz_is_restoring_dump(void);

/* Call before each SET `statement`, to record whether it sets default_table_access_method. */
void yz_restore_record_setting(const VariableSetStmt *statement);

/* Call for each new table `relid` that has options of the extension. */
void yz_restore_record_table(Oid relid);

/*
 * Call after ATTACH PARTITION of `partition`. A dump creates a partitioned table before it first
 * sets default_table_access_method. If it has still not done so, it has no access methods, and this
 * removes the options of the partitioned tables restored so far.
 */
void yz_restore_finish_attach(Oid partition);

#endif
