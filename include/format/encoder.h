/*
 * The encoder context: the work arrays of the encoder, and its analysis of the current block.
 * Private to the format layer.
 */
#ifndef YZ_FORMAT_ENCODER_H
#define YZ_FORMAT_ENCODER_H

#include "format/block.h"
#include "format/layout.h"
#include "format/plain_values.h"
#include "format/stream_write.h"

/*
 * The result of yz_encoder_analyze. Its arrays point into the encoder, and are valid until the next
 * analysis.
 */
typedef struct YzEncoderState {
    const YzPlainValues *values;
    YzVectorEncoding encoding;
    uint32_t null_count;
    int scale;
    const uint64_t *codes; /* a null row repeats the code of an adjacent row */
    uint64_t max_code;

    /* An int64 value is min_value + step * n, where n is the code or else dictionary[code]. */
    int64_t min_value;
    int64_t max_value;
    uint64_t step;
    const uint64_t *dictionary;

    /* YZ_ENCODING_VARLENA_DICTIONARY: max_code + 1 of each. A nullptr entry is all zeros. */
    const char *const *entries;
    const uint64_t *entry_lengths;
    uint64_t max_entry_length;
    size_t entry_bytes;
} YzEncoderState;

/*
 * The work arrays, grouped by the file that fills them. Only `zstd_context` lasts from one block to
 * the next.
 */
typedef struct YzEncoder {
    /* to_int64.c */
    uint64_t null_filled_values[YZ_BLOCK_MAX_ROWS];
    int64_t scaled_values[YZ_BLOCK_MAX_ROWS];

    /* dictionary.c */
    uint64_t plain_codes[YZ_BLOCK_MAX_ROWS];
    uint64_t dictionary_codes[YZ_BLOCK_MAX_ROWS];
    uint64_t dictionary[YZ_BLOCK_MAX_ROWS];
    const char *entries[YZ_BLOCK_MAX_ROWS];
    uint64_t entry_lengths[YZ_BLOCK_MAX_ROWS];
    uint16_t buckets[4 * YZ_BLOCK_MAX_ROWS]; /* open addressing; a code plus 1, or 0 if empty */

    /* bloom.c */
    uint64_t hashes[YZ_BLOCK_MAX_ROWS];
    uint64_t distinct_hashes[YZ_BLOCK_MAX_ROWS];

    /* encode.c */
    uint64_t null_flags[YZ_BLOCK_MAX_ROWS];
    char streams[YZ_BLOCK_MAX_STREAMS * YZ_STREAM_MAX_BYTES];
    struct ZSTD_CCtx_s *zstd_context; /* created on first use */

    YzStreamEncoder stream_encoder;
} YzEncoder;

/* Returns the encoder context of this process. */
YzEncoder *yz_get_process_encoder(void);

#endif
