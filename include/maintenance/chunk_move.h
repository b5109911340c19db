/* The compaction steps that move and release chunks. compaction_common.h has the preconditions. */
#ifndef YZ_MAINTENANCE_CHUNK_MOVE_H
#define YZ_MAINTENANCE_CHUNK_MOVE_H

#include "smgr/storage_ref.h"

/*
 * Releases the chunks of `rel` whose stripes no snapshot sees. Returns whether some chunk of a
 * deleted stripe is still needed by a snapshot.
 */
bool yz_release_unused_chunks(Relation rel);

/*
 * Moves every chunk of `rel` to the driver `driver_name`, with the options `io`. Returns the number
 * moved. The writes may not be durable before yz_smgr_sync.
 */
int yz_move_chunks(Relation rel, const char *driver_name, YzIoOptions io);

/* Returns the size of the chunks of `rel`, which may have no storage, not in `driver_name`. */
int64 yz_get_bytes_to_move(Relation rel, const char *driver_name);

#endif
