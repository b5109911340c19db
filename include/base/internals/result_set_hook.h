/* A hook for commands that pass no other, such as BASE_BACKUP. */
#ifndef YZ_BASE_INTERNALS_RESULT_SET_HOOK_H
#define YZ_BASE_INTERNALS_RESULT_SET_HOOK_H

#include "postgres.h"

typedef void (*YzResultSetHook)(void);

/*
 * Makes this backend call `hook` before it sends each RowDescription message to its client. `hook`
 * may raise an error. Call this at most once in a process.
 */
void yz_set_result_set_hook(YzResultSetHook hook);

#endif
