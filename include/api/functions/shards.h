/*
 * Repeats a call of one of the extension's functions on the servers of a Citus cluster. Without
 * Citus, these functions do nothing.
 *
 * A set-returning caller must have called InitMaterializedSRF, and the other servers' rows are
 * added to its result. Each remote call is a transaction of its own, and sees only committed data.
 */
#ifndef YZ_API_FUNCTIONS_SHARDS_H
#define YZ_API_FUNCTIONS_SHARDS_H

#include "postgres.h"

#include "fmgr.h"

/* Whether Citus distributes `relid`. */
bool yz_table_is_distributed(Oid relid);

/*
 * Calls the function of `fcinfo` on every shard of `relid`, with the arguments from index
 * `next_argument` on. Returns false if the table is not distributed. A function that returns no set
 * is assumed to change the table, and is rejected in a transaction block, which could not roll it
 * back.
 */
bool yz_forward_to_shards(FunctionCallInfo fcinfo, Oid relid, int next_argument);

/* On a coordinator, calls the function of `fcinfo` on every worker, with the same arguments. */
void yz_forward_to_workers(FunctionCallInfo fcinfo);

#endif
