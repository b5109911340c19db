/* Decodes blocks. Uses work arrays of the process, and so is not thread-safe. */
#ifndef YZ_FORMAT_DECODE_H
#define YZ_FORMAT_DECODE_H

#include "format/block.h"

/*
 * Decodes the `size` bytes at `data`, which may be unaligned or corrupted, into `vector`. The block
 * must match `expected`. The arrays of `vector` come from `allocator`, and refer neither to `data`
 * nor to the temporary memory from `scratch`. Returns nullptr or a static error message.
 */
[[nodiscard]] const char *yz_block_decode(const char *data, size_t size,
                                          const YzBlockDesc *expected, YzAllocator *allocator,
                                          YzAllocator *scratch, YzVector *vector);

#endif
