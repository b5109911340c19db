#include "store/credentials/sts.h"

#include <assert.h>
#include <string.h>
#include <time.h>

#include "store/credentials/http.h"
#include "store/iso_time.h"
#include "store/s3/sigv4.h"
#include "store/xml.h"

#define DEFAULT_SESSION_NAME "yezzey"

YzBuffer yz_sts_get_url(const char *region)
{
    YzAwsProfile profile;
    YzStoreError ignored; /* a web identity in the environment needs no file */
    YzBuffer url = {};
    const char *origin;

    yz_aws_profile_read(&profile, nullptr, &ignored);

    const char *endpoint = yz_aws_find_endpoint(&profile, YZ_AWS_STS, &origin);

    /* In GovCloud the ordinary endpoint is the FIPS one. */
    bool is_fips = yz_aws_option_is_true(&profile, "AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint") &&
                   strncmp(region, "us-gov-", strlen("us-gov-")) != 0;
    if (endpoint)
        yz_buffer_printf(&url, "%s", endpoint);
    else
        yz_buffer_printf(&url, "https://sts%s.%s.%s/", is_fips ? "-fips" : "", region,
                         yz_aws_get_dns_suffix(region));
    yz_aws_profile_free(&profile);
    return url;
}

/* Parameters are sent as a form, so that a token does not appear in logged URLs. */
static YzBuffer make_form(const char *action, const YzRole *role)
{
    assert(role->arn != nullptr);

    YzBuffer form = {};

    yz_buffer_printf(&form, "Action=%s&Version=2011-06-15", action);
    yz_sigv4_add_parameter(&form, "RoleArn", role->arn);
    yz_sigv4_add_parameter(&form, "RoleSessionName",
                           role->session_name ? role->session_name : DEFAULT_SESSION_NAME);
    if (role->duration_seconds)
        yz_sigv4_add_parameter(&form, "DurationSeconds", role->duration_seconds);
    return form;
}

static YzProviderResult accept_response(const YzProviderContext *context, const char *action,
                                        const YzBuffer *response)
{
    static const char *const names[] = {"AccessKeyId", "SecretAccessKey", "SessionToken",
                                        "Expiration"};
    constexpr int field_count = sizeof(names) / sizeof(*names);
    YzBuffer fields[field_count] = {};
    YzBuffer path = {};

    for (int i = 0; i < field_count; i++) {
        path.size = 0;
        yz_buffer_printf(&path, "%sResponse/%sResult/Credentials/%s", action, action, names[i]);
        yz_xml_find(response, path.data, &fields[i]);
    }

    YzProviderResult result =
        yz_credentials_accept(context, "STS", fields[0].data, fields[1].data, fields[2].data);
    context->credentials->expiry_time = yz_parse_iso_time(yz_buffer_get_text(&fields[3]));
    for (int i = 0; i < field_count; i++)
        yz_buffer_free(&fields[i]);
    yz_buffer_free(&path);
    return result;
}

/* Returns the headers that sign `form` with `context->credentials`. */
static struct curl_slist *sign_form(const YzProviderContext *context, const char *url,
                                    const YzBuffer *form)
{
    const char *scheme_end = strstr(url, "://");
    const char *authority = scheme_end ? scheme_end + strlen("://") : url;
    const char *path = authority + strcspn(authority, "/");
    char payload_hash[YZ_SHA256_HEX_SIZE];
    char timestamp[YZ_SIGV4_TIMESTAMP_SIZE];
    YzSigv4Request request = {"POST",    path[0] ? path : "/", "",
                              timestamp, payload_hash,         .scheme = YZ_SIGV4_STS};
    YzBuffer host = {};

    yz_buffer_append(&host, authority, (size_t)(path - authority));
    yz_compute_sha256_hex(form->data, form->size, payload_hash);
    yz_sigv4_format_time(time(nullptr), timestamp);
    yz_sigv4_add_header(&request, "content-type", "application/x-www-form-urlencoded");
    yz_sigv4_add_header(&request, "host", host.data);
    yz_sigv4_add_header(&request, "x-amz-date", timestamp);
    if (context->credentials->token[0])
        yz_sigv4_add_header(&request, "x-amz-security-token", context->credentials->token);

    struct curl_slist *headers =
        yz_sigv4_make_headers(&request, context->credentials, context->location->region);
    yz_buffer_free(&host);
    return headers;
}

/* Posts `form`, which it frees, and loads the credentials in the response into `context`. */
static YzProviderResult call_sts(const YzProviderContext *context, const char *action,
                                 YzBuffer *form, bool is_signed)
{
    YzBuffer url = yz_sts_get_url(context->location->region);
    struct curl_slist *headers = is_signed ? sign_form(context, url.data, form) : nullptr;
    YzCredentialRequest request = {.service = "STS",
                                   .method = "POST",
                                   .headers = headers,
                                   .form = form->data,
                                   .should_bypass_proxy =
                                       yz_credentials_url_is_local(url.data, nullptr),
                                   .timeout_ms = YZ_CREDENTIAL_TIMEOUT_MS};
    YzBuffer response = {};
    YzProviderResult result = yz_credentials_send_request(context, url.data, &request, &response)
                                  ? accept_response(context, action, &response)
                                  : YZ_PROVIDER_FAILED;

    curl_slist_free_all(headers);
    yz_buffer_free(&response);
    yz_buffer_free(&url);
    yz_buffer_free(form);
    return result;
}

YzProviderResult yz_sts_assume_role(const YzProviderContext *context, const YzRole *role)
{
    YzBuffer form = make_form("AssumeRole", role);

    if (role->external_id)
        yz_sigv4_add_parameter(&form, "ExternalId", role->external_id);
    return call_sts(context, "AssumeRole", &form, true);
}

YzProviderResult yz_sts_assume_role_with_web_identity(const YzProviderContext *context,
                                                      const YzRole *role, const char *token_file)
{
    char token[YZ_SESSION_TOKEN_SIZE];

    if (!yz_credentials_read_token(context, token_file, token))
        return YZ_PROVIDER_FAILED;

    YzBuffer form = make_form("AssumeRoleWithWebIdentity", role);
    yz_sigv4_add_parameter(&form, "WebIdentityToken", token);
    return call_sts(context, "AssumeRoleWithWebIdentity", &form, false);
}

YzProviderResult yz_credentials_load_from_web_identity(const YzProviderContext *context)
{
    const char *token_file = yz_get_environment("AWS_WEB_IDENTITY_TOKEN_FILE");
    YzRole role = {yz_get_environment("AWS_ROLE_ARN"), yz_get_environment("AWS_ROLE_SESSION_NAME")};

    if (!token_file || !role.arn)
        return YZ_PROVIDER_ABSENT;
    return yz_sts_assume_role_with_web_identity(context, &role, token_file);
}
