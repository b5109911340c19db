/* The driver "local", which stores chunks as runs of WAL-logged pages in the table's own file. */
#ifndef YZ_AM_BASE_LOCAL_DRIVER_H
#define YZ_AM_BASE_LOCAL_DRIVER_H

#include "postgres.h"

#include "storage/block.h"

#include "smgr/driver.h"

extern const YzSmgrDriver yz_local_driver;

/*
 * Truncates the file of `rel` if a large tail is unused and AccessExclusiveLock is available at
 * once. The caller holds ShareUpdateExclusiveLock.
 */
void yz_local_trim_file(Relation rel);

/* Returns true if the file of `rel` has all the pages of `chunk`, each with the chunk's tag. */
bool yz_local_is_chunk_intact(Relation rel, const YzChunk *chunk);

#endif
