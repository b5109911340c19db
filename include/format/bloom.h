/*
 * Per-block Bloom filters. Values of one kind that PostgreSQL considers equal have the same hash.
 * YZ_KIND_FIXED and YZ_KIND_BYTES are hashed bytewise, so use their filters only for operators that
 * compare bytewise (not for char(n), interval or nondeterministic collations).
 */
#ifndef YZ_FORMAT_BLOOM_H
#define YZ_FORMAT_BLOOM_H

#include "format/block.h"

typedef struct YzEncoder YzEncoder;

/* Returns the hash of `value`, a sign-extended YZ_KIND_INT of any width. */
uint64_t yz_bloom_hash_int(int64_t value);

/*
 * Returns the hash of `value`, a YZ_KIND_FLOAT8 or a widened YZ_KIND_FLOAT4. Both zeros have the
 * same hash, as do all NaNs.
 */
uint64_t yz_bloom_hash_float(double value);

/*
 * Returns the hash of the numeric in the `length` `bytes` after its varlena header. The display
 * scale does not affect it.
 */
uint64_t yz_bloom_hash_numeric(const char *bytes, size_t length);

/*
 * Returns the hash of the `length` `bytes` of a YZ_KIND_FIXED, or of a YZ_KIND_BYTES after its
 * varlena header.
 */
uint64_t yz_bloom_hash_bytes(const char *bytes, size_t length);

/*
 * Returns false only if no value with `hash` was added to `filter`, which has `size` bytes. Returns
 * true for a malformed filter.
 */
bool yz_bloom_may_contain(const char *filter, size_t size, uint64_t hash);

/*
 * Sets the filter of `block` to one for the non-null rows of `values`, in memory from `allocator`.
 * Returns nullptr or a static error message. Private to the format layer.
 */
[[nodiscard]] const char *yz_bloom_build_filter(YzEncoder *encoder, const YzPlainValues *values,
                                                YzAllocator *allocator, YzEncodedBlock *block);

#endif
