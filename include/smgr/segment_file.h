/* The storage manager: segment files as append-only byte streams, whose chunks drivers store. */
#ifndef YZ_SMGR_SEGMENT_FILE_H
#define YZ_SMGR_SEGMENT_FILE_H

#include "catalog/virtual_index.h"
#include "smgr/driver.h"
#include "smgr/storage_ref.h"

/* Registers `driver`, which takes precedence over other libraries' drivers. Call from _PG_init. */
void yz_smgr_register_builtin(const YzSmgrDriver *driver);

/*
 * Appends the `size` bytes of `data`, which hold `row_count` rows, to a segment file of `storage`
 * that no other transaction is writing. Returns the new chunk, which the driver `driver_name`
 * stores. It may not be durable before yz_smgr_sync.
 */
YzChunk yz_smgr_append(const YzStorageRef *storage, const char *driver_name, const char *data,
                       int64 size, int64 row_count);

/* Waits for this backend's writes. Must succeed before the transaction commits or prepares. */
void yz_smgr_sync(void);

/*
 * Returns the chunk that now holds the `size` bytes at `offset` in the file `segment` of `storage`,
 * or raises an error. The chunk stays readable while the caller keeps its snapshot.
 */
YzChunk yz_smgr_find_chunk(const YzStorageRef *storage, int32 segment, int64 offset, int64 size);

/* Fills the buffers of `ranges`, whose chunks must belong to `storage` and to one driver. */
void yz_smgr_read(const YzStorageRef *storage, const YzChunkRange *ranges, int range_count);

/* Returns whether the driver of `chunk` supports prefetching. */
bool yz_smgr_can_prefetch(const YzChunk *chunk);

/* Starts fetching `ranges`, whose chunks must belong to `storage` and to one driver. */
void yz_smgr_prefetch(const YzStorageRef *storage, const YzChunkRange *ranges, int range_count);

/*
 * Copies `chunk` of `storage` to the driver `driver_name`, and releases the original. Requires
 * ShareUpdateExclusiveLock on the relation.
 */
void yz_smgr_move(const YzStorageRef *storage, const YzChunk *chunk, const char *driver_name);

/*
 * Adds `chunk` of `source` to `target`, at the same segment and offset. A remote chunk's object is
 * shared; any other chunk is copied.
 */
void yz_smgr_share(const YzStorageRef *source, const YzChunk *chunk, const YzStorageRef *target);

/* Releases `chunk` of `storage`, which no snapshot may need. Its offsets are never reused. */
void yz_smgr_release(const YzStorageRef *storage, const YzChunk *chunk);

/* Releases every chunk of `storage_id`. `relid` and `relfilenode` name its table to the drivers. */
void yz_smgr_drop_storage(int64 storage_id, Oid relid, Oid relfilenode);

#endif
