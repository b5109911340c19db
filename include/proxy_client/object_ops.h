/* Operations that YProxy passes to the store without caching: GET, PUT, STAT, LIST and DELETE. */
#ifndef YZ_PROXY_CLIENT_OBJECT_OPS_H
#define YZ_PROXY_CLIENT_OBJECT_OPS_H

#include "postgres.h"

#include "common/protocol.h"

/* Raises an error unless the settings are valid, and one request can list the prefix. */
void yz_proxy_check_store(void);

/* ---- Small mutable objects ---- */

constexpr int YZ_SMALL_OBJECT_LIMIT = 1024 * 1024;

typedef struct YzSmallObject {
    char *data; /* followed by a zero byte */
    int size;
    char etag[YZ_ETAG_SIZE]; /* an opaque version: an ETag, or a generation on Google */
} YzSmallObject;

/* Returns the whole object `key`, or nullptr if it does not exist. */
YzSmallObject *yz_proxy_get_object(const char *key);

/* Returns the size of the object `key` in the store, or -1 if it does not exist. */
int64 yz_proxy_get_object_size(const char *key);

/*
 * Sends one PUT of the `size` bytes of `data` to `key`, for yz_proxy_put_object. Returns the reply
 * if it succeeds or the store rejects `condition`, and otherwise raises an error.
 */
YzReply yz_proxy_send_put(const char *key, const char *data, int size, const char *condition);

/* ---- Listing ---- */

typedef struct YzListedObject {
    char *key; /* if another program wrote it, may be neither a valid key nor valid text */
    int64 size;
    char *upload_id; /* nullptr except in a listing of uploads */
} YzListedObject;

/* Returns false to end the listing. May use YProxy. `object` is valid only during the call. */
typedef bool (*YzListVisitor)(void *argument, const YzListedObject *object);

/*
 * Calls `visit` with `argument` for each object whose key begins with `prefix`, which may be "".
 * Keeps one page of the listing in memory.
 */
void yz_proxy_list_objects(const char *prefix, YzListVisitor visit, void *argument);

/* Calls `visit` with `argument` for each unfinished multipart upload, including running ones. */
void yz_proxy_list_uploads(YzListVisitor visit, void *argument);

/* ---- Deleting ---- */

/*
 * Aborts the multipart upload `upload_id` of the object `key`. Returns nullptr if the upload no
 * longer exists, and otherwise the reason why the request was rejected.
 */
[[nodiscard]] char *yz_proxy_abort_upload(const char *key, const char *upload_id);

/*
 * Deletes the objects `keys` and their cached copies, in batches. Sets `delete_errors[i]` to
 * nullptr if `keys[i]` no longer exists, and otherwise to the reason. Raises an error only if a
 * whole batch fails.
 */
void yz_proxy_delete_objects(const char *const *keys, int key_count, char **delete_errors);

#endif
