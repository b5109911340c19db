/* The table argument of SQL functions, in each form of YzTableForm, and its privilege checks. */
#ifndef YZ_API_FUNCTIONS_ARGUMENTS_H
#define YZ_API_FUNCTIONS_ARGUMENTS_H

#include "postgres.h"

#include "fmgr.h"

typedef enum YzTableAccessMode {
    YZ_TABLE_READ,  /* requires the SELECT privilege */
    YZ_TABLE_CHANGE /* requires ownership */
} YzTableAccessMode;

/*
 * Returns the table that the leading arguments of `fcinfo` name, so that one C function serves all
 * overloads. Combines yz_lookup_table_argument, yz_check_table_access and, for YZ_TABLE_CHANGE,
 * yz_check_can_write. Raises an error if the table does not exist.
 */
Oid yz_get_table_argument(FunctionCallInfo fcinfo, YzTableAccessMode mode, int *next_argument);

/*
 * Resolves the leading arguments of `fcinfo`, and sets `*next_argument` to the index of the first
 * one after them: 1 or 2. Returns InvalidOid for a (schema, table) pair that does not exist. Raises
 * an error if one of them is null, or the user may not execute the base overload.
 */
Oid yz_lookup_table_argument(FunctionCallInfo fcinfo, int *next_argument);

/* Raises an error that names the function of `fcinfo` unless this transaction can write. */
void yz_check_can_write(FunctionCallInfo fcinfo);

/*
 * Raises an error unless `relid` is an append-optimized or partitioned table that the user may
 * access in `mode`. YZ_TABLE_READ leaves it locked in AccessShareLock. YZ_TABLE_CHANGE leaves it
 * unlocked, since each change takes its own lock.
 */
void yz_check_table_access(Oid relid, YzTableAccessMode mode);

/*
 * Parses `text` as regclass does and, if no such table exists, as the exact name of a table in the
 * search path. Raises an error if there is neither.
 */
Oid yz_resolve_table_name(const char *text);

/*
 * Resolves argument 0 of `fcinfo` with yz_resolve_table_name if its type is text, and as an exact
 * name if its type is name.
 */
Oid yz_resolve_first_argument(FunctionCallInfo fcinfo);

/* Whether the user may SELECT from `relid` or from one of its partition ancestors. */
bool yz_table_is_readable(Oid relid);

/*
 * Whether the user can read all rows neither of `relid` nor of one of its partition ancestors,
 * because of row security or missing privileges.
 */
bool yz_table_has_hidden_rows(Oid relid);

#endif
