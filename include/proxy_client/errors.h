/* Failures of the store as values, and their conversion to errors with a detail and a hint. */
#ifndef YZ_PROXY_CLIENT_ERRORS_H
#define YZ_PROXY_CLIENT_ERRORS_H

#include "postgres.h"

#include "common/protocol.h"

typedef struct YzProxyError {
    YzStoreError store;
    const char *action; /* the verb for the message, such as "read" or "write" */
    char key[YZ_KEY_SIZE];
} YzProxyError;

/*
 * Fills `error` with `cause` as the failure to `action` the object `key`. `action` is not copied.
 * Always returns false, so that a caller can return the result.
 */
bool yz_proxy_set_error(YzProxyError *error, const YzStoreError *cause, const char *action,
                        const char *key);

/*
 * Raises `error`. The message names `table_name` unless that is nullptr. A missing object, or one
 * of the wrong size, is ERRCODE_DATA_CORRUPTED.
 */
[[noreturn]] void yz_proxy_raise_error(const YzProxyError *error, const char *table_name);

/* Raises ERRCODE_DATA_CORRUPTED unless `key` is a valid object key. */
void yz_proxy_check_key(const char *key);

#endif
