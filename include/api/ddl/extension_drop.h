/*
 * Every append-optimized table depends on the extension, which depends on its schema, its owner and
 * PL/pgSQL. Dropping one of those must not drop a table that would survive if it were a heap.
 */
#ifndef YZ_API_DDL_EXTENSION_DROP_H
#define YZ_API_DDL_EXTENSION_DROP_H

#include "postgres.h"

#include "nodes/parsenodes.h"

/*
 * Call before the DROP `statement` runs. If it would drop the extension's schema and thereby such a
 * table, moves the extension to pg_catalog. If it would do so by dropping PL/pgSQL, raises an
 * error.
 */
void yz_prepare_drop(const DropStmt *statement);

/*
 * Call before `statement` runs. If it would drop the extension and thereby such a table, transfers
 * the extension to the bootstrap superuser, and moves it to pg_catalog if its schema is dropped
 * too.
 */
void yz_prepare_drop_owned(const DropOwnedStmt *statement);

#endif
