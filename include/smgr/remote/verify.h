/* Reads whole objects from the store, bypassing the caches, and authenticates them. */
#ifndef YZ_SMGR_REMOTE_VERIFY_H
#define YZ_SMGR_REMOTE_VERIFY_H

#include "smgr/driver.h"

/*
 * Returns nullptr if the object of `chunk` is valid, or a description if it is missing, has the
 * wrong size or is corrupted. Raises an error for any other failure.
 */
[[nodiscard]] char *yz_remote_verify_chunk(const YzChunk *chunk);

/*
 * Returns whether the objects of all `chunks` can be read and are valid. Reads them concurrently,
 * and has all in memory at once. After false, yz_remote_verify_chunk gives the cause for each.
 */
[[nodiscard]] bool yz_remote_are_chunks_valid(const YzChunk *chunks, int chunk_count);

#endif
