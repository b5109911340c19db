#include "store/s3/sigv4.h"

#include <assert.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <string.h>
#include <time.h>

#include "store/http.h"

constexpr int DATE_LENGTH = 8;

static const struct {
    const char *prefix; /* of the algorithm's name, and of the secret key */
    const char *scope_suffix;
} schemes[] = {
    [YZ_SIGV4_S3] = {"AWS4", "s3/aws4_request"},
    [YZ_SIGV4_STS] = {"AWS4", "sts/aws4_request"},
    [YZ_SIGV4_GOOGLE] = {"GOOG4", "storage/goog4_request"},
};

static void format_hex_digest(const unsigned char *digest, char *hex)
{
    static const char digits[] = "0123456789abcdef";

    for (int i = 0; i < SHA256_DIGEST_LENGTH; i++) {
        *hex++ = digits[digest[i] >> 4];
        *hex++ = digits[digest[i] & 15];
    }
    *hex = '\0';
}

void yz_compute_sha256_hex(const void *data, size_t size, char hex[YZ_SHA256_HEX_SIZE])
{
    unsigned char digest[SHA256_DIGEST_LENGTH];

    format_hex_digest(yz_check_allocation(SHA256(data, size, digest)), hex);
}

void yz_sigv4_append_encoded(YzBuffer *target, const char *text, bool should_keep_slashes)
{
    while (*text) {
        size_t length = strcspn(text, should_keep_slashes ? "/" : "");

        if (length == 0) {
            yz_buffer_append(target, text++, 1);
            continue;
        }

        char *escaped = yz_check_allocation(curl_easy_escape(nullptr, text, (int)length));
        yz_buffer_append(target, escaped, strlen(escaped));
        curl_free(escaped);
        text += length;
    }
}

void yz_sigv4_add_parameter(YzBuffer *query, const char *name, const char *value)
{
    yz_buffer_printf(query, "%s%s=", query->size > 0 ? "&" : "", name);
    yz_sigv4_append_encoded(query, value, false);
}

void yz_sigv4_format_time(int64_t seconds, char timestamp[YZ_SIGV4_TIMESTAMP_SIZE])
{
    struct tm fields = {};

    gmtime_r(&(time_t){seconds}, &fields);
    (void)strftime(timestamp, YZ_SIGV4_TIMESTAMP_SIZE, "%Y%m%dT%H%M%SZ", &fields);
}

void yz_sigv4_add_header(YzSigv4Request *request, const char *name, const char *value)
{
    if (!value)
        return;
    assert(request->header_count < YZ_SIGV4_MAX_HEADERS);

    int index = request->header_count++;
    for (; index > 0 && strcmp(request->headers[index - 1].name, name) > 0; index--)
        request->headers[index] = request->headers[index - 1];
    request->headers[index].name = name;
    request->headers[index].value = value;
}

/* Replaces `key` with the HMAC of `text` under it. */
static void apply_hmac(YzBuffer *key, const char *text, size_t length)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];

    yz_check_allocation(HMAC(EVP_sha256(), key->data, (int)key->size, (const unsigned char *)text,
                             length, digest, nullptr));
    key->size = 0;
    yz_buffer_append(key, digest, sizeof(digest));
}

void yz_sigv4_append_authorization(const YzSigv4Request *request, const YzCredentials *credentials,
                                   const char *region, YzBuffer *authorization)
{
    const char *prefix = schemes[request->scheme].prefix;
    YzBuffer names = {};
    YzBuffer text = {};
    YzBuffer scope = {};
    YzBuffer key = {};
    char hex[YZ_SHA256_HEX_SIZE];

    yz_buffer_printf(&text, "%s\n%s\n%s\n", request->method, request->path, request->query);
    for (int i = 0; i < request->header_count; i++) {
        yz_buffer_printf(&text, "%s:%s\n", request->headers[i].name, request->headers[i].value);
        yz_buffer_printf(&names, "%s%s", i > 0 ? ";" : "", request->headers[i].name);
    }
    yz_buffer_printf(&text, "\n%s\n%s", yz_buffer_get_text(&names), request->payload_hash);
    yz_compute_sha256_hex(text.data, text.size, hex);

    yz_buffer_printf(&scope, "%.*s/%s/%s", DATE_LENGTH, request->timestamp, region,
                     schemes[request->scheme].scope_suffix);
    text.size = 0;
    yz_buffer_printf(&text, "%s-HMAC-SHA256\n%s\n%s\n%s", prefix, request->timestamp, scope.data,
                     hex);

    yz_buffer_printf(&key, "%s%s", prefix, credentials->secret);
    for (const char *field = scope.data; *field;) {
        size_t length = strcspn(field, "/");

        apply_hmac(&key, field, length);
        field += length + (field[length] == '/');
    }
    apply_hmac(&key, text.data, text.size);
    format_hex_digest((const unsigned char *)key.data, hex);

    yz_buffer_printf(authorization, "%s-HMAC-SHA256 Credential=%s/%s,SignedHeaders=%s,Signature=%s",
                     prefix, credentials->key_id, scope.data, yz_buffer_get_text(&names), hex);
    yz_buffer_free(&names);
    yz_buffer_free(&text);
    yz_buffer_free(&scope);
    yz_buffer_free(&key);
}

struct curl_slist *yz_sigv4_make_headers(const YzSigv4Request *request,
                                         const YzCredentials *credentials, const char *region)
{
    struct curl_slist *headers = nullptr;
    YzBuffer authorization = {};

    for (int i = 0; i < request->header_count; i++)
        yz_http_append_header(&headers, request->headers[i].name, request->headers[i].value);
    yz_sigv4_append_authorization(request, credentials, region, &authorization);
    yz_http_append_header(&headers, "Authorization", authorization.data);
    yz_buffer_free(&authorization);
    return headers;
}
