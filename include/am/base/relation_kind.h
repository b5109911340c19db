/* Tests which access method a relation uses. */
#ifndef YZ_AM_BASE_RELATION_KIND_H
#define YZ_AM_BASE_RELATION_KIND_H

#include "postgres.h"

#include "access/tableam.h"
#include "utils/rel.h"

#define YZ_ROW_AM "ao_row"
#define YZ_COLUMN_AM "ao_column"

/* Filled in by yz_am_init. Their addresses identify a relation's access method. */
extern TableAmRoutine yz_row_am_routine;
extern TableAmRoutine yz_column_am_routine;

/* False until this backend first opens an append-optimized table. Lets hooks return early. */
extern bool yz_am_was_used;

/* Returns true if `rel` uses ao_row or ao_column. */
bool yz_is_ao_relation(Relation rel);

/* Returns true if `rel` uses ao_column. */
bool yz_is_column_relation(Relation rel);

/* Returns true if `relam` is the OID of ao_row or ao_column. Works without the extension. */
bool yz_is_ao_method(Oid relam);

#endif
