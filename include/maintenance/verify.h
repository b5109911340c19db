/* Checks the catalogs' indexes, and a table's chunks against the catalogs. */
#ifndef YZ_MAINTENANCE_VERIFY_H
#define YZ_MAINTENANCE_VERIFY_H

#include "postgres.h"

#include "nodes/pg_list.h"
#include "storage/itemptr.h"

typedef struct YzCorruption {
    Oid relid;
    const char *path; /* nullptr if the problem is not in an object */
    const char *problem;

    /*
     * The affected rows. The TIDs are invalid if unknown, as when only older snapshots read them.
     */
    int64 row_count;
    ItemPointerData first_row;
    ItemPointerData last_row;
} YzCorruption;

/* `corruption` and its strings are valid only during the call. */
typedef void (*YzCorruptionCallback)(void *argument, const YzCorruption *corruption);

/*
 * Reads every chunk of `relids`, which the caller has locked, and authenticates objects, bypassing
 * the caches. Calls `report` with `argument` for each problem. A catalog index that lacks rows is
 * reported once, as a problem of `root_relid`.
 */
void yz_verify_tables(Oid root_relid, List *relids, YzCorruptionCallback report, void *argument);

#endif
