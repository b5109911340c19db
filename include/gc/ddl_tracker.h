/*
 * Tracks the effects of DDL that background work depends on, and that our catalogs do not record.
 */
#ifndef YZ_GC_DDL_TRACKER_H
#define YZ_GC_DDL_TRACKER_H

#include "postgres.h"

#include "access/xact.h"
#include "catalog/objectaccess.h"

#include "catalog/commit_lsn.h"

/* Requests shared memory. */
void yz_ddl_tracker_init(void);

/*
 * Returns an upper bound on the LSN and time of every DROP DATABASE and DROP EXTENSION that has
 * become visible. These remove references without writing to the expire index, so another
 * database's row for a shared object can be older than the object's last use.
 *
 * The result is never before the first call after recovery, so make that call early.
 */
YzLsnTimestamp yz_get_last_unrecorded_drop(void);

/*
 * Returns a counter that changes when tables of `database` are created or altered. Databases share
 * counters, so it can also change at other times.
 */
uint32 yz_get_database_ddl_count(Oid database);

/* Publishes the transaction's DDL if `event` ends it. Rejects PREPARE after DROP EXTENSION. */
void yz_ddl_tracker_on_xact_event(XactEvent event);

/* Records that the transaction performs `access` on `object_id` of the catalog `class_id`. */
void yz_ddl_tracker_on_object_access(ObjectAccessType access, Oid class_id, Oid object_id, int);

#endif
