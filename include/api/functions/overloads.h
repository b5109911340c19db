/*
 * Overloads that take the table's name as text or name. PostgreSQL prefers them for untyped
 * literals. Their base overload is the one that starts with `rel regclass` or `schema_name text`:
 * its privileges apply to them too, and views call it instead.
 */
#ifndef YZ_API_FUNCTIONS_OVERLOADS_H
#define YZ_API_FUNCTIONS_OVERLOADS_H

#include "postgres.h"

typedef enum YzTableForm {
    YZ_FORM_REGCLASS,         /* (rel regclass, ...) */
    YZ_FORM_TABLE_NAME,       /* (rel text or name, ...) */
    YZ_FORM_SCHEMA_AND_TABLE, /* (schema_name text or name, table_name text, ...) */
} YzTableForm;

/* Returns how `function` names its table. It must be a function of the extension that takes one. */
YzTableForm yz_get_table_form(Oid function);

/* Raises an error unless the user may execute the base overload of `function`. */
void yz_check_base_overload_privilege(Oid function);

/*
 * Call before CREATE VIEW runs, with the statement's `source_text`. A constant table name in its
 * query then becomes a regclass, so that the view depends on that table and not on search_path.
 * Materialized views need no such call.
 */
void yz_expect_view_query(const char *source_text);

/* Installs the hook that rewrites the queries of views. Call from _PG_init. */
void yz_overloads_init(void);

#endif
