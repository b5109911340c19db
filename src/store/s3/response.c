/*
 * Interprets a response. Only the requested bytes of the object are passed to the reader: an error
 * document, or a range that differs from the request, never is.
 */
#include "store/s3/response.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "store/s3/entries.h"
#include "store/s3/request.h"
#include "store/xml.h"

constexpr int MAX_HEADER_BYTES = 1024;
constexpr size_t MAX_DOCUMENT_BYTES = (size_t)16 * 1024 * 1024;
constexpr int64_t MAX_NUMBER = INT64_MAX / 4;

/* Returns the number in `text`, or -1 unless it is in range and is followed by `terminator`. */
static int64_t parse_number(const char *text, char terminator)
{
    char *end;

    errno = 0;
    int64_t value = strtoll(text, &end, 10);
    if (errno != 0 || end == text || *end != terminator || value < 0 || value > MAX_NUMBER)
        return -1;
    return value;
}

static void copy_printable(char *target, size_t capacity, const char *value)
{
    size_t length = 0;

    while (value[length] >= ' ' && value[length] <= '~')
        length++;
    if (length >= capacity || value[length] != '\0')
        length = 0;
    memcpy(target, value, length);
    target[length] = '\0';
}

static void begin_response(YzS3Response *response, const char *status_line)
{
    const char *space = strchr(status_line, ' ');
    long status = space ? strtol(space, nullptr, 10) : 0;

    response->status = status >= 100 && status <= 599 ? (int)status : 0;
    response->has_all_headers = false;
    response->content_length = response->range_start = response->total_size = -1;
}

void yz_s3_response_add_header(YzS3Response *response, const char *line, size_t length)
{
    YzStoreResult *result = &response->request->result;
    char name[MAX_HEADER_BYTES];
    char value[MAX_HEADER_BYTES];

    /* Trailers must not change the meaning of a body that has begun. */
    if (length >= sizeof(name) || response->received_bytes > 0)
        return;
    memcpy(name, line, length);
    name[length] = '\0';
    if (strncmp(name, "HTTP/", strlen("HTTP/")) == 0) {
        begin_response(response, name);
        return;
    }

    response->has_all_headers |= strcmp(name, "\r\n") == 0 || strcmp(name, "\n") == 0;

    char *colon = strchr(name, ':');
    if (!colon || !yz_copy_trimmed(value, sizeof(value), colon + 1))
        return;
    *colon = '\0';
    if (strcasecmp(name, "Content-Length") == 0) {
        response->content_length = parse_number(value, '\0');
    } else if (strcasecmp(name, "Content-Range") == 0) {
        const char *space = strchr(value, ' ');
        const char *slash = strchr(value, '/');

        response->range_start = space ? parse_number(space + 1, '-') : -1;
        response->total_size = slash ? parse_number(slash + 1, '\0') : -1;
    } else if (strcasecmp(name, "Date") == 0) {
        response->date = curl_getdate(value, nullptr);
    } else if (strcasecmp(name, "ETag") == 0) {
        copy_printable(result->etag, sizeof(result->etag), value);
    } else if (strcasecmp(name, YZ_S3_TOKEN_HEADER) == 0 ||
               strcasecmp(name, YZ_GOOGLE_TOKEN_HEADER) == 0) {
        copy_printable(result->token, sizeof(result->token), value);
    } else if (strcasecmp(name, "x-goog-generation") == 0) {
        if (parse_number(value, '\0') > 0)
            copy_printable(response->generation, sizeof(response->generation), value);
    } else if (strcasecmp(name, "x-amz-bucket-region") == 0) {
        copy_printable(response->region, sizeof(response->region), value);
    }
}

/* Returns the object's size, or -1. A 200 response to a ranged GET contains the whole object. */
static int64_t get_object_size(const YzS3Response *response)
{
    return response->status == 200 ? response->content_length : response->total_size;
}

