/* Serves YZ_MSG_UPLOAD. */
#ifndef YZ_YPROXY_UPLOAD_H
#define YZ_YPROXY_UPLOAD_H

#include "yproxy/client.h"

/*
 * Starts to upload the contents of `client->received_descriptor`, scheduled in `class`. `message`
 * is positioned after the class field. Returns false if it is malformed, or if the descriptor is
 * not a sealed memfd of the stated size.
 */
[[nodiscard]] bool yz_upload_start(YzClient *client, YzRequestClass class, YzBufferReader *message);

#endif
