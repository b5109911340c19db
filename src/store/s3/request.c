#include "store/s3/request.h"

#include <assert.h>
#include <inttypes.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#include "store/http.h"
#include "store/s3/sigv4.h"
#include "store/xml.h"

#define XML_NAMESPACE "http://s3.amazonaws.com/doc/2006-03-01/"
constexpr int RANGE_HEADER_SIZE = 48;

static const char *const methods[] = {
    [YZ_OP_GET] = "GET",          [YZ_OP_STAT] = "GET",
    [YZ_OP_PUT] = "PUT",          [YZ_OP_LIST] = "GET",
    [YZ_OP_LIST_UPLOADS] = "GET", [YZ_OP_DELETE] = "DELETE",
    [YZ_OP_DELETE_MANY] = "POST", [YZ_OP_ABORT_UPLOAD] = "DELETE",
    [YZ_OP_READ] = "GET",         [YZ_OP_BEGIN_UPLOAD] = "POST",
    [YZ_OP_PUT_PART] = "PUT",     [YZ_OP_FINISH_UPLOAD] = "POST",
};

static const char *nullify_if_empty(const char *text)
{
    return text && text[0] ? text : nullptr;
}

static void add_number_parameter(YzBuffer *query, const char *name, int64_t value)
{
    yz_sigv4_add_parameter(query, name, "");
    yz_buffer_printf(query, "%" PRId64, value);
}

static void add_prefix_parameter(YzBuffer *query, const YzLocation *location, const char *prefix)
{
    yz_sigv4_add_parameter(query, "prefix", location->prefix);
    yz_sigv4_append_encoded(query, prefix, false);
}

/* The cursor of a listing of uploads is an upload id, a newline and a key. */
static void build_uploads_query(YzBuffer *query, const YzStoreRequestParams *params,
                                const YzLocation *location)
{
    const char *newline = params->handle ? strchr(params->handle, '\n') : nullptr;

    if (newline)
        yz_sigv4_add_parameter(query, "key-marker", newline + 1);
    if (!params->lists_whole_bucket)
        add_prefix_parameter(query, location, params->key);
    if (newline) {
        char *upload_id =
            yz_check_allocation(strndup(params->handle, (size_t)(newline - params->handle)));

        yz_sigv4_add_parameter(query, "upload-id-marker", upload_id);
        free(upload_id);
    }
    yz_sigv4_add_parameter(query, "uploads", "");
}

/* Parameters are added in the order of their names, as the signature needs them. */
static void build_query(YzBuffer *query, const YzStoreRequestParams *params,
                        const YzLocation *location)
{
    switch (params->operation) {
    case YZ_OP_LIST:
        if (nullify_if_empty(params->handle))
            yz_sigv4_add_parameter(query, "continuation-token", params->handle);
        yz_sigv4_add_parameter(query, "encoding-type", "url");
        add_number_parameter(query, "list-type", 2);
        add_number_parameter(query, "max-keys", params->length);
        add_prefix_parameter(query, location, params->key);
        break;
    case YZ_OP_LIST_UPLOADS:
        build_uploads_query(query, params, location);
        break;
    case YZ_OP_DELETE_MANY:
        yz_sigv4_add_parameter(query, "delete", "");
        break;
    case YZ_OP_BEGIN_UPLOAD:
        yz_sigv4_add_parameter(query, "uploads", "");
        break;
    case YZ_OP_PUT_PART:
        add_number_parameter(query, "partNumber", params->part_number);
        yz_sigv4_add_parameter(query, "uploadId", params->handle);
        break;
    case YZ_OP_FINISH_UPLOAD:
    case YZ_OP_ABORT_UPLOAD:
        yz_sigv4_add_parameter(query, "uploadId", params->handle);
        break;
    default:
        break;
    }
}

static void build_path(YzBuffer *path, const YzStoreRequestParams *params,
                       const YzLocation *location)
{
    bool is_bucket_operation = params->operation == YZ_OP_LIST ||
                               params->operation == YZ_OP_LIST_UPLOADS ||
                               params->operation == YZ_OP_DELETE_MANY;

    yz_sigv4_append_encoded(path, location->bucket_path, true);
    if (!is_bucket_operation || path->size == 0)
        yz_buffer_printf(path, "/");
    if (!is_bucket_operation) {
        yz_sigv4_append_encoded(path, location->prefix, true);
        yz_sigv4_append_encoded(path, params->key, true);
    }
}

