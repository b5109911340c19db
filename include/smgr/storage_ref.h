/* How a host names a storage to the core, and how the core should do I/O on it. */
#ifndef YZ_SMGR_STORAGE_REF_H
#define YZ_SMGR_STORAGE_REF_H

#include "postgres.h"

#include "utils/relcache.h"

#include "proxy_client/client.h"

typedef struct YzIoOptions {
    YzRequestClass request_class; /* the priority in YProxy's queue */
    bool skip_cache;              /* do not write uploads through to the disk cache */
} YzIoOptions;

#define YZ_DEFAULT_IO ((YzIoOptions){})
#define YZ_MAINTENANCE_IO ((YzIoOptions){.request_class = YZ_CLASS_MAINTENANCE})

typedef struct YzStorageRef {
    int64 id;
    Relation relation; /* passed on to drivers; the core reads only its OID, name and locator */
    YzIoOptions io;
} YzStorageRef;

#endif
