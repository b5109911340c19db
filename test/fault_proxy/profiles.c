/* Emulates bucket configurations and other vendors' stores. FaultProxy.pm lists the profiles. */
#include "fault_proxy.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

constexpr double R2_WRITE_INTERVAL_SECONDS = 1.0;

typedef struct Profile {
    const char *name;
    Rejection (*check)(const char *request);
} Profile;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const Profile *profile; /* nullptr for AWS */
static Field secret_key;
static char *violations;

static Rejection check_object_lock(const char *request)
{
    if (has_prefix(request, "PUT ") && !has_checksum(request))
        return (Rejection){400, "InvalidRequest",
                           "Content-MD5 OR x-amz-checksum- HTTP header is required for Put "
                           "requests with Object Lock parameters"};
    return (Rejection){};
}

static Rejection check_encryption_policy(const char *request)
{
    Operation operation = get_operation(request);

    if ((operation == PUT_OBJECT || operation == CREATE_UPLOAD) &&
        !has_header(request, "x-amz-server-side-encryption"))
        return (Rejection){403, "AccessDenied", "Explicit deny in a resource-based policy"};
    return (Rejection){};
}

static Rejection check_ceph(const char *request)
{
    if (has_prefix(request, "PUT ") && get_header(request, "If-Match").text[0] == '"')
        return (Rejection){412, "PreconditionFailed", ""};
    return (Rejection){};
}

static Rejection check_b2(const char *request)
{
    if (get_operation(request) != OTHER_OPERATION && has_etag_condition(request))
        return (Rejection){501, "NotImplemented",
                           "A header you provided implies functionality that is not implemented"};
    return (Rejection){};
}

/* Remembers only the latest write, which is enough for one client that rewrites one key. */
static Rejection check_r2(const char *request)
{
    static Field last_path;
    static double last_time;
    Field path = get_path(request);

    if (get_operation(request) != PUT_OBJECT)
        return (Rejection){};
    if (strcmp(path.text, last_path.text) == 0 &&
        get_clock_seconds() - last_time < R2_WRITE_INTERVAL_SECONDS)
        return (Rejection){429, "TooManyRequests", "Reduce your request rate for the same object."};
    last_path = path;
    last_time = get_clock_seconds();
    return (Rejection){};
}

static Rejection check_gcs(const char *request)
{
    return check_google_request(request, secret_key.text);
}

static const Profile profiles[] = {
    {"object_lock", check_object_lock},
    {"sse_required", check_encryption_policy},
    {"ceph", check_ceph},
    {"b2", check_b2},
    {"r2", check_r2},
    {"gcs", check_gcs},
};

bool set_profile(const char *text)
{
    Field name = make_field(text, " ");
    const Profile *found = nullptr;

    for (size_t i = 0; i < sizeof(profiles) / sizeof(*profiles); i++) {
        if (strcmp(name.text, profiles[i].name) == 0)
            found = &profiles[i];
    }
    if ((!found && strcmp(name.text, "aws") != 0) || !strchr(text, ' '))
        return false;
    pthread_mutex_lock(&lock);
    profile = found;
    secret_key = make_field(strchr(text, ' ') + 1, "\n");
    pthread_mutex_unlock(&lock);
    return true;
}

static void record_violation(const char *request, const Rejection *rejection)
{
    char *previous_violations = violations;

    if (asprintf(&violations, "%s%s: %s: %s\n", previous_violations ? previous_violations : "",
                 make_field(request, "\r").text, rejection->code, rejection->message) < 0)
        abort();
    free(previous_violations);
}

char *take_violations(void)
{
    pthread_mutex_lock(&lock);
    char *result = violations;
    violations = nullptr;
    pthread_mutex_unlock(&lock);
    return result;
}

char *find_rejection(const char *request)
{
    Rejection rejection = check_aws_rules(request);
    char *body;
    char *response;

    pthread_mutex_lock(&lock);
    if (!rejection.status && profile)
        rejection = profile->check(request);
    if (rejection.is_violation)
        record_violation(request, &rejection);
    pthread_mutex_unlock(&lock);
    if (!rejection.status)
        return nullptr;
    if (asprintf(&body, "<Error><Code>%s</Code><Message>%s</Message></Error>", rejection.code,
                 rejection.message) < 0 ||
        asprintf(&response, "HTTP/1.1 %d Rejected\r\nContent-Length: %zu\r\n\r\n%s",
                 rejection.status, strlen(body), body) < 0)
        abort();
    free(body);
    return response;
}

char *translate_request(const char *request)
{
    pthread_mutex_lock(&lock);
    char *headers = profile && profile->check == check_gcs
                        ? translate_google_request(request, secret_key.text)
                        : nullptr;
    pthread_mutex_unlock(&lock);
    return headers;
}
