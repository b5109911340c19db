/* Asynchronous uploads of new objects. */
#ifndef YZ_PROXY_CLIENT_UPLOADS_H
#define YZ_PROXY_CLIENT_UPLOADS_H

#include "proxy_client/errors.h"

/*
 * An upload belongs to the process, not to a transaction: it keeps its buffer and two file
 * descriptors until it is released. It fails with YZ_STORE_CONDITION_FAILED if the object exists.
 */
typedef struct YzUpload YzUpload;

typedef enum YzUploadState {
    YZ_UPLOAD_RUNNING,
    YZ_UPLOAD_DONE,
    YZ_UPLOAD_FAILED, /* permanently */
} YzUploadState;

/*
 * Allocates an upload of `size` bytes, which must be positive, to the object `key`. `flags` is 0 or
 * YZ_UPLOAD_UNCACHED.
 */
YzUpload *yz_proxy_upload_create(const char *key, int64 size, YzRequestClass request_class,
                                 int flags);

/* Returns the buffer of `upload`, which YProxy shares. Fill it before the upload begins. */
char *yz_proxy_upload_get_buffer(YzUpload *upload);

/* Starts `upload`. A failure is reported by a later poll or wait. */
void yz_proxy_upload_begin(YzUpload *upload);

/* Returns the state of `upload` without waiting for the store. Sets `error` if it has failed. */
[[nodiscard]] YzUploadState yz_proxy_upload_poll(YzUpload *upload, YzProxyError *error);

/* Waits until `upload` has ended, and returns its state. Sets `error` if it has failed. */
[[nodiscard]] YzUploadState yz_proxy_upload_wait(YzUpload *upload, YzProxyError *error);

/* Frees `upload`, and cancels it if it is running. Never waits or fails, so is safe in an abort. */
void yz_proxy_upload_release(YzUpload *upload);

#endif
