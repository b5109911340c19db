/* Converts range partitions to ao_column and offloads them as they age. */
#ifndef YZ_MAINTENANCE_TIERING_H
#define YZ_MAINTENANCE_TIERING_H

#include "postgres.h"

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/*
 * Stores in the options of `parent` that partitions older than `older_than` are tiered, or removes
 * the policy if that is nullptr. Takes its own lock.
 */
void yz_tiering_set_policy(Oid parent, const Interval *older_than);

/* Raises the error that `table_name` is not partitioned by range on a date or timestamp. */
[[noreturn]] void yz_tiering_reject_table(const char *table_name);

/* Returns the OIDs of the tables in this database that have a tiering policy. */
List *yz_tiering_list_parents(void);

/*
 * Applies every policy for a limited time, in transactions of its own, and records the outcomes.
 * For a background worker. Returns false if a lock conflict or the time limit postponed a
 * partition.
 *
 * While a partition is being rewritten, `*locked_table` is its OID. The caller must arrange a query
 * cancel when another backend waits for that table's lock.
 */
bool yz_tiering_run(volatile Oid *locked_table);

#endif
