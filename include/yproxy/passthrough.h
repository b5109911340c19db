/* Serves YZ_MSG_PASSTHROUGH: runs one store operation and returns its result. */
#ifndef YZ_YPROXY_PASSTHROUGH_H
#define YZ_YPROXY_PASSTHROUGH_H

#include "yproxy/client.h"

/*
 * Starts the operation in `message` for `client`, scheduled in `class`. `message` is positioned
 * after the class field. Returns false if it is malformed.
 */
[[nodiscard]] bool yz_passthrough_start(YzClient *client, YzRequestClass class,
                                        YzBufferReader *message);

#endif
