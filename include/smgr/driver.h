/*
 * The storage manager's driver interface. This header is installed for other extensions, so it is
 * plain C11.
 *
 * A table's data is a set of segment files: append-only byte streams. Each append is one chunk,
 * which is written once, never changed, and stored by one driver. The virtual index records which
 * driver that is, so drivers need no catalog and no transaction logic. Callbacks report failure
 * with ereport().
 */
#ifndef YZ_SMGR_DRIVER_H
#define YZ_SMGR_DRIVER_H

#include "postgres.h"

#include "fmgr.h"
#include "nodes/pg_list.h"
#include "utils/memutils.h"
#include "utils/relcache.h"

/* Installed in a subdirectory of this header's directory, which the compiler searches first. */
#include "catalog/chunk.h"

#define YZ_SMGR_API_VERSION 1

/* The rendezvous variable that holds the List of registered drivers. */
#define YZ_SMGR_DRIVERS_VARIABLE "yezzey smgr drivers"

/* A byte range of a chunk to read or prefetch. */
typedef struct YzChunkRange {
    const YzChunk *chunk;
    int64 offset; /* from the start of the chunk */
    int64 length;
    char *buffer; /* receives `length` bytes; NULL in a prefetch */
} YzChunkRange;

typedef struct YzSmgrDriver {
    int api_version;  /* YZ_SMGR_API_VERSION */
    const char *name; /* the value of the table option smgr that selects this driver */

    /*
     * If true, calls of place() for one table are serialized. Set it if place() searches the
     * virtual index for free space.
     */
    bool places_in_turn;

    /*
     * Allocates a location for `chunk` of table `rel`, and stores it in the chunk's position,
     * key_id, stored_bytes and path.
     */
    void (*place)(Relation rel, YzChunk *chunk);

    /*
     * Stores `data`, which has offset_finish - offset_start bytes, at the location of `chunk`. The
     * write may be asynchronous, but the arguments are valid only during the call.
     */
    void (*write)(Relation rel, const YzChunk *chunk, const char *data);

    /*
     * Optional. Waits until this backend's writes are durable and readable. Called before a commit
     * or prepare and before a read. After a write has failed, every call must fail until the
     * (sub)transaction of that write aborts.
     */
    void (*sync)(void);

    /* Fills the buffer of each of the `count` elements of `ranges`. */
    void (*read)(Relation rel, const YzChunkRange *ranges, int count);

    /*
     * Optional. This backend or its parallel workers will soon read the `count` elements of
     * `ranges`.
     */
    void (*prefetch)(Relation rel, const YzChunkRange *ranges, int count);

    /*
     * Optional. The current transaction has removed the reference of table `relid`, with the file
     * `relfilenode`, to `chunk`. Do not delete the bytes here: the transaction may roll back, and
     * older snapshots and backups may still need them.
     */
    void (*release)(Oid relid, Oid relfilenode, const YzChunk *chunk);
} YzSmgrDriver;

/*
 * Registers `driver`, which must stay valid for the life of the process. Call from _PG_init of a
 * library that is in shared_preload_libraries, before or after yezzey.
 */
static inline void yz_smgr_register(const YzSmgrDriver *driver)
{
    List **drivers = (List **)find_rendezvous_variable(YZ_SMGR_DRIVERS_VARIABLE);
    MemoryContext old_context = MemoryContextSwitchTo(TopMemoryContext);

    *drivers = lappend(*drivers, (void *)driver);
    MemoryContextSwitchTo(old_context);
}

#endif
