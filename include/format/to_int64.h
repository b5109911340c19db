/* Converts the values of a block to int64. Private to the format layer. */
#ifndef YZ_FORMAT_TO_INT64_H
#define YZ_FORMAT_TO_INT64_H

#include "format/encoder.h"

/*
 * Returns an int64 for each row of `state->values`, or nullptr if the values have no such form.
 * Requires `state->null_count`, and sets `state->scale`. The result may point into `encoder`.
 */
const int64_t *yz_encoder_get_int64s(YzEncoder *encoder, YzEncoderState *state);

#endif
