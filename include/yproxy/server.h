/* The event loop, and socket I/O with clients. */
#ifndef YZ_YPROXY_SERVER_H
#define YZ_YPROXY_SERVER_H

#include <sys/uio.h>

#include "yproxy/client.h"

constexpr int YZ_MAX_SEND_PARTS = 64;

/* Accepts connections from `socket`, a listener as described in listener.h. */
void yz_server_listen(int socket);

/* Returns a new client, which takes ownership of the connected `socket`. */
YzClient *yz_server_add_client(int socket);

/*
 * Appends `reply` to the output of `client`, and clears `client->request`. The caller frees the
 * request.
 */
void yz_server_queue_reply(YzClient *client, const YzReply *reply);

/*
 * Sends the pending output of `client` and then `part_count` `parts`, at most YZ_MAX_SEND_PARTS, as
 * far as possible without blocking. Returns how many bytes of `parts` it sent.
 */
size_t yz_server_send_data(YzClient *client, const struct iovec *parts, int part_count);

/*
 * Runs one iteration of the event loop, first waiting for an event if `should_wait` is set. Returns
 * false once the supervisor has disconnected.
 */
bool yz_server_run_iteration(bool should_wait);

#endif
