/* Decodes streams. Private to the format layer. */
#ifndef YZ_FORMAT_STREAM_READ_H
#define YZ_FORMAT_STREAM_READ_H

#include "format/stream.h"

/* A cursor over the streams of a block. */
typedef struct YzByteReader {
    const char *next;
    const char *end;
} YzByteReader;

/*
 * The work arrays of stream decoding: the values and lengths of runs, or the values and positions
 * of exceptions.
 */
typedef struct YzStreamDecoder {
    alignas(YZ_REGISTER_BYTES) uint64_t side_values[YZ_BLOCK_MAX_ROWS + YZ_PADDING_BYTES];
    uint16_t side_positions[YZ_BLOCK_MAX_ROWS + YZ_PADDING_BYTES];
} YzStreamDecoder;

/*
 * Decodes the next stream of `reader` into `values`, an array of `count` elements of
 * yz_get_byte_width(`max`) bytes plus YZ_PADDING_BYTES. Returns false if the stream is malformed or
 * has a value above `max`.
 */
[[nodiscard]] bool yz_stream_read(YzStreamDecoder *decoder, YzByteReader *reader, uint32_t count,
                                  uint64_t max, void *values);

#endif