static bool has_object_body(const YzS3Response *response)
{
    if (response->status != 200)
        return response->status == 206;

    /* A 200 response may contain an error document, which unlike an object has no ETag. */
    return response->request->result.etag[0] != '\0';
}

static bool check_range(const YzS3Response *response)
{
    const YzStoreRequestParams *params = &response->request->params;
    YzStoreError *error = &response->request->result.error;

    if (get_object_size(response) >= 0 && get_object_size(response) != params->object_size)
        return yz_store_set_error(error, YZ_STORE_WRONG_SIZE,
                                  "The object has %" PRId64 " bytes instead of %" PRId64 ".",
                                  get_object_size(response), params->object_size);
    if (response->status == 206 &&
        (response->range_start < 0 || response->range_start > params->offset))
        return yz_store_set_error(error, YZ_STORE_UNAVAILABLE,
                                  "The response starts at offset %" PRId64
                                  ", but the request at offset %" PRId64 ".",
                                  response->range_start, params->offset);
    return true;
}

/*
 * Passes the requested part of `data` to the reader. Returns false if `data` goes past the range.
 */
static bool deliver_bytes(YzS3Response *response, const char *data, int64_t size)
{
    YzStoreRequest *request = response->request;
    int64_t start =
        (response->status == 206 ? response->range_start : 0) + response->received_bytes;
    int64_t copy_start = request->params.offset + response->delivered_bytes;
    int64_t end = request->params.offset + request->params.length;
    int64_t copy_end = start + size < end ? start + size : end;

    if (copy_end > copy_start) {
        request->receive(request, copy_start, data + (copy_start - start),
                         (size_t)(copy_end - copy_start));
        response->delivered_bytes += copy_end - copy_start;
    }
    return start + size <= end;
}

bool yz_s3_response_add_body(YzS3Response *response, const char *data, size_t size)
{
    YzStoreOperation operation = response->request->params.operation;
    size_t max_body_size = operation == YZ_OP_GET ? (size_t)YZ_MAX_GET_BYTES : MAX_DOCUMENT_BYTES;
    bool should_continue = true;

    if (operation == YZ_OP_READ && has_object_body(response))
        should_continue = check_range(response) && deliver_bytes(response, data, (int64_t)size);
    else if (operation == YZ_OP_STAT && has_object_body(response))
        should_continue = response->received_bytes + (int64_t)size <= 1;
    else if (response->body.size + size <= max_body_size)
        yz_buffer_append(&response->body, data, size);
    else
        should_continue = yz_store_set_error(
            &response->request->result.error, YZ_STORE_REJECTED,
            "The store's response is too large: it exceeds %zu bytes.", max_body_size);
    response->received_bytes += (int64_t)size;
    response->is_complete = !should_continue;
    return should_continue;
}

