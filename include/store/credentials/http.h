/* Blocking HTTP requests to the services that issue credentials. */
#ifndef YZ_STORE_CREDENTIALS_HTTP_H
#define YZ_STORE_CREDENTIALS_HTTP_H

#include <curl/curl.h>

#include "store/credentials/providers.h"

constexpr long YZ_CREDENTIAL_TIMEOUT_MS = 5000L;

typedef struct YzCredentialRequest {
    const char *service; /* its name in error messages */
    const char *method;
    const struct curl_slist *headers;
    const char *form; /* the body of a POST, or nullptr */
    bool should_bypass_proxy;
    long timeout_ms;
} YzCredentialRequest;

/*
 * Sends `request` to `url`, and replaces the contents of `response` with the body. On failure
 * returns false and sets `context->error`, to YZ_STORE_UNAVAILABLE if a retry may succeed. The
 * error quotes only the response's error code, since its message may contain a token.
 */
[[nodiscard]] bool yz_credentials_send_request(const YzProviderContext *context, const char *url,
                                               const YzCredentialRequest *request,
                                               YzBuffer *response);

/*
 * Returns whether the host of `url` is a loopback address or is in `agent_hosts`, an optional array
 * that ends in nullptr.
 */
bool yz_credentials_url_is_local(const char *url, const char *const *agent_hosts);

#endif
