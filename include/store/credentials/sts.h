/* Assumes roles through the Security Token Service. */
#ifndef YZ_STORE_CREDENTIALS_STS_H
#define YZ_STORE_CREDENTIALS_STS_H

#include "store/credentials/providers.h"

/* Every field except `arn` may be nullptr. */
typedef struct YzRole {
    const char *arn;
    const char *session_name;
    const char *external_id;
    const char *duration_seconds;
} YzRole;

/*
 * Loads the credentials of the role in AWS_ROLE_ARN into `context`, with the token in
 * AWS_WEB_IDENTITY_TOKEN_FILE.
 */
[[nodiscard]] YzProviderResult
yz_credentials_load_from_web_identity(const YzProviderContext *context);

/* Signs a request with `context->credentials`, and replaces them with those of `role`. */
[[nodiscard]] YzProviderResult yz_sts_assume_role(const YzProviderContext *context,
                                                  const YzRole *role);

/* Loads the credentials of `role` into `context`, authenticating with the token in `token_file`. */
[[nodiscard]] YzProviderResult
yz_sts_assume_role_with_web_identity(const YzProviderContext *context, const YzRole *role,
                                     const char *token_file);

/*
 * Returns the configured endpoint of STS, or else AWS's for `region`. The caller frees the result.
 */
YzBuffer yz_sts_get_url(const char *region);

#endif
