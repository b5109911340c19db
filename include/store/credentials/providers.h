/*
 * What the credential providers share. Each provider fills `context->credentials` if it returns
 * YZ_PROVIDER_FOUND, and `context->error` if it returns YZ_PROVIDER_FAILED.
 */
#ifndef YZ_STORE_CREDENTIALS_PROVIDERS_H
#define YZ_STORE_CREDENTIALS_PROVIDERS_H

#include "common/aws_config.h"
#include "store/credentials/credentials.h"

constexpr int YZ_MAX_CREDENTIAL_RESPONSE_BYTES = 65536;

struct json_t;

typedef enum YzProviderResult {
    YZ_PROVIDER_ABSENT, /* not configured; try the next provider */
    YZ_PROVIDER_FOUND,
    YZ_PROVIDER_FAILED, /* configured but failing; the chain must not fall back to another */
} YzProviderResult;

/* The arguments of yz_credentials_resolve. */
typedef struct YzProviderContext {
    const YzLocation *location;
    bool is_instance_expected;
    YzCredentials *credentials;
    YzStoreError *error;
} YzProviderContext;

/*
 * Reads `token` from the file at `path`. Never caches it, since its issuer rotates the file.
 * Returns false, and sets `context->error`, on failure.
 */
[[nodiscard]] bool yz_credentials_read_token(const YzProviderContext *context, const char *path,
                                             char token[YZ_SESSION_TOKEN_SIZE]);

/*
 * Copies `value`, which may be nullptr, to `target` without the surrounding white space. Returns
 * false if it does not fit in `capacity` bytes or is invalid in an HTTP header.
 */
[[nodiscard]] bool yz_credentials_copy_field(char *target, int capacity, const char *value);

/*
 * Validates `key_id`, `secret` and the optional `token`, and stores them in `context->credentials`.
 * `source` names their origin in an error.
 */
[[nodiscard]] YzProviderResult yz_credentials_accept(const YzProviderContext *context,
                                                     const char *source, const char *key_id,
                                                     const char *secret, const char *token);

/*
 * Validates the credentials in the JSON object `root`, which may be nullptr, and stores them with
 * their expiry time in `context->credentials`. `token_name` is the key of the session token.
 * `source` names their origin in an error.
 */
[[nodiscard]] YzProviderResult yz_credentials_accept_json(const YzProviderContext *context,
                                                          const char *source,
                                                          const struct json_t *root,
                                                          const char *token_name);

#endif
