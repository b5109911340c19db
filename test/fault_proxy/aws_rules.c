/* The rules of AWS's S3 API reference that MinIO does not enforce, or enforces only in part. */
#include "fault_proxy.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

constexpr int MAX_HEADER_SECTION_BYTES = 8192;
constexpr int MAX_DELETE_KEYS = 1000;
constexpr int MAX_PART_NUMBER = 10'000;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* A search tree of the paths whose multipart uploads were created with a checksum algorithm. */
static void *checksummed_paths;

static Rejection make_violation(int status, const char *code, const char *message)
{
    return (Rejection){status, code, message, .is_violation = true};
}

/* Returns true if the header in `line` is in the semicolon-separated list `signed_names`. */
static bool is_signed(const char *signed_names, const char *line)
{
    size_t length = strcspn(line, ":");

    for (const char *name = signed_names; *name; name += strcspn(name, ";"), name += *name == ';') {
        if (strcspn(name, ";") == length && strncasecmp(name, line, length) == 0)
            return true;
    }
    return false;
}

static bool must_be_signed(const char *line)
{
    return has_prefix(line, "Host:") || has_prefix(line, "Content-MD5:") ||
           has_prefix(line, "x-goog-") ||
           (has_prefix(line, "x-amz-") && !has_prefix(line, "x-amz-content-sha256:"));
}

static Rejection check_signature_headers(const char *request)
{
    Field authorization = get_header(request, "Authorization");
    Field signed_names = get_authorization_part(request, "SignedHeaders=");

    if (!authorization.text[0])
        return (Rejection){};
    if (!strstr(authorization.text, "4-HMAC-SHA256 "))
        return make_violation(400, "InvalidRequest", "Please use AWS4-HMAC-SHA256.");
    for (const char *line = request; (line = get_next_header(line));) {
        if (must_be_signed(line) && !is_signed(signed_names.text, line))
            return make_violation(403, "AccessDenied",
                                  "There were headers present in the request which were not signed"
                                  " (HeadersNotSigned)");
    }
    if (strstr(authorization.text, "/s3/aws4_request") &&
        !has_header(request, "x-amz-content-sha256"))
        return make_violation(400, "InvalidRequest",
                              "Missing required header for this request: x-amz-content-sha256");
    return (Rejection){};
}

static Rejection check_framing(const char *request)
{
    if (get_body(request) - request > MAX_HEADER_SECTION_BYTES)
        return make_violation(400, "RequestHeaderSectionTooLarge",
                              "The request header section exceeds the maximum size.");
    if (has_header(request, "Transfer-Encoding"))
        return make_violation(501, "NotImplemented", "Transfer-Encoding is not implemented.");
    if (has_prefix(request, "PUT ") && !has_header(request, "Content-Length"))
        return make_violation(411, "MissingContentLength", "You must provide Content-Length.");
    if (strchr(get_header(request, "Range").text, ','))
        return make_violation(501, "NotImplemented", "A GET takes only one range.");
    return (Rejection){};
}

static Rejection check_conditions(const char *request)
{
    Operation operation = get_operation(request);
    Field if_none_match = get_header(request, "If-None-Match");

    if (operation == OTHER_OPERATION || !has_etag_condition(request))
        return (Rejection){};
    if (operation != PUT_OBJECT && operation != COMPLETE_UPLOAD)
        return make_violation(501, "NotImplemented", "This operation takes no condition.");
    if (if_none_match.text[0] &&
        (strcmp(if_none_match.text, "*") != 0 || has_header(request, "If-Match")))
        return make_violation(501, "NotImplemented", "A write takes only If-None-Match: *, alone.");
    return (Rejection){};
}

static Rejection check_creation_headers(const char *request)
{
    Operation operation = get_operation(request);

    if (operation != PUT_OBJECT && operation != CREATE_UPLOAD &&
        (has_header(request, "x-amz-server-side-encryption") ||
         has_header(request, "x-amz-storage-class") || find_header_line(request, "x-amz-meta-")))
        return make_violation(400, "InvalidArgument",
                              "Encryption, storage class and metadata headers are not supported "
                              "for this operation.");
    if (has_header(request, "x-amz-server-side-encryption-aws-kms-key-id") &&
        !has_prefix(get_header(request, "x-amz-server-side-encryption").text, "aws:kms"))
        return make_violation(400, "InvalidArgument",
                              "A KMS key requires x-amz-server-side-encryption: aws:kms.");
    return (Rejection){};
}

static int count_occurrences(const char *text, const char *pattern)
{
    int count = 0;

    for (; (text = strstr(text, pattern)); text++)
        count++;
    return count;
}

static Rejection check_batch_delete(const char *request)
{
    if (get_operation(request) != DELETE_OBJECTS)
        return (Rejection){};
    if (!has_checksum(request))
        return make_violation(400, "InvalidRequest",
                              "Missing required header for this request: Content-MD5");

    int key_count = count_occurrences(get_body(request), "<Object>");
    if (key_count < 1 || key_count > MAX_DELETE_KEYS)
        return make_violation(400, "MalformedXML", "A batch has 1 to 1000 keys.");
    return (Rejection){};
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(a, b);
}

/*
 * Returns true if an earlier request for the path of `request` declared a checksum algorithm, and
 * records whether this one does.
 */
static bool track_checksum_algorithm(const char *request)
{
    Field path = get_path(request);

    pthread_mutex_lock(&lock);
    bool is_declared = tfind(path.text, &checksummed_paths, compare_strings) != nullptr;
    if (!is_declared && has_header(request, "x-amz-checksum-algorithm"))
        tsearch(strdup(path.text), &checksummed_paths, compare_strings);
    pthread_mutex_unlock(&lock);
    return is_declared;
}

static Rejection check_multipart(const char *request)
{
    Operation operation = get_operation(request);
    bool is_declared = track_checksum_algorithm(request);
    const char *body = get_body(request);

    if (operation == UPLOAD_PART &&
        (get_part_number(request) < 1 || get_part_number(request) > MAX_PART_NUMBER))
        return make_violation(400, "InvalidArgument", "Part number must be between 1 and 10000.");
    if (operation == UPLOAD_PART && has_header(request, "x-amz-checksum-sha256") != is_declared)
        return make_violation(400, "InvalidRequest", "Checksum Type mismatch occurred.");
    if (operation != COMPLETE_UPLOAD)
        return (Rejection){};

    int part_count = count_occurrences(body, "<Part>");
    if (part_count == 0)
        return make_violation(400, "MalformedXML", "An upload has at least one part.");
    if (count_occurrences(body, "<ChecksumSHA256>") != (is_declared ? part_count : 0))
        return make_violation(400, "InvalidRequest",
                              "The complete request must have the checksum of each part.");
    return (Rejection){};
}

Rejection check_aws_rules(const char *request)
{
    static Rejection (*const checks[])(const char *) = {check_framing,      check_signature_headers,
                                                        check_conditions,   check_creation_headers,
                                                        check_batch_delete, check_multipart};
    Rejection rejection = {};

    for (size_t i = 0; i < sizeof(checks) / sizeof(*checks) && !rejection.status; i++)
        rejection = checks[i](request);
    return rejection;
}