static void build_document(YzBuffer *document, const YzStoreRequestParams *params,
                           const YzLocation *location)
{
    YzBufferReader items = yz_buffer_make_reader(params->body, (size_t)params->body_size);

    if (params->operation == YZ_OP_DELETE_MANY) {
        yz_buffer_printf(document, "<Delete xmlns=\"" XML_NAMESPACE "\"><Quiet>true</Quiet>");
        while (items.remaining_size > 0) {
            yz_buffer_printf(document, "<Object><Key>");
            yz_xml_append_escaped(document, location->prefix);
            yz_xml_append_escaped(document, yz_buffer_get_string(&items));
            yz_buffer_printf(document, "</Key></Object>");
        }
        yz_buffer_printf(document, "</Delete>");
    } else if (params->operation == YZ_OP_FINISH_UPLOAD) {
        yz_buffer_printf(document, "<CompleteMultipartUpload xmlns=\"" XML_NAMESPACE "\">");
        for (int part_number = 1; items.remaining_size > 0; part_number++) {
            yz_buffer_printf(document, "<Part><PartNumber>%d</PartNumber><ETag>", part_number);
            yz_xml_append_escaped(document, yz_buffer_get_string(&items));
            yz_buffer_printf(document, "</ETag>");

            const char *checksum = yz_buffer_get_string(&items);
            if (checksum[0])
                yz_buffer_printf(document, "<ChecksumSHA256>%s</ChecksumSHA256>", checksum);
            yz_buffer_printf(document, "</Part>");
        }
        yz_buffer_printf(document, "</CompleteMultipartUpload>");
    }
}

/* Returns the MD5 algorithm, or nullptr if OpenSSL is in FIPS mode. */
static const EVP_MD *get_md5(void)
{
    static EVP_MD *md5;
    static bool is_fetched;

    if (!is_fetched) {
        md5 = EVP_MD_fetch(nullptr, "MD5", nullptr);
        ERR_clear_error();
        is_fetched = true;
    }
    return md5;
}

/*
 * A batch delete always needs a checksum, and an upload does under Object Lock. Every store accepts
 * MD5, but it costs more CPU time than the rest of an upload, so it is sent only on demand. If MD5
 * is unavailable, the payload's SHA-256 is used instead. That must be announced when a multipart
 * upload begins, and the signature needs it anyway, so it is always sent.
 */
static void add_checksum(YzSigv4Request *signed_request, YzS3Request *http_request,
                         const YzStoreRequestParams *params)
{
    bool is_required = params->operation == YZ_OP_DELETE_MANY;
    bool is_upload = params->operation == YZ_OP_PUT || params->operation == YZ_OP_PUT_PART;
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned int md5_size = 0;
    size_t sha256_size = 0;

    if (get_md5()) {
        if ((is_required || (is_upload && params->should_send_checksum)) &&
            EVP_Digest(http_request->body, (size_t)http_request->body_size, digest, &md5_size,
                       get_md5(), nullptr)) {
            EVP_EncodeBlock((unsigned char *)http_request->md5, digest, (int)md5_size);
            yz_sigv4_add_header(signed_request, "content-md5", http_request->md5);
        }
        return;
    }
    if (signed_request->scheme == YZ_SIGV4_GOOGLE)
        return;
    if (params->operation == YZ_OP_BEGIN_UPLOAD)
        yz_sigv4_add_header(signed_request, "x-amz-checksum-algorithm", "SHA256");
    if ((is_required || is_upload) && OPENSSL_hexstr2buf_ex(digest, sizeof(digest), &sha256_size,
                                                            signed_request->payload_hash, '\0')) {
        EVP_EncodeBlock((unsigned char *)http_request->sha256, digest, (int)sha256_size);
        yz_sigv4_add_header(signed_request, "x-amz-checksum-sha256", http_request->sha256);
        yz_sigv4_add_header(signed_request, "x-amz-sdk-checksum-algorithm", "SHA256");
    }
}

/*
 * Only table data, which has a token, gets the storage class: cold classes are expensive for small
 * objects that are accessed often.
 */
static const char *get_storage_class(const YzStoreRequestParams *params, const YzLocation *location)
{
    return nullify_if_empty(params->token) ? nullify_if_empty(location->storage_class) : nullptr;
}

static void add_amazon_headers(YzSigv4Request *signed_request, const YzStoreRequestParams *params,
                               const YzLocation *location, const YzCredentials *credentials)
{
    yz_sigv4_add_header(signed_request, "x-amz-content-sha256", signed_request->payload_hash);
    yz_sigv4_add_header(signed_request, "x-amz-date", signed_request->timestamp);
    yz_sigv4_add_header(signed_request, YZ_S3_TOKEN_HEADER, nullify_if_empty(params->token));
    yz_sigv4_add_header(signed_request, "x-amz-security-token",
                        nullify_if_empty(credentials->token));
    yz_sigv4_add_header(signed_request, "x-amz-storage-class", get_storage_class(params, location));

    /* AWS rejects these on any request that does not create an object. */
    if (params->operation == YZ_OP_PUT || params->operation == YZ_OP_BEGIN_UPLOAD) {
        yz_sigv4_add_header(signed_request, "x-amz-server-side-encryption",
                            nullify_if_empty(location->encryption));
        yz_sigv4_add_header(signed_request, "x-amz-server-side-encryption-aws-kms-key-id",
                            nullify_if_empty(location->kms_key_id));
    }
}

