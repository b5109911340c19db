/* The outcome of a request to an object store. */
#ifndef YZ_COMMON_STATUS_H
#define YZ_COMMON_STATUS_H

#include <stdint.h>

constexpr int YZ_KEY_SIZE = 1025; /* S3's longest key, and a terminator */
constexpr int YZ_ETAG_SIZE = 128;
constexpr int YZ_CAUSE_SIZE = 400;

typedef enum YzStoreStatus : int32_t {
    YZ_STORE_OK,
    YZ_STORE_MISSING,          /* no such object or upload */
    YZ_STORE_WRONG_SIZE,       /* the object's size differs from the request's `object_size` */
    YZ_STORE_CONDITION_FAILED, /* the object exists already, or has another ETag */
    YZ_STORE_NO_BUCKET,
    YZ_STORE_NO_CREDENTIALS,
    YZ_STORE_DENIED,
    YZ_STORE_WRONG_REGION,
    YZ_STORE_UNTRUSTED, /* the TLS certificate failed verification */
    YZ_STORE_ARCHIVED,
    YZ_STORE_BAD_SETTINGS,
    YZ_STORE_UNSUPPORTED,
    YZ_STORE_REJECTED,    /* any other permanent failure */
    YZ_STORE_UNAVAILABLE, /* transient; backends see it only after the retry timeout */
    YZ_STORE_SLOW_DOWN,   /* transient; the store asks for a lower request rate */
    YZ_STORE_NO_PROXY,
} YzStoreStatus;

typedef struct YzStoreError {
    YzStoreStatus status;
    char cause[YZ_CAUSE_SIZE]; /* a sentence that contains no secret */
} YzStoreError;

/*
 * Sets `error` to `status` and the text that printf makes of `format`, with anything but printable
 * ASCII replaced. Always returns false, so that a failing function can return its result.
 */
bool yz_store_set_error(YzStoreError *error, YzStoreStatus status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
