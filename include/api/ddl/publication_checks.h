/* Rejects DDL that would publish an append-optimized table, whose changes are not decoded. */
#ifndef YZ_API_DDL_PUBLICATION_CHECKS_H
#define YZ_API_DDL_PUBLICATION_CHECKS_H

#include "postgres.h"

#include "nodes/parsenodes.h"

/* Raises an error if `relid` or one of its partitions is append-optimized and published. */
void yz_check_tree_not_published(Oid relid);

/* Raises an error if any append-optimized table of this database is published. */
void yz_check_none_published(void);

/*
 * Raises an error if `statement` is a DETACH PARTITION after which an append-optimized table would
 * be published. Call before it runs, since CONCURRENTLY commits halfway.
 */
void yz_check_detach_not_publishing(const AlterTableStmt *statement);

#endif
