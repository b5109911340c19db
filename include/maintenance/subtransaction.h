/* Error handling by subtransaction. */
#ifndef YZ_MAINTENANCE_SUBTRANSACTION_H
#define YZ_MAINTENANCE_SUBTRANSACTION_H

#include "postgres.h"

/*
 * Calls `work` with `argument` in a subtransaction. Returns nullptr if that commits, and otherwise
 * the error, in the current memory context.
 */
[[nodiscard]] ErrorData *yz_try_in_subtransaction(void (*work)(void *argument), void *argument);

#endif
