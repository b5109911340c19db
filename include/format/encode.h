/* Encodes blocks. Uses the process's encoder context, and so is not thread-safe. */
#ifndef YZ_FORMAT_ENCODE_H
#define YZ_FORMAT_ENCODE_H

#include "format/block.h"

/*
 * Encodes `values` into `block`, whose data and filter come from `allocator`. `values` must have 1
 * to YZ_BLOCK_MAX_ROWS rows and less than 2 GB of bytes. Returns nullptr or a static error message.
 */
[[nodiscard]] const char *yz_block_encode(const YzPlainValues *values,
                                          const YzEncodeOptions *options, YzAllocator *allocator,
                                          YzEncodedBlock *block);

#endif
