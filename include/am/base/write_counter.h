/* Shared counters that tell the background launcher which databases have been written to. */
#ifndef YZ_AM_BASE_WRITE_COUNTER_H
#define YZ_AM_BASE_WRITE_COUNTER_H

#include "postgres.h"

/* Requests the shared memory. Call from _PG_init. */
void yz_write_counter_init(void);

/* Records that the current transaction changes an append-optimized table. */
void yz_write_counter_mark_written(void);

/* Increments this database's counter if the transaction that has just ended was marked. */
void yz_write_counter_end_transaction(void);

/* Returns a counter that changes when a table in `database` may need maintenance. */
uint64 yz_write_counter_get(Oid database);

#endif
