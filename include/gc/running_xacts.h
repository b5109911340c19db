/* Determines whether the transaction that wrote an object can still commit a reference to it. */
#ifndef YZ_GC_RUNNING_XACTS_H
#define YZ_GC_RUNNING_XACTS_H

#include "postgres.h"

#include "nodes/pg_list.h"

#include "ownership/object_name.h"

/* The transactions that had not ended at one point in time. */
typedef struct YzRunningXacts {
    uint64 next_xid;    /* the first that had not been assigned, with its epoch */
    TransactionId xmax; /* this and all later ones had not ended */
    List *running_xids; /* those before `xmax`, stored as OIDs */
} YzRunningXacts;

/* Returns the transactions that have not ended now, including the current one. */
YzRunningXacts yz_get_running_xacts(void);

/*
 * Returns whether the writer of `name` ran since this server's start, and is in `xacts` or began
 * later. A writer on another server is covered by that server's pin.
 */
bool yz_is_writer_running(const YzRunningXacts *xacts, const YzObjectName *name);

/*
 * Returns whether the writer of `name` may be a prepared transaction in `xacts`. Such a transaction
 * survives restarts and failovers, and if it also created the extension, the reference scan cannot
 * read its references.
 */
bool yz_is_writer_possibly_prepared(const YzRunningXacts *xacts, const YzObjectName *name);

#endif