static const struct {
    const char *code;
    YzStoreStatus status;
    YzS3RetryAction retry_action;
} known_codes[] = {
    {"NoSuchKey", YZ_STORE_MISSING, YZ_S3_NO_ACTION},
    {"NoSuchUpload", YZ_STORE_MISSING, YZ_S3_NO_ACTION},
    {"NoSuchBucket", YZ_STORE_NO_BUCKET, YZ_S3_NO_ACTION},
    {"InvalidBucketName", YZ_STORE_NO_BUCKET, YZ_S3_NO_ACTION},
    {"PreconditionFailed", YZ_STORE_CONDITION_FAILED, YZ_S3_NO_ACTION},
    {"ConditionalRequestConflict", YZ_STORE_UNAVAILABLE, YZ_S3_NO_ACTION},
    {"OperationAborted", YZ_STORE_UNAVAILABLE, YZ_S3_NO_ACTION},
    {"RequestTimeout", YZ_STORE_UNAVAILABLE, YZ_S3_NO_ACTION},
    {"IncompleteBody", YZ_STORE_UNAVAILABLE, YZ_S3_NO_ACTION},
    {"BadDigest", YZ_STORE_UNAVAILABLE, YZ_S3_NO_ACTION},
    {"XAmzContentSHA256Mismatch", YZ_STORE_UNAVAILABLE, YZ_S3_NO_ACTION},
    {"SlowDown", YZ_STORE_SLOW_DOWN, YZ_S3_NO_ACTION},
    {"SlowDownRead", YZ_STORE_SLOW_DOWN, YZ_S3_NO_ACTION},
    {"SlowDownWrite", YZ_STORE_SLOW_DOWN, YZ_S3_NO_ACTION},
    {"ThrottlingException", YZ_STORE_SLOW_DOWN, YZ_S3_NO_ACTION},
    {"KMS.ThrottlingException", YZ_STORE_SLOW_DOWN, YZ_S3_NO_ACTION},
    {"ExpiredToken", YZ_STORE_UNAVAILABLE, YZ_S3_REFRESH_CREDENTIALS},
    {"TokenRefreshRequired", YZ_STORE_UNAVAILABLE, YZ_S3_REFRESH_CREDENTIALS},
    {"InvalidToken", YZ_STORE_DENIED, YZ_S3_REFRESH_CREDENTIALS},
    {"RequestTimeTooSkewed", YZ_STORE_UNAVAILABLE, YZ_S3_ADJUST_CLOCK},
    {"AuthorizationHeaderMalformed", YZ_STORE_WRONG_REGION, YZ_S3_NO_ACTION},
    {"InvalidObjectState", YZ_STORE_ARCHIVED, YZ_S3_NO_ACTION},
    {"NotImplemented", YZ_STORE_UNSUPPORTED, YZ_S3_NO_ACTION},
};

static YzStoreStatus classify_error(YzS3Response *response, const char *code)
{
    for (size_t i = 0; i < sizeof(known_codes) / sizeof(*known_codes); i++) {
        if (strcmp(code, known_codes[i].code) == 0) {
            response->retry_action = known_codes[i].retry_action;
            return known_codes[i].status;
        }
    }
    switch (response->status) {
    case 301:
    case 307:
        return YZ_STORE_WRONG_REGION;
    case 401:
    case 403:
        response->retry_action = YZ_S3_REFRESH_CREDENTIALS;
        return YZ_STORE_DENIED;
    case 408:
        return YZ_STORE_UNAVAILABLE;
    case 412:
        return YZ_STORE_CONDITION_FAILED;
    case 416:
        return YZ_STORE_WRONG_SIZE;
    case 429:
        return YZ_STORE_SLOW_DOWN;
    case 501:
        return YZ_STORE_UNSUPPORTED;
    default:
        /*
         * This includes 404: only the code NoSuchKey proves that the store itself lacks the object.
         */
        return response->status >= 300 && response->status < 500 ? YZ_STORE_REJECTED
                                                                 : YZ_STORE_UNAVAILABLE;
    }
}

static void redact_secret(YzBuffer *text, const char *secret)
{
    size_t length = strlen(secret);

    if (length == 0 || text->size == 0)
        return;
    for (char *is_found = text->data; (is_found = strstr(is_found, secret)); is_found += length)
        memset(is_found, '*', length);
}

