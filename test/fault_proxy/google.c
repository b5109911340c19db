/*
 * Google Cloud Storage's XML API on top of an S3 store. A request in Google's dialect is verified,
 * rewritten and signed again. Each ETag in a response is assigned a generation number.
 */
#include "fault_proxy.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

constexpr long FIRST_GENERATION = 1'700'000'000'000'000;
static constexpr char GENERATION_CONDITION[] = "x-goog-if-generation-match";

static const SignatureScheme google = {"GOOG4", "x-goog-date", "x-goog-content-sha256"};
static const SignatureScheme amazon = {"AWS4", "x-amz-date", "x-amz-content-sha256"};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char **etags; /* indexed by generation, from FIRST_GENERATION */
static long etag_count;

/* Returns the generation of `etag`, and assigns the next one if it is new. */
static long get_generation(const char *etag)
{
    long index = 0;

    pthread_mutex_lock(&lock);
    while (index < etag_count && strcmp(etags[index], etag) != 0)
        index++;
    if (index == etag_count) {
        char **larger = reallocarray(etags, ++etag_count, sizeof(*etags));

        if (!larger)
            abort();
        etags = larger;
        etags[index] = strdup(etag);
    }
    pthread_mutex_unlock(&lock);
    return FIRST_GENERATION + index;
}

/* Prints the ETag condition that is equivalent to `generation`, which may be empty. */
static void print_condition(FILE *stream, const char *generation)
{
    long index = strtol(generation, nullptr, 10) - FIRST_GENERATION;

    pthread_mutex_lock(&lock);
    if (strcmp(generation, "0") == 0)
        (void)fputs("If-None-Match: *\r\n", stream);
    else if (generation[0])
        (void)fprintf(stream, "If-Match: %s\r\n",
                      index >= 0 && index < etag_count ? etags[index] : "\"unknown\"");
    pthread_mutex_unlock(&lock);
}

bool is_google_request(const char *request)
{
    return has_prefix(get_header(request, "Authorization").text, google.prefix);
}

static bool has_valid_signature(const char *request, const char *secret_key)
{
    Field credential = get_authorization_part(request, "Credential=");
    const char *scope = strchr(credential.text, '/');

    return scope && strstr(scope, "/storage/goog4_request") &&
           strcmp(compute_signature(request, &google, scope + 1,
                                    get_authorization_part(request, "SignedHeaders=").text,
                                    secret_key)
                      .text,
                  get_authorization_part(request, "Signature=").text) == 0;
}

Rejection check_google_request(const char *request, const char *secret_key)
{
    Field generation = get_header(request, GENERATION_CONDITION);

    if (find_header_line(request, "x-amz-") && find_header_line(request, "x-goog-"))
        return (Rejection){400, "ExcessHeaderValues",
                           "Requests cannot specify both x-amz and x-goog headers.", true};
    if (is_google_request(request) && !has_valid_signature(request, secret_key))
        return (Rejection){403, "SignatureDoesNotMatch", "Access denied."};
    if (generation.text[strspn(generation.text, "0123456789")] != '\0')
        return (Rejection){400, "InvalidArgument", "A generation is a number.", true};
    if (generation.text[0] && get_operation(request) != PUT_OBJECT)
        return (Rejection){400, "NotImplemented",
                           "Preconditions are not supported for multipart uploads.", true};
    if (get_operation(request) == DELETE_OBJECTS)
        return (Rejection){400, "NotImplemented", "POST ?delete is not implemented."};
    return (Rejection){};
}

/* Prints the request line and the headers of `request` in S3's dialect, without the empty line. */
static void print_amazon_headers(FILE *stream, const char *request)
{
    bool is_write = get_operation(request) != OTHER_OPERATION;
    bool is_google = is_google_request(request);

    (void)fprintf(stream, "%s\r\n", make_field(request, "\r").text);
    for (const char *line = request; (line = get_next_header(line));) {
        Field text = make_field(line, "\r");

        if ((is_write && has_prefix(line, "If-")) || has_prefix(line, GENERATION_CONDITION) ||
            (is_google && has_prefix(line, "Authorization:")))
            continue;
        if (has_prefix(line, "x-goog-"))
            (void)fprintf(stream, "x-amz-%s\r\n", text.text + strlen("x-goog-"));
        else
            (void)fprintf(stream, "%s\r\n", text.text);
    }
    print_condition(stream, get_header(request, GENERATION_CONDITION).text);
}

/* Replaces the empty line that ends `headers`, the contents of `stream`, with an Authorization
 * header. */
static void print_authorization(FILE *stream, const char *headers, const char *key_id,
                                const char *secret_key)
{
    char signed_names[256];
    char scope[64];
    bool has_token = has_header(headers, "x-amz-meta-yezzey-token");

    (void)snprintf(signed_names, sizeof(signed_names), "host;x-amz-content-sha256;x-amz-date%s%s",
                   has_token ? ";x-amz-meta-yezzey-token" : "",
                   has_header(headers, "x-amz-storage-class") ? ";x-amz-storage-class" : "");
    (void)snprintf(scope, sizeof(scope), "%.8s/us-east-1/s3/aws4_request",
                   get_header(headers, amazon.date_header).text);

    Field signature = compute_signature(headers, &amazon, scope, signed_names, secret_key);
    (void)fseek(stream, -(long)strlen("\r\n"), SEEK_CUR);
    (void)fprintf(stream,
                  "Authorization: AWS4-HMAC-SHA256 Credential=%s/%s,SignedHeaders=%s,Signature=%s"
                  "\r\n\r\n",
                  key_id, scope, signed_names, signature.text);
}

char *translate_google_request(const char *request, const char *secret_key)
{
    Field key_id = make_field(get_authorization_part(request, "Credential=").text, "/");
    char *headers;
    size_t size;
    FILE *stream = open_memstream(&headers, &size);

    if (!stream)
        abort();
    print_amazon_headers(stream, request);
    (void)fputs("\r\n", stream);
    (void)fflush(stream);
    if (is_google_request(request))
        print_authorization(stream, headers, key_id.text, secret_key);
    (void)fclose(stream);
    return headers;
}

void translate_google_response(char headers[MAX_HEADER_BYTES])
{
    Field etag = get_header(headers, "ETag");
    char *original = strdup(headers);
    FILE *stream = fmemopen(headers, MAX_HEADER_BYTES, "w");

    if (!original || !stream)
        abort();
    for (const char *line = original; line; line = get_next_header(line)) {
        bool is_amazon = has_prefix(line, "x-amz-");

        (void)fprintf(stream, "%s%s\r\n", is_amazon ? "x-goog-" : "",
                      make_field(line + (is_amazon ? strlen("x-amz-") : 0), "\r").text);
    }
    if (etag.text[0])
        (void)fprintf(stream, "x-goog-generation: %ld\r\n", get_generation(etag.text));
    (void)fputs("\r\n", stream);
    (void)fclose(stream);
    free(original);
}
