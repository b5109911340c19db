/* Allocates and fills the arrays of a YzVector. */
#ifndef YZ_FORMAT_VECTOR_BUILDER_H
#define YZ_FORMAT_VECTOR_BUILDER_H

#include "format/block.h"

/*
 * Builds `vector` directly from `values`, for rows that are not stored by column. Copies the values
 * to memory from `allocator`. Uses the process's encoder context. Returns nullptr or a static error
 * message.
 */
[[nodiscard]] const char *yz_vector_from_values(const YzPlainValues *values, YzAllocator *allocator,
                                                YzVector *vector);

/*
 * Returns `size` bytes from `allocator`, followed by YZ_PADDING_BYTES of zeros, or nullptr if it is
 * out of memory.
 */
void *yz_allocate_array(YzAllocator *allocator, size_t size);

/*
 * Builds the entries of `vector`, whose `kind` and `max_code` must be set, in memory from
 * `allocator`. Entry i has `lengths[i]` bytes. They are at `addresses[i]` or, if `addresses` is
 * nullptr, consecutive in the `byte_count` bytes at `bytes`. Returns nullptr or a static error
 * message.
 */
[[nodiscard]] const char *yz_vector_allocate_entries(YzVector *vector, const uint64_t *lengths,
                                                     const char *const *addresses,
                                                     const char *bytes, size_t byte_count,
                                                     YzAllocator *allocator);

#endif
