/*
 * The expire index, yezzey.expired: objects that a table has released. A clone may still refer to
 * them.
 *
 * A row is written before its transaction commits, but a backup taken in between still needs the
 * object. So a row is pending, and holds its writer's xid, until yz_expire_index_update_lsns
 * replaces its expiry with the position of the commit.
 */
#ifndef YZ_CATALOG_EXPIRE_INDEX_H
#define YZ_CATALOG_EXPIRE_INDEX_H

#include "catalog/catalog_access.h"
#include "catalog/chunk.h"
#include "catalog/commit_lsn.h"

/*
 * Records, in the current transaction, that table `relid` with the file `relfilenode` no longer
 * uses the object of `chunk`.
 */
void yz_expire_index_insert(Oid relid, Oid relfilenode, const YzChunk *chunk);

/* Returns false if the extension is not installed in this database. */
bool yz_expire_index_exists(void);

/* Sets the expiry of each committed pending row to the position of its commit, or a later one. */
void yz_expire_index_update_lsns(void);

typedef struct YzExpireIndexScan {
    /* The current row. */
    Oid relid;
    YzLsnTimestamp expiry; /* never before the commit, even if the row is pending */
    char path[YZ_CHUNK_PATH_SIZE];

    YzCatalogScan catalog_scan;
} YzExpireIndexScan;

/* Begins `scan` over the rows that the latest snapshot sees, in physical order. */
void yz_expire_index_scan_begin(YzExpireIndexScan *scan);

/* Advances `scan` to its next row. Returns false at the end. */
[[nodiscard]] bool yz_expire_index_scan_next(YzExpireIndexScan *scan);

/* Releases the resources of `scan`. */
void yz_expire_index_scan_end(YzExpireIndexScan *scan);

/* The total stored size of the objects released from one segment file. */
typedef struct YzExpiredBytes {
    int32 segment;
    int64 bytes;
} YzExpiredBytes;

/* Returns a YzExpiredBytes for each segment file from which table `relid` has released objects. */
List *yz_expire_index_get_bytes(Oid relid);

/* Deletes the rows of the object `path`, which has been deleted from the store. */
void yz_expire_index_delete(const char *path);

#endif
