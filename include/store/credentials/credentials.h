/* AWS credentials, and the provider chain that finds them. */
#ifndef YZ_STORE_CREDENTIALS_CREDENTIALS_H
#define YZ_STORE_CREDENTIALS_CREDENTIALS_H

#include "common/location.h"

constexpr int YZ_SESSION_TOKEN_SIZE = 16384;

typedef struct YzCredentials {
    char key_id[256];
    char secret[256];
    char token[YZ_SESSION_TOKEN_SIZE];
    int64_t expiry_time; /* seconds since 1970, or 0 for never */
    bool is_from_instance;
} YzCredentials;

/*
 * Fills `credentials` for the store at `location` from the first provider that is configured: the
 * environment, a web identity, the shared files, the container, the instance. Blocks. If
 * `is_instance_expected` is set, an unreachable metadata service is a transient error instead of an
 * absent provider. Returns false, and sets `error`, on failure.
 */
[[nodiscard]] bool yz_credentials_resolve(const YzLocation *location, bool is_instance_expected,
                                          YzCredentials *credentials, YzStoreError *error);

#endif
