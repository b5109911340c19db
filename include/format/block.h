/*
 * The types that describe a block: up to YZ_BLOCK_MAX_ROWS values of one column, encoded together.
 */
#ifndef YZ_FORMAT_BLOCK_H
#define YZ_FORMAT_BLOCK_H

#include "format/vector.h"

/* Recorded with every storage and stripe. */
constexpr int YZ_FORMAT_VERSION = 1;

/*
 * An allocation callback. Its memory is never freed individually: the caller resets the arena
 * behind it. `allocate` returns 8-byte aligned memory; on failure it returns nullptr or calls
 * longjmp.
 */
typedef struct YzAllocator {
    void *(*allocate)(void *context, size_t size);
    void *context;
} YzAllocator;

/* The error message of this layer's functions when a YzAllocator returns nullptr. */
#define YZ_OUT_OF_MEMORY "out of memory"

typedef union YzMinMaxValue {
    int64_t as_int64;   /* YZ_MIN_MAX_INT64 */
    double as_double;   /* YZ_MIN_MAX_DOUBLE */
    uint8_t prefix[16]; /* YZ_MIN_MAX_PREFIX */
} YzMinMaxValue;

typedef enum YzMinMaxKind : uint8_t {
    YZ_MIN_MAX_NONE,   /* unknown, or every row is null */
    YZ_MIN_MAX_INT64,  /* exact, signed; for integers, and for numerics times 10^scale */
    YZ_MIN_MAX_DOUBLE, /* NaN sorts last; exact for floats, rounded outward for numerics */
    YZ_MIN_MAX_PREFIX  /* the zero-padded prefixes of the bounds in memcmp order */
} YzMinMaxKind;

/*
 * A block's zone map. It is stored verbatim in the stripe's metadata, so that a scan can skip the
 * block without reading it.
 */
typedef struct YzBlockStats {
    YzMinMaxValue min;
    YzMinMaxValue max;
    uint32_t null_count;
    YzMinMaxKind min_max_kind;
    uint8_t scale;
    uint16_t flags; /* reserved for the encoder */
} YzBlockStats;

static_assert(sizeof(YzBlockStats) == 40);

typedef struct YzEncodeOptions {
    int zstd_level;          /* 0 disables zstd; otherwise it is used if it saves enough */
    bool should_build_bloom; /* also build a filter for format/bloom.h */
} YzEncodeOptions;

typedef struct YzEncodedBlock {
    const char *data; /* self-describing and checksummed */
    size_t size;
    YzBlockStats stats;
    const char *bloom;
    size_t bloom_size;
} YzEncodedBlock;

/* The expected type and row count of a block. Decoding reports a mismatch as corruption. */
typedef struct YzBlockDesc {
    YzValueKind kind;
    uint32_t row_count;
    uint32_t fixed_width;
} YzBlockDesc;

#endif
