/* Prefetch requests, which last until the query that made them ends. */
#ifndef YZ_PROXY_CLIENT_PREFETCH_H
#define YZ_PROXY_CLIENT_PREFETCH_H

#include "postgres.h"

#include "common/protocol.h"

/*
 * Tells YProxy that this backend or its parallel group will soon read `ranges`, in about that
 * order. Does not wait for the store, and reports no failure of it. There is no limit on the
 * prefetch distance: YProxy fetches as its memory allows.
 */
void yz_proxy_prefetch(const YzObjectRange *ranges, int range_count, YzRequestClass request_class);

/*
 * Ties later prefetches to the query that owns `query_context`, or to the transaction if that is
 * nullptr. Returns the previous value. For the ExecutorRun hook.
 */
MemoryContext yz_proxy_set_running_query(MemoryContext query_context);

/*
 * Opens yz_main_connection for a read or prefetch. On a new connection, sends the prefetch requests
 * of the running queries again. Returns false if YProxy is unreachable.
 */
[[nodiscard]] bool yz_prefetch_open_connection(void);

#endif
