/* The source of yezzey.stat_progress. A backend reports one activity at a time. */
#ifndef YZ_BGWORKER_PROGRESS_H
#define YZ_BGWORKER_PROGRESS_H

#include "postgres.h"

#include "access/xact.h"

typedef struct YzProgress {
    int pid; /* 0 while the backend reports nothing */
    Oid database;
    Oid user;
    Oid relid;
    NameData activity;
    TimestampTz start_time;
    int64 bytes_done;
    int64 bytes_total;
} YzProgress;

/* Requests shared memory for one YzProgress per backend. */
void yz_progress_init(void);

/*
 * Starts reporting `activity`, which is "offload", "load", "merge" or "collection", with an
 * estimate of `bytes_total`. `relid` may be InvalidOid.
 */
void yz_progress_begin(const char *activity, Oid relid, int64 bytes_total);

/* Adds `bytes` to the work done. Does nothing if no activity is being reported. */
void yz_progress_advance(int64 bytes);

/* Stops reporting. Does nothing if no activity is being reported. */
void yz_progress_end(void);

/* Returns what the backend `backend_index`, which is below MaxBackends, reports. */
YzProgress yz_progress_get(int backend_index);

/* Ends the activity if `event` is an abort. */
void yz_progress_on_xact_event(XactEvent event);

/* Ends the activity if `event` is an abort, and it began within `subtransaction`. */
void yz_progress_on_subxact_event(SubXactEvent event, SubTransactionId subtransaction);

#endif
