/*
 * Names of objects, relative to the storage URL. A name is unique across clusters, timelines and
 * retries, and tells garbage collection which transaction wrote the object:
 *
 *     system_id/storage-server_id-boot_id-lsn-xid-nonce.yz1
 */
#ifndef YZ_OWNERSHIP_OBJECT_NAME_H
#define YZ_OWNERSHIP_OBJECT_NAME_H

#include "catalog/chunk.h"

typedef struct YzObjectName {
    uint64 system_id; /* the system identifier, which copies share and pg_upgrade changes */
    uint64 storage;
    uint64 server_id; /* see yz_server_get_id */
    uint32 boot_id;   /* see yz_server_get_boot_id */
    XLogRecPtr lsn;   /* precedes the commit of any reference to the object */
    uint64 xid;       /* the full id of the writing top-level transaction */
    uint64 nonce;
} YzObjectName;

/*
 * Stores in `path` the name for an object of `storage` that the current transaction is about to
 * write. First calls yz_ownership_prepare_write, so it may wait for the store or raise an error.
 */
void yz_object_name_generate(int64 storage, char path[YZ_CHUNK_PATH_SIZE]);

/* Parses `path` into `name`. Returns false if yz_object_name_generate cannot have made `path`. */
[[nodiscard]] bool yz_object_name_parse(const char *path, YzObjectName *name);

#endif
