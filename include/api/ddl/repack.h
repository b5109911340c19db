/*
 * pg_repack copies table N to repack.table_N, logs concurrent changes in repack.log_N, and swaps
 * the files. It creates both tables without naming an access method.
 */
#ifndef YZ_API_DDL_REPACK_H
#define YZ_API_DDL_REPACK_H

#include "postgres.h"

#include "nodes/primnodes.h"

/* Returns the access method for `new_table` if it is one of those two tables, or else nullptr. */
char *yz_repack_choose_method(const RangeVar *new_table);

/*
 * If the new append-optimized table `relid` is pg_repack's copy, records the original in its
 * relrewrite, so that the objects released by dropping the copy count as the original's.
 */
void yz_repack_link_copy(Oid relid);

#endif
