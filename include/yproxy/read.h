/* Serves YZ_MSG_READ. */
#ifndef YZ_YPROXY_READ_H
#define YZ_YPROXY_READ_H

#include "yproxy/client.h"

/*
 * Starts a read for `client`, scheduled in `class`. `message` is positioned after the class field.
 * Returns false if it is malformed.
 */
[[nodiscard]] bool yz_read_start(YzClient *client, YzRequestClass class, YzBufferReader *message);

#endif