static void report_failure(YzS3Response *response, const YzCredentials *credentials)
{
    YzBuffer code = {};
    YzBuffer text = {};

    yz_buffer_printf(&text, "The store answered HTTP %d", response->status);
    if (yz_xml_find(&response->body, "Error/Code", &code)) {
        yz_buffer_printf(&text, " %s: ", code.data);
        yz_xml_find(&response->body, "Error/Message", &text);
    } else if (response->status < 300) {
        yz_buffer_printf(&text, " with a malformed response");
    }
    while (strchr(".: ", text.data[text.size - 1]))
        text.data[--text.size] = '\0';

    YzStoreStatus status = classify_error(response, yz_buffer_get_text(&code));
    if (status == YZ_STORE_WRONG_REGION && response->region[0])
        yz_buffer_printf(&text, ". The bucket is in region %s", response->region);
    if (status == YZ_STORE_MISSING && response->request->params.operation == YZ_OP_LIST) {
        status = YZ_STORE_BAD_SETTINGS;
        yz_buffer_printf(&text, ". It interpreted the bucket as an object: yezzey.s3_endpoint must "
                                "not name the bucket");
    }

    /* If the store accepts only MD5, which OpenSSL may lack, keys can still be deleted singly. */
    if (response->request->params.operation == YZ_OP_DELETE_MANY && status == YZ_STORE_REJECTED &&
        strcasestr(text.data, "MD5"))
        status = YZ_STORE_UNSUPPORTED;
    redact_secret(&text, credentials->token);
    redact_secret(&text, credentials->secret);
    redact_secret(&text, credentials->key_id);
    yz_store_set_error(&response->request->result.error, status, "%s.", text.data);
    yz_buffer_free(&code);
    yz_buffer_free(&text);
}

static bool has_element(const YzBuffer *document, const char *path)
{
    YzBuffer text = {};
    bool is_found = yz_xml_find(document, path, &text);

    yz_buffer_free(&text);
    return is_found;
}

/* Makes the generation the object's version, or fails the request. */
static bool use_generation(const YzS3Response *response)
{
    YzStoreResult *result = &response->request->result;

    copy_printable(result->etag, sizeof(result->etag), response->generation);
    return result->etag[0] != '\0' ||
           yz_store_set_error(
               &result->error, YZ_STORE_BAD_SETTINGS,
               "The response has no x-goog-generation header. For a store other than "
               "Google Cloud Storage, use an s3:// URL.");
}

/*
 * Sets the result from a 2xx `response`. Returns false if that is not what the operation returns on
 * success.
 */
static bool accept_response(YzS3Response *response)
{
    YzStoreRequest *request = response->request;
    YzStoreResult *result = &request->result;

    switch (request->params.operation) {
    case YZ_OP_READ:
        return response->delivered_bytes == request->params.length ||
               (has_object_body(response) && !check_range(response));
    case YZ_OP_STAT:
        result->size = get_object_size(response);
        return has_object_body(response) && result->size >= 0;
    case YZ_OP_GET:
        if (response->status != 200 || !has_object_body(response))
            return false;
        if (request->store->location.is_google && !use_generation(response))
            return true;
        yz_buffer_append(&result->data, response->body.data, response->body.size);
        return true;
    case YZ_OP_PUT:
    case YZ_OP_PUT_PART:
        return result->etag[0] != '\0' && !has_element(&response->body, "Error");
    case YZ_OP_BEGIN_UPLOAD:
        return yz_xml_find(&response->body, "InitiateMultipartUploadResult/UploadId",
                           &result->handle) &&
               result->handle.size > 0;
    case YZ_OP_FINISH_UPLOAD:
        return has_element(&response->body, "CompleteMultipartUploadResult/ETag");
    case YZ_OP_LIST:
    case YZ_OP_LIST_UPLOADS:
    case YZ_OP_DELETE_MANY:
        return yz_s3_parse_entries(&response->body, request);
    default:
        return !has_element(&response->body, "Error");
    }
}

void yz_s3_response_finish(YzS3Response *response, const YzCredentials *credentials)
{
    YzStoreRequest *request = response->request;

    if (request->result.error.status != YZ_STORE_OK)
        return;
    if (!response->has_all_headers)
        yz_store_set_error(&request->result.error, YZ_STORE_UNAVAILABLE,
                           "The connection closed within the headers of the store's response.");
    else if (request->params.operation == YZ_OP_STAT && response->status == 416)
        request->result.size = 0; /* an empty object has no first byte */
    else if (response->status < 200 || response->status > 299 || !accept_response(response))
        report_failure(response, credentials);
}
