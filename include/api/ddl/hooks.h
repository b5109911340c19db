/* The entry points of DDL processing, which api/hooks.c calls from the server's hooks. */
#ifndef YZ_API_DDL_HOOKS_H
#define YZ_API_DDL_HOOKS_H

#include "postgres.h"

#include "catalog/objectaccess.h"
#include "tcop/utility.h"

/*
 * Maintains table options when a table is created, or a column or access method is dropped. The
 * parameters are those of object_access_hook.
 */
void yz_ddl_on_object_access(ObjectAccessType access, Oid class_id, Oid object_id, int sub_id);

/*
 * Checks and rewrites `planned`, runs it with `next_utility_hook`, and completes it. The other
 * parameters are those of ProcessUtility_hook.
 */
void yz_ddl_process_utility(ProcessUtility_hook_type next_utility_hook, PlannedStmt *planned,
                            const char *query_text, bool read_only_tree,
                            ProcessUtilityContext context, ParamListInfo parameters,
                            QueryEnvironment *environment, DestReceiver *destination,
                            QueryCompletion *completion);

#endif
