/* Encodes streams. Private to the format layer. */
#ifndef YZ_FORMAT_STREAM_WRITE_H
#define YZ_FORMAT_STREAM_WRITE_H

#include "format/stream.h"

/* The work arrays of stream encoding. */
typedef struct YzStreamEncoder {
    /* The differences between adjacent values, minus `min_delta`. None exceeds `delta_range`. */
    alignas(YZ_REGISTER_BYTES) uint64_t deltas[YZ_BLOCK_MAX_ROWS];
    uint64_t min_delta;
    uint64_t delta_range;

    /* The values and lengths of runs, or the values and positions of exceptions. */
    alignas(YZ_REGISTER_BYTES) uint64_t side_values[YZ_BLOCK_MAX_ROWS + 1];
    alignas(YZ_REGISTER_BYTES) uint64_t side_positions[YZ_BLOCK_MAX_ROWS + 1];

    alignas(YZ_REGISTER_BYTES)
        uint64_t narrowed[YZ_BLOCK_MAX_ROWS + YZ_PADDING_BYTES / sizeof(uint64_t)];
} YzStreamEncoder;

/*
 * Returns approximately how many bytes yz_stream_write would write for `values`, `count` and `max`.
 */
size_t yz_stream_estimate_size(YzStreamEncoder *encoder, const uint64_t *values, uint32_t count,
                               uint64_t max);

/*
 * Encodes `count` `values`, of which none exceeds `max`, into at most YZ_STREAM_MAX_BYTES at
 * `output`. `count` must be from 1 to YZ_BLOCK_MAX_ROWS. Returns the end of the stream.
 */
char *yz_stream_write(YzStreamEncoder *encoder, const uint64_t *values, uint32_t count,
                      uint64_t max, char *output);

#endif
