/*
 * The stored form of a stream: a sequence of unsigned integers in one of several encodings. Private
 * to the format layer.
 */
#ifndef YZ_FORMAT_STREAM_H
#define YZ_FORMAT_STREAM_H

#include "format/packing.h"
#include "format/vector.h"

/* The size limit of a stream. Another encoding is chosen only if it is smaller than packing. */
constexpr int64_t YZ_STREAM_MAX_BYTES = YZ_BLOCK_MAX_ROWS * sizeof(uint64_t) + 256;

/* The first byte of a stream. Each is listed with what follows it. */
typedef enum YzStreamEncoding : uint8_t {
    YZ_STREAM_PACKED,  /* every value */
    YZ_STREAM_RUNS,    /* run values, then run lengths */
    YZ_STREAM_SPARSE,  /* one common value; exception values, then their positions */
    YZ_STREAM_PATCHED, /* every value's low bits; exception values, then their positions */
    YZ_STREAM_DELTA    /* the first value and the minimum delta; a stream of deltas */
} YzStreamEncoding;

#endif
