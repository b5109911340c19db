#include "store/credentials/services.h"

#include <jansson.h>
#include <string.h>
#include <strings.h>

#include "store/credentials/http.h"
#include "store/s3/sigv4.h"

#define CONTAINER_AGENT "169.254.170.2"
#define INSTANCE_SERVICE "http://169.254.169.254"
constexpr long INSTANCE_TIMEOUT_MS = 1000L;

static YzProviderResult fetch_json_credentials(const YzProviderContext *context, const char *url,
                                               const YzCredentialRequest *request)
{
    YzBuffer response = {};
    YzProviderResult result = YZ_PROVIDER_FAILED;

    if (yz_credentials_send_request(context, url, request, &response)) {
        json_t *root = json_loads(yz_buffer_get_text(&response), 0, nullptr);

        result = yz_credentials_accept_json(context, request->service, root, "Token");
        json_decref(root);
    }
    yz_buffer_free(&response);
    return result;
}

bool yz_credentials_url_is_safe(const char *url)
{
    static const char *const agents[] = {CONTAINER_AGENT, "169.254.170.23", "[fd00:ec2::23]",
                                         nullptr};

    return strncasecmp(url, "https://", strlen("https://")) == 0 ||
           yz_credentials_url_is_local(url, agents);
}

YzProviderResult yz_credentials_load_from_container(const YzProviderContext *context)
{
    const char *relative_uri = yz_get_environment("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
    const char *full_uri = yz_get_environment("AWS_CONTAINER_CREDENTIALS_FULL_URI");
    const char *token_file = yz_get_environment("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE");
    char token[YZ_SESSION_TOKEN_SIZE] = "";
    YzBuffer url = {};
    YzBuffer header = {};
    YzProviderResult result = YZ_PROVIDER_FAILED;

    if (!relative_uri && !full_uri)
        return YZ_PROVIDER_ABSENT;
    if (token_file && !yz_credentials_read_token(context, token_file, token))
        return YZ_PROVIDER_FAILED;
    if (!token_file &&
        !yz_credentials_copy_field(token, sizeof(token),
                                   yz_get_environment("AWS_CONTAINER_AUTHORIZATION_TOKEN"))) {
        yz_store_set_error(context->error, YZ_STORE_NO_CREDENTIALS,
                           "AWS_CONTAINER_AUTHORIZATION_TOKEN is malformed.");
        return YZ_PROVIDER_FAILED;
    }
    yz_buffer_printf(&url, "%s%s", relative_uri ? "http://" CONTAINER_AGENT : "",
                     relative_uri ? relative_uri : full_uri);
    yz_buffer_printf(&header, "Authorization: %s", token);

    struct curl_slist headers = {header.data};
    YzCredentialRequest request = {"the container's credential agent", "GET",
                                   token[0] ? &headers : nullptr, .should_bypass_proxy = true,
                                   .timeout_ms = YZ_CREDENTIAL_TIMEOUT_MS};
    if (yz_credentials_url_is_safe(url.data))
        result = fetch_json_credentials(context, url.data, &request);
    else
        yz_store_set_error(
            context->error, YZ_STORE_NO_CREDENTIALS,
            "The container credentials URI must use HTTPS, or name loopback or the ECS "
            "or EKS agent.");
    yz_buffer_free(&url);
    yz_buffer_free(&header);
    return result;
}

YzProviderResult yz_credentials_load_from_instance(const YzProviderContext *context)
{
    const char *disabled = yz_get_environment("AWS_EC2_METADATA_DISABLED");
    const char *endpoint = yz_get_environment("AWS_EC2_METADATA_SERVICE_ENDPOINT");
    struct curl_slist headers = {"X-aws-ec2-metadata-token-ttl-seconds: 60"};
    YzCredentialRequest request = {"the instance metadata service", "PUT", &headers,
                                   .should_bypass_proxy = true, .timeout_ms = INSTANCE_TIMEOUT_MS};
    char value[YZ_SETTING_SIZE];
    YzBuffer url = {};
    YzBuffer header = {};
    YzBuffer response = {};
    YzProviderResult result =
        context->is_instance_expected ? YZ_PROVIDER_FAILED : YZ_PROVIDER_ABSENT;

    if (disabled && yz_credentials_copy_field(value, sizeof(value), disabled) &&
        strcasecmp(value, "true") == 0)
        return YZ_PROVIDER_ABSENT;
    yz_store_set_error(context->error, YZ_STORE_UNAVAILABLE, "The response of %s is malformed.",
                       request.service);
    yz_buffer_printf(&url, "%s", endpoint ? endpoint : INSTANCE_SERVICE);
    size_t base_length = url.size - (url.data[url.size - 1] == '/');

    url.size = base_length;
    yz_buffer_printf(&url, "/latest/api/token");
    if (yz_credentials_send_request(context, url.data, &request, &response) &&
        yz_credentials_copy_field(value, sizeof(value), yz_buffer_get_text(&response))) {
        yz_buffer_printf(&header, "X-aws-ec2-metadata-token: %s", value);
        request.method = "GET";
        headers.data = header.data;
        result = YZ_PROVIDER_FAILED;

        url.size = base_length;
        yz_buffer_printf(&url, "/latest/meta-data/iam/security-credentials/");
        if (yz_credentials_send_request(context, url.data, &request, &response) &&
            yz_credentials_copy_field(value, sizeof(value), yz_buffer_get_text(&response))) {
            yz_sigv4_append_encoded(&url, value, false);
            result = fetch_json_credentials(context, url.data, &request);
            context->credentials->is_from_instance = true;
        }
    }
    yz_buffer_free(&url);
    yz_buffer_free(&header);
    yz_buffer_free(&response);
    return result;
}
