/* Builds the signed HTTP request for a store operation. */
#ifndef YZ_STORE_S3_REQUEST_H
#define YZ_STORE_S3_REQUEST_H

#include <curl/curl.h>

#include "store/credentials/credentials.h"
#include "store/store.h"

/* The user metadata that holds YzStoreRequestParams.token. */
#define YZ_S3_TOKEN_HEADER "x-amz-meta-yezzey-token"
#define YZ_GOOGLE_TOKEN_HEADER "x-goog-meta-yezzey-token"

typedef struct YzS3Request {
    const char *method;
    YzBuffer url;
    struct curl_slist *headers;
    const char *body; /* that of the parameters, or `document`; nullptr if the method has none */
    int64_t body_size;
    YzBuffer document;
    char md5[YZ_CHECKSUM_SIZE]; /* of the body, in base64; empty if it is not sent */
    char sha256[YZ_CHECKSUM_SIZE];
} YzS3Request;

/*
 * Builds `http_request` for `params` on the store at `location`, and signs it with `credentials`
 * for the time `now`, in seconds since 1970. The result may point to `params->body`.
 */
void yz_s3_request_build(YzS3Request *http_request, const YzStoreRequestParams *params,
                         const YzLocation *location, const YzCredentials *credentials, int64_t now);

/* Frees the buffers and headers of `http_request`. */
void yz_s3_request_free(YzS3Request *http_request);

#endif
