/* Garbage collection of objects. docs/collection.md gives the rules and why they are sufficient. */
#ifndef YZ_GC_GC_H
#define YZ_GC_GC_H

#include "postgres.h"

#include "nodes/pg_list.h"

typedef struct YzGcOptions {
    bool confirm;     /* if false, only report */
    bool use_backoff; /* skip an object whose delete has failed, until its retry time */

    /* If valid, only the objects of `tables` are reported and deleted. Shown in stat_progress. */
    Oid relid;
    List *tables; /* OIDs, which the caller has locked or which have been dropped */
    int64 (*get_storage_id)(Oid table); /* for one of `tables`; any unused id if it is dropped */

    /*
     * Optional. Called with `argument` for each unreferenced object or unfinished upload. `path` is
     * relative to yezzey.storage_url.
     */
    void (*report)(void *argument, const char *path, int64 bytes, bool is_deleted,
                   const char *reason);
    void *argument;
} YzGcOptions;

/*
 * Runs one collection for the whole cluster with `options`, after waiting for any that is running.
 * Requires a transaction, but a rollback does not undo the deletes.
 */
void yz_gc_run(const YzGcOptions *options);

#endif
