/* The "remote" driver: each chunk is one encrypted object, accessed through YProxy. */
#ifndef YZ_SMGR_REMOTE_REMOTE_H
#define YZ_SMGR_REMOTE_REMOTE_H

#include "smgr/driver.h"
#include "smgr/storage_ref.h"

/* Registers the driver, and initializes the data keys and the page cache. Call from _PG_init. */
void yz_remote_init(void);

/*
 * Fills the buffers of `ranges` with authenticated plaintext, using the I/O options of `storage`.
 */
void yz_remote_read(const YzStorageRef *storage, const YzChunkRange *ranges, int range_count);

/* Starts fetching the ciphertext of `ranges`, using the I/O options of `storage`. */
void yz_remote_prefetch(const YzStorageRef *storage, const YzChunkRange *ranges, int range_count);

/*
 * Raises an error unless the store is reachable and has this database's objects, and the data key
 * can be both wrapped and unwrapped. Call before releasing local data.
 */
void yz_remote_check_ready(void);

#endif
