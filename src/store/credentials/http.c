#include "store/credentials/http.h"

#include <ctype.h>
#include <string.h>

#include "store/http.h"
#include "store/xml.h"

constexpr int MAX_CODE_LENGTH = 48;

static size_t append_response(char *data, size_t, size_t size, void *callback_argument)
{
    YzBuffer *response = callback_argument;

    if (response->size + size > YZ_MAX_CREDENTIAL_RESPONSE_BYTES)
        return 0;
    yz_buffer_append(response, data, size);
    return size;
}

/* STS sends these with status 400. */
static bool is_transient_code(const char *code)
{
    static const char *const codes[] = {
        "Throttling",       "ThrottlingException",       "ThrottledException",
        "RequestThrottled", "RequestThrottledException", "RequestLimitExceeded",
        "RequestTimeout",   "TooManyRequestsException",  "IDPCommunicationError"};

    for (size_t i = 0; i < sizeof(codes) / sizeof(*codes); i++) {
        if (strcmp(code, codes[i]) == 0)
            return true;
    }
    return false;
}

static bool report_status(const YzProviderContext *context, const char *service, long status,
                          const YzBuffer *response)
{
    YzBuffer code = {};
    int length = 0;

    yz_xml_find(response, "ErrorResponse/Error/Code", &code);

    const char *text = yz_buffer_get_text(&code);
    while (length < MAX_CODE_LENGTH && isalpha((unsigned char)text[length]))
        length++;

    bool is_transient = status >= 500 || status == 408 || status == 429 || is_transient_code(text);
    yz_store_set_error(context->error,
                       is_transient ? YZ_STORE_UNAVAILABLE : YZ_STORE_NO_CREDENTIALS,
                       "Asked for credentials, %s answered HTTP %ld%s%.*s.", service, status,
                       length > 0 ? " " : "", length, text);
    yz_buffer_free(&code);
    return false;
}

bool yz_credentials_send_request(const YzProviderContext *context, const char *url,
                                 const YzCredentialRequest *request, YzBuffer *response)
{
    long status = 0;

    /* The store's private CA applies only to services on the store's own host. */
    const char *ca_file = yz_get_environment("AWS_CA_BUNDLE");
    if (!ca_file)
        ca_file = strstr(url, context->location->host) ? context->location->ca_file : "";

    CURL *curl = yz_http_create_handle(url, ca_file, request->should_bypass_proxy);
    response->size = 0;
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    if (request->form)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->form);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, request->headers);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, request->timeout_ms);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append_response);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, response);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_cleanup(curl);

    if (code != CURLE_OK)
        return yz_store_set_error(context->error, YZ_STORE_UNAVAILABLE,
                                  "Could not get credentials from %s: %s.", request->service,
                                  curl_easy_strerror(code));
    return status == 200 || report_status(context, request->service, status, response);
}

bool yz_credentials_url_is_local(const char *url, const char *const *agent_hosts)
{
    CURLU *parsed = yz_check_allocation(curl_url());
    char *host = nullptr;
    bool is_local = false;

    if (curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK &&
        curl_url_get(parsed, CURLUPART_HOST, &host, 0) == CURLUE_OK) {
        is_local = yz_host_is_loopback(host);
        for (; agent_hosts && *agent_hosts; agent_hosts++)
            is_local = is_local || strcmp(host, *agent_hosts) == 0;
    }
    curl_free(host);
    curl_url_cleanup(parsed);
    return is_local;
}
