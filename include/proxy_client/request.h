/* Builds request messages for YProxy, and exchanges them for replies. */
#ifndef YZ_PROXY_CLIENT_REQUEST_H
#define YZ_PROXY_CLIENT_REQUEST_H

#include "postgres.h"

#include "common/protocol.h"

/*
 * Starts a message of `type` in this process's one request buffer, and returns that buffer.
 * `request_class` is ignored for the types that do not reach the store.
 */
YzBuffer *yz_proxy_request_begin(YzMessageType type, YzRequestClass request_class);

/* Appends `range` to `request`. Raises an error if its key or its bounds are invalid. */
void yz_proxy_request_add_range(YzBuffer *request, const YzObjectRange *range);

/* Completes `request` by writing its size into its header. */
void yz_proxy_request_end(YzBuffer *request);

/*
 * Sends `request` on the main connection, again if YProxy restarts, and fills `reply`. If YProxy
 * stays unreachable, the status in `reply` is YZ_STORE_NO_PROXY.
 */
void yz_proxy_request_exchange(const YzBuffer *request, YzReply *reply);

#endif
