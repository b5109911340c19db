/* AWS Signature Version 4. The supported versions of libcurl compute it incorrectly for S3. */
#ifndef YZ_STORE_S3_SIGV4_H
#define YZ_STORE_S3_SIGV4_H

#include <curl/curl.h>

#include "common/buffer.h"
#include "store/credentials/credentials.h"

constexpr int YZ_SHA256_HEX_SIZE = 65;
constexpr int YZ_SIGV4_MAX_HEADERS = 12;
constexpr int YZ_SIGV4_TIMESTAMP_SIZE = 32;

typedef enum YzSigv4Scheme {
    YZ_SIGV4_S3,
    YZ_SIGV4_STS,
    YZ_SIGV4_GOOGLE, /* the same algorithm under Google's names */
} YzSigv4Scheme;

typedef struct YzSigv4Request {
    const char *method;
    const char *path;  /* encoded */
    const char *query; /* encoded, and sorted by name */
    const char *timestamp;
    const char *payload_hash;
    YzSigv4Scheme scheme;
    int header_count;
    struct {
        const char *name; /* in lower case, and sorted */
        const char *value;
    } headers[YZ_SIGV4_MAX_HEADERS];
} YzSigv4Request;

/* Writes the SHA-256 of the `size` bytes at `data` to `hex`. */
void yz_compute_sha256_hex(const void *data, size_t size, char hex[YZ_SHA256_HEX_SIZE]);

/* Appends `text` to `target`, percent-encoded. `should_keep_slashes` leaves "/" unencoded. */
void yz_sigv4_append_encoded(YzBuffer *target, const char *text, bool should_keep_slashes);

/* Appends `name`=`value` to `query`, with `value` percent-encoded. Does not sort. */
void yz_sigv4_add_parameter(YzBuffer *query, const char *name, const char *value);

/* Writes `seconds`, counted from 1970, to `timestamp` in the format of x-amz-date. */
void yz_sigv4_format_time(int64_t seconds, char timestamp[YZ_SIGV4_TIMESTAMP_SIZE]);

/*
 * Inserts the header `name` into `request` in sorted order, unless `value` is nullptr. Both strings
 * must outlive `request`.
 */
void yz_sigv4_add_header(YzSigv4Request *request, const char *name, const char *value);

/*
 * Signs `request` with `credentials` for `region`, and appends the value of the Authorization
 * header to `authorization`.
 */
void yz_sigv4_append_authorization(const YzSigv4Request *request, const YzCredentials *credentials,
                                   const char *region, YzBuffer *authorization);

/*
 * Returns the headers of `request` and its Authorization header, signed with `credentials` for
 * `region`. The caller frees the list.
 */
struct curl_slist *yz_sigv4_make_headers(const YzSigv4Request *request,
                                         const YzCredentials *credentials, const char *region);

#endif
