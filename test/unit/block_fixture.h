/* Helpers for the block tests and the block fuzzer. */
#ifndef YZ_TEST_BLOCK_FIXTURE_H
#define YZ_TEST_BLOCK_FIXTURE_H

#include "format/block.h"

/*
 * Returns an allocator that fails above `max_allocation_size`. Each allocation is a separate
 * malloc, so that the address sanitizer detects every overrun.
 */
YzAllocator yz_test_create_allocator(size_t max_allocation_size);

/* Frees `allocator` and all of its allocations. */
void yz_test_free_allocator(YzAllocator *allocator);

/* Returns whether `vector` holds exactly `values`. */
bool yz_test_vector_has_values(const YzVector *vector, const YzPlainValues *values);

/*
 * Returns whether `vector` satisfies the invariants of vector.h, and reads all the memory that a
 * user of it may. `fixed_width` is the length of a YZ_KIND_FIXED value.
 */
bool yz_test_vector_is_valid(const YzVector *vector, uint32_t fixed_width);

#endif
