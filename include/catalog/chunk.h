/*
 * A row of the virtual index. This header is installed with smgr/driver.h, so it is plain C11 and
 * the layout of YzChunk is part of the driver API.
 */
#ifndef YZ_CATALOG_CHUNK_H
#define YZ_CATALOG_CHUNK_H

#include "postgres.h"

#include "access/xlogdefs.h"

#define YZ_CHUNK_PATH_SIZE 160

/* A byte range of a segment file, and the location at which a driver stores it. */
typedef struct YzChunk {
    int64 storage;       /* id of the storage that has the segment file */
    int32 segment;       /* number of the segment file, from 1 */
    int64 offset_start;  /* inclusive */
    int64 offset_finish; /* exclusive */
    int64 modcount;      /* number of appends to the segment file, including this one */
    int64 rows;          /* number of rows in the chunk */
    XLogRecPtr lsn;      /* WAL position when the chunk was stored at this location */
    bool reused;         /* whether a clone shares it with the table that wrote it */
    NameData driver;

    /* The location: set by the driver's place() callback, and otherwise zero. */
    int64 position;
    int64 key_id;
    int64 stored_bytes;
    char path[YZ_CHUNK_PATH_SIZE];
} YzChunk;

#endif
