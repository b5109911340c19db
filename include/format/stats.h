/* Computes the zone map of a block. Private to the format layer. */
#ifndef YZ_FORMAT_STATS_H
#define YZ_FORMAT_STATS_H

#include "format/encoder.h"

/* Fills `stats`, including its unused bytes, for the block that `state` describes. */
void yz_encoder_compute_stats(const YzEncoderState *state, YzBlockStats *stats);

#endif
