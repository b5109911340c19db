/* Reads of byte ranges of immutable objects. */
#ifndef YZ_PROXY_CLIENT_READS_H
#define YZ_PROXY_CLIENT_READS_H

#include "proxy_client/errors.h"

/*
 * Fills the buffer of each of `ranges`, or returns false and sets `error` to the first failure. If
 * `flags`, a set of YZ_READ_* bits, is 0, cached parts are read directly from the disk cache.
 *
 * The bytes are not validated. The caller must authenticate them and, if that fails, read them
 * again with YZ_READ_REFETCH.
 */
[[nodiscard]] bool yz_proxy_read(const YzObjectRange *ranges, int range_count,
                                 YzRequestClass request_class, int flags, YzProxyError *error);

/*
 * Loads `ranges` into the disk cache, ignoring their buffers, or returns false and sets `error` to
 * the first failure. The ranges of one call are fetched concurrently.
 */
[[nodiscard]] bool yz_proxy_prewarm(const YzObjectRange *ranges, int range_count,
                                    YzProxyError *error);

#endif
