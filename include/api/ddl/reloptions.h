/*
 * Validates the extension's table options. The server rejects options that it does not know, so
 * they are removed from each statement, checked here, and written to pg_class before the table gets
 * any rows.
 *
 * Every list holds DefElems. In a `given` list, an element without a value stands for RESET. A
 * `method` is the name of a table access method.
 */
#ifndef YZ_API_DDL_RELOPTIONS_H
#define YZ_API_DDL_RELOPTIONS_H

#include "postgres.h"

#include "nodes/pg_list.h"

/* Whether `options`, a WITH, SET or RESET list, names any option of the extension. */
bool yz_reloptions_has_extension_option(List *options);

/* Whether `options` names appendonly or appendoptimized. */
bool yz_reloptions_has_appendonly(List *options);

/*
 * Removes the extension's options from `*options`, and returns them validated and in canonical
 * spelling. `is_reset` tells that `*options` is a RESET list.
 */
[[nodiscard]] List *yz_reloptions_extract(List **options, bool is_reset);

/* Removes the extension's options from `*options`, without validating them. */
void yz_reloptions_discard(List **options);

/*
 * Returns the access method that `using_method`, from the USING clause, and the options `given`
 * select, or `default_method` if they select none. Either method may be nullptr. Raises an error if
 * the clause and the options conflict.
 */
const char *yz_reloptions_choose_method(List *given, const char *using_method,
                                        const char *default_method);

/*
 * Returns `options` with appendonly and orientation set to represent `method`, or removed if that
 * is nullptr or not append-optimized. A partitioned table stores its method in this way.
 */
[[nodiscard]] List *yz_reloptions_set_method(List *options, const char *method);

/* Returns the access method that yz_reloptions_set_method stored in `options`, or nullptr. */
const char *yz_reloptions_get_method(List *options);

/* Whether `method`, which may be nullptr, is ao_row or ao_column. */
bool yz_is_ao_method_name(const char *method);

/*
 * Whether `tablespace_name`, which may be nullptr, is the pseudo-tablespace with which Yezzey for
 * Greenplum selects offload_policy = remote_always.
 */
bool yz_is_cloud_tablespace(const char *tablespace_name);

/* Returns `given` with offload_policy = remote_always. Raises an error if it has another policy. */
[[nodiscard]] List *yz_reloptions_set_cloud_policy(List *given);

/*
 * Raises an error unless the options `given` are valid for a table with `method` and
 * `is_partitioned`, and this server is configured for them. `table_name` is for messages.
 */
void yz_reloptions_check_applicable(List *given, const char *table_name, const char *method,
                                    bool is_partitioned);

/*
 * Stores the options `inherited`, overridden by `given`, in the pg_class row of `relid`, which is
 * the table or its copy in a rewrite.
 */
void yz_reloptions_apply(Oid relid, List *inherited, List *given);

#endif
