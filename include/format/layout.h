/* The stored form of a block; see docs/storage-format.md. Private to the format layer. */
#ifndef YZ_FORMAT_LAYOUT_H
#define YZ_FORMAT_LAYOUT_H

#include <assert.h>

#include "format/hash.h"

/* The longest value that fits a varlena. */
constexpr size_t YZ_MAX_VALUE_BYTES = 0x3FFFFFFFU - sizeof(uint32_t);
constexpr size_t YZ_MAX_BLOCK_BYTES = INT32_MAX;
constexpr int YZ_BLOCK_MAX_STREAMS = 3;

/* A section is a zstd frame if and only if `stored_size` is less than `size`. */
typedef struct YzSection {
    uint32_t size;
    uint32_t stored_size;
} YzSection;

typedef struct YzBlockHeader {
    uint64_t checksum; /* of everything after it */
    uint8_t version;
    uint8_t kind;
    uint8_t encoding;
    int8_t scale;
    uint16_t row_count;
    uint16_t null_count;
    uint64_t max_code;
    int64_t base;
    uint64_t step;
    uint64_t max_dictionary_value; /* or, for varlena entries, the maximum length */
    YzSection streams;             /* nulls, codes, then the dictionary or the entry lengths */
    YzSection bytes;               /* the entries, concatenated */
} YzBlockHeader;

static_assert(sizeof(YzBlockHeader) == 64);

/* Returns the checksum of the block of `size` bytes at `data`, which must include a header. */
static inline uint64_t yz_block_compute_checksum(const char *data, size_t size)
{
    assert(size >= sizeof(YzBlockHeader));

    return yz_hash_bytes(data + sizeof(uint64_t), size - sizeof(uint64_t));
}

#endif
