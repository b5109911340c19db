/* Hides the changes of some relations from every output plugin. */
#ifndef YZ_BASE_INTERNALS_DECODING_FILTER_H
#define YZ_BASE_INTERNALS_DECODING_FILTER_H

#include "postgres.h"

#include "utils/relcache.h"

/* Returns true to hide a change of `relation`. Runs under the historic snapshot of `xid`. */
typedef bool (*YzDecodingFilter)(TransactionId xid, Relation relation);

/* Call once, while shared_preload_libraries is processed. */
void yz_set_decoding_filter(YzDecodingFilter filter);

#endif
