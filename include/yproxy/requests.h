/* Dispatches the messages of clients. */
#ifndef YZ_YPROXY_REQUESTS_H
#define YZ_YPROXY_REQUESTS_H

#include "yproxy/client.h"

/*
 * Handles `message`, the fields of a message of `type` from `client`. Returns false if it is
 * malformed or not allowed in the client's state.
 */
[[nodiscard]] bool yz_requests_handle_message(YzClient *client, YzMessageType type,
                                              YzBufferReader *message);

/* Cancels the request of `client`, which has disconnected, and releases its session and store. */
void yz_requests_release_client(YzClient *client);

#endif
