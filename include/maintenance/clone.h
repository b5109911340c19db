/* Writable copies of tables that share their objects. */
#ifndef YZ_MAINTENANCE_CLONE_H
#define YZ_MAINTENANCE_CLONE_H

#include "postgres.h"

#include "nodes/primnodes.h"

/*
 * Creates the table `name`, owned by the current user, and returns its OID. It is like CREATE TABLE
 * (LIKE `source` INCLUDING ALL), but also has the options, partitions and rows of `source`, and its
 * own sequences. If `name` has no schema, that of `source` is used. Takes its own locks, and checks
 * the privilege to create the table.
 */
Oid yz_clone_table(Oid source, const RangeVar *name);

#endif
