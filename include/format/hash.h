/* The format layer's one hash function, for checksums, filters and dictionaries: XXH3. */
#ifndef YZ_FORMAT_HASH_H
#define YZ_FORMAT_HASH_H

#include <stddef.h>
#include <stdint.h>

/* Returns the hash of the `size` bytes at `data`. Hashes are stored, so this must never change. */
uint64_t yz_hash_bytes(const void *data, size_t size);

#endif
