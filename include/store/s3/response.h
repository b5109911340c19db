/* Parses an HTTP response incrementally into the result of a store request. */
#ifndef YZ_STORE_S3_RESPONSE_H
#define YZ_STORE_S3_RESPONSE_H

#include "store/credentials/credentials.h"
#include "store/store.h"

/* What the driver must do before the request is retried. */
typedef enum YzS3RetryAction {
    YZ_S3_NO_ACTION,
    YZ_S3_REFRESH_CREDENTIALS,
    YZ_S3_ADJUST_CLOCK, /* to the response's `date` */
} YzS3RetryAction;

/* Initialize `request` and zero the rest. The caller frees `body`. */
typedef struct YzS3Response {
    YzStoreRequest *request;
    int status;
    bool has_all_headers; /* libcurl reports success if the connection closes within them */

    /* Each of these three is -1 if the response does not state it. */
    int64_t content_length;
    int64_t range_start;
    int64_t total_size;

    int64_t date;
    char region[64];
    char generation[32]; /* Google's version of the object */
    int64_t received_bytes;
    int64_t delivered_bytes; /* those passed to `request->receive` */
    bool is_complete;        /* the result is known, and the rest of the body is not needed */
    YzBuffer body;
    YzS3RetryAction retry_action;
} YzS3Response;

/* Adds `line`, a status line, header or empty line of `length` bytes, to `response`. */
void yz_s3_response_add_header(YzS3Response *response, const char *line, size_t length);

/*
 * Adds the next `size` bytes of the body, `data`, to `response`. Returns false if the transfer
 * should be aborted.
 */
[[nodiscard]] bool yz_s3_response_add_body(YzS3Response *response, const char *data, size_t size);

/*
 * Sets `response->request->result`. Call it when the transfer has ended or `is_complete` is set.
 * Any part of `credentials` in an error message is redacted.
 */
void yz_s3_response_finish(YzS3Response *response, const YzCredentials *credentials);

#endif
