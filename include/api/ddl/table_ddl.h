/*
 * Rewrites CREATE, ALTER and VACUUM statements into a form that the server accepts. The statement
 * is modified in place, so pass a copy of a read-only tree.
 */
#ifndef YZ_API_DDL_TABLE_DDL_H
#define YZ_API_DDL_TABLE_DDL_H

#include "postgres.h"

#include "nodes/parsenodes.h"

/* The options to store while or after the server runs one CREATE or ALTER. Lists hold DefElems. */
typedef struct YzDdlState {
    const char *new_table_name; /* for CREATE; nullptr for ALTER */
    Oid relid;                  /* for CREATE, invalid until the table exists */
    List *inherited;            /* from a parent, LIKE, or the table before the statement */
    List *given;                /* by this statement; those without a value are reset */
} YzDdlState;

/* Rewrites the CREATE TABLE `statement`. Returns nullptr if there are no options to store. */
YzDdlState *yz_rewrite_create(CreateStmt *statement);

/*
 * Rewrites `into`, the target of CREATE TABLE AS or CREATE MATERIALIZED VIEW. Returns nullptr if
 * there are no options to store.
 */
YzDdlState *yz_rewrite_create_as(IntoClause *into);

/*
 * Whether `statement` changes an access method, or the options of a table that has or gets some of
 * the extension's.
 */
bool yz_should_rewrite_alter(AlterTableStmt *statement);

/* Rewrites `statement` and locks its table. Returns nullptr if IF EXISTS finds no table. */
YzDdlState *yz_rewrite_alter(AlterTableStmt *statement);

/*
 * Call after the ALTER that `state` describes. Stores the options, and offloads or loads the table
 * if its policy has changed.
 */
void yz_finish_alter(const YzDdlState *state);

/* Whether `statement` has the option "yezzey" of Yezzey for Greenplum. */
bool yz_should_rewrite_vacuum(const VacuumStmt *statement);

/* Removes the option "yezzey" from `statement`, with a notice. */
void yz_rewrite_vacuum(VacuumStmt *statement);

#endif