/*
 * Google's only condition on a write is an x-goog header, and it rejects a request that has x-amz
 * headers too. A multipart upload has no condition at all.
 */
static void add_google_headers(YzSigv4Request *signed_request, const YzStoreRequestParams *params,
                               const YzLocation *location)
{
    yz_sigv4_add_header(signed_request, "x-goog-content-sha256", signed_request->payload_hash);
    yz_sigv4_add_header(signed_request, "x-goog-date", signed_request->timestamp);
    yz_sigv4_add_header(signed_request, YZ_GOOGLE_TOKEN_HEADER, nullify_if_empty(params->token));
    yz_sigv4_add_header(signed_request, "x-goog-storage-class",
                        get_storage_class(params, location));
    if (params->operation == YZ_OP_PUT && params->condition)
        yz_sigv4_add_header(signed_request, "x-goog-if-generation-match",
                            params->condition[0] ? params->condition : "0");
}

static void add_unsigned_headers(YzS3Request *http_request, const YzStoreRequestParams *params,
                                 const YzLocation *location)
{
    struct curl_slist **headers = &http_request->headers;
    char text[RANGE_HEADER_SIZE];

    yz_http_append_header(headers, "Expect", ""); /* waiting for 100 Continue costs a round trip */
    if (params->operation == YZ_OP_STAT) {
        /* Unlike that of a HEAD, the response to a GET includes an error code. */
        yz_http_append_header(headers, "Range", "bytes=0-0");
    } else if (params->operation == YZ_OP_READ) {
        (void)snprintf(text, sizeof(text), "bytes=%" PRId64 "-%" PRId64, params->offset,
                       params->offset + params->length - 1);
        yz_http_append_header(headers, "Range", text);
    }
    if (!params->condition || location->is_google)
        return;
    if (params->condition[0])
        yz_http_append_header(headers, "If-Match", params->condition);
    else
        yz_http_append_header(headers, "If-None-Match", "*");
}

void yz_s3_request_build(YzS3Request *http_request, const YzStoreRequestParams *params,
                         const YzLocation *location, const YzCredentials *credentials, int64_t now)
{
    assert((size_t)params->operation < sizeof(methods) / sizeof(*methods));

    YzBuffer path = {};
    YzBuffer query = {};
    char payload_hash[YZ_SHA256_HEX_SIZE];
    char timestamp[YZ_SIGV4_TIMESTAMP_SIZE];

    *http_request = (YzS3Request){.method = methods[params->operation]};
    build_path(&path, params, location);
    build_query(&query, params, location);
    build_document(&http_request->document, params, location);
    yz_buffer_printf(&http_request->url, "%s://%s%s%s%s", location->uses_tls ? "https" : "http",
                     location->host, path.data, query.size > 0 ? "?" : "",
                     yz_buffer_get_text(&query));
    if (strcmp(http_request->method, "PUT") == 0) {
        http_request->body = params->body;
        http_request->body_size = params->body_size;
    } else if (strcmp(http_request->method, "POST") == 0) {
        http_request->body = yz_buffer_get_text(&http_request->document);
        http_request->body_size = (int64_t)http_request->document.size;
    }

    /* The payload is signed, so the store rejects a body that was corrupted in transit. */
    yz_compute_sha256_hex(http_request->body, (size_t)http_request->body_size, payload_hash);
    yz_sigv4_format_time(now, timestamp);

    YzSigv4Request signed_request = {.method = http_request->method,
                                     .path = path.data,
                                     .query = yz_buffer_get_text(&query),
                                     .timestamp = timestamp,
                                     .payload_hash = payload_hash,
                                     .scheme = location->is_google ? YZ_SIGV4_GOOGLE : YZ_SIGV4_S3};
    yz_sigv4_add_header(&signed_request, "host", location->host);
    if (location->is_google)
        add_google_headers(&signed_request, params, location);
    else
        add_amazon_headers(&signed_request, params, location, credentials);
    add_checksum(&signed_request, http_request, params);
    http_request->headers = yz_sigv4_make_headers(&signed_request, credentials, location->region);
    add_unsigned_headers(http_request, params, location);
    yz_buffer_free(&path);
    yz_buffer_free(&query);
}

void yz_s3_request_free(YzS3Request *http_request)
{
    yz_buffer_free(&http_request->url);
    yz_buffer_free(&http_request->document);
    curl_slist_free_all(http_request->headers);
    http_request->headers = nullptr;
}
