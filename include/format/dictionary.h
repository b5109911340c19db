/* Assigns a code to each row of a block. Private to the format layer. */
#ifndef YZ_FORMAT_DICTIONARY_H
#define YZ_FORMAT_DICTIONARY_H

#include "format/encoder.h"

/*
 * Chooses the vector encoding of `values`, and fills `state` with arrays of `encoder`. Returns
 * nullptr or a static error message.
 */
[[nodiscard]] const char *yz_encoder_analyze(YzEncoder *encoder, const YzPlainValues *values,
                                             YzEncoderState *state);

/*
 * Writes the distinct values among the `count` `values` to `distinct_values`, in order of first
 * appearance, and the index of each value there to `codes`, which may be `values`. Returns the
 * number of distinct values, or 0 if it exceeds `max_distinct_count` or a sample predicts that it
 * will.
 */
uint32_t yz_encoder_build_dictionary(YzEncoder *encoder, const uint64_t *values, uint32_t count,
                                     uint32_t max_distinct_count, uint64_t *codes,
                                     uint64_t *distinct_values);

/* Returns how many of the `row_count` flags in `nulls` are nonzero. */
uint32_t yz_count_nulls(const uint8_t *nulls, uint32_t row_count);

#endif
