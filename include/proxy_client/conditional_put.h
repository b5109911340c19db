/* Writes of small mutable objects, with compare-and-swap. */
#ifndef YZ_PROXY_CLIENT_CONDITIONAL_PUT_H
#define YZ_PROXY_CLIENT_CONDITIONAL_PUT_H

#include "postgres.h"

#define YZ_PUT_ALWAYS nullptr
#define YZ_PUT_IF_ABSENT ""

/*
 * Writes the `size` bytes of `data`, at most YZ_SMALL_OBJECT_LIMIT, to the object `key`.
 * `condition` is YZ_PUT_ALWAYS, YZ_PUT_IF_ABSENT, or the YzSmallObject.etag of the version to
 * replace. Returns false only if the object has another version.
 *
 * On a store without conditional writes, a conditional put is not atomic and takes over 0.5 s.
 */
bool yz_proxy_put_object(const char *key, const char *data, int size, const char *condition);

#endif
