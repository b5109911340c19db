/*
 * fault_proxy: an HTTP/1.1 proxy on loopback between the tests' servers and an S3 store. It checks
 * every request against AWS's rules, and on command adds latency, injects faults, or emulates
 * another vendor's store. test/lib/Yezzey/FaultProxy.pm describes the commands.
 */
#ifndef FAULT_PROXY_H
#define FAULT_PROXY_H

#include <stddef.h>
#include <stdint.h>

constexpr int MAX_HEADER_BYTES = 64 * 1024;
constexpr int MAX_POST_BODY_BYTES = 2 * 1024 * 1024;
constexpr int MAX_FIELD_BYTES = 4096;

/* An offset that no message reaches. */
constexpr int64_t NO_OFFSET = INT64_MAX;

/* ---- stream.c ---- */

/* A buffered socket reader. The unread bytes are `buffer[start]` to `buffer[end - 1]`. */
typedef struct Source {
    int socket;
    size_t start;
    size_t end;
    char buffer[2 * MAX_HEADER_BYTES];
} Source;

/* The destination of one message, with its rate limit and its faults. */
typedef struct Sink {
    int socket;               /* -1 discards the data */
    int64_t bytes_per_second; /* 0 for no limit */
    int64_t truncate_offset;  /* sending fails after this many bytes */
    int64_t flip_offset;      /* the byte in which a bit is flipped */
    int64_t sent_bytes;
    double next_send_time; /* when the rate limit allows the next byte */
    const int *pipe;       /* for splice() */
} Sink;

double get_clock_seconds(void);
void sleep_seconds(double seconds);

/*
 * Reads from `source` up to and including `delimiter`, into the string `text` of MAX_HEADER_BYTES.
 * This and the following functions return false if the transfer ends early.
 */
bool read_until(Source *source, const char *delimiter, char *text);
bool read_exactly(Source *source, char *data, size_t size);

/* Sends `size` bytes to `sink`. A bit flip modifies `data`. */
bool send_bytes(Sink *sink, char *data, size_t size);
bool copy_bytes(Source *source, Sink *sink, int64_t size);

/* ---- tls.c ---- */

/* Loads public.crt and private.key from `directory`. */
bool tls_load_certificate(const char *directory);
bool tls_is_enabled(void);

/* Takes ownership of the connected `socket`, and returns a socket that carries its plaintext. */
int tls_wrap_socket(int socket, bool is_server);

/* ---- message.c: a `request` or `message` is a complete header section and an optional body ----
 */

/* A substring of a header section, truncated to fit. It is empty if the item is absent. */
typedef struct Field {
    char text[MAX_FIELD_BYTES];
} Field;

typedef enum Operation {
    OTHER_OPERATION,
    PUT_OBJECT,
    CREATE_UPLOAD,
    UPLOAD_PART,
    COMPLETE_UPLOAD,
    DELETE_OBJECTS,
} Operation;

/* Compares case-insensitively, as all the functions on headers do. */
bool has_prefix(const char *text, const char *prefix);

/* Copies the text from `start` up to the first character that is in `terminators`. */
Field make_field(const char *start, const char *terminators);

/* These two return nullptr at the end of the header section. */
const char *get_next_header(const char *line);
const char *find_header_line(const char *message, const char *prefix);

const char *get_body(const char *message);
Field get_header(const char *message, const char *name);
bool has_header(const char *message, const char *name);
Field get_authorization_part(const char *request, const char *label);
Field get_path(const char *request);
Field get_query(const char *request);
long get_part_number(const char *request);
Operation get_operation(const char *request);
bool has_checksum(const char *request);
bool has_etag_condition(const char *request);

/* ---- aws_rules.c ---- */

typedef struct Rejection {
    int status; /* 0 if the request is accepted */
    const char *code;
    const char *message;
    bool is_violation; /* no correct client sends such a request, so the test fails */
} Rejection;

/* Returns how AWS would reject `request`. */
Rejection check_aws_rules(const char *request);

/* ---- signature.c ---- */

typedef struct SignatureScheme {
    const char *prefix;
    const char *date_header;
    const char *hash_header;
} SignatureScheme;

/* Returns the hexadecimal signature of `request`, whose query must be in canonical form. */
Field compute_signature(const char *request, const SignatureScheme *scheme, const char *scope,
                        const char *signed_names, const char *secret_key);

/* ---- google.c ---- */

bool is_google_request(const char *request);
Rejection check_google_request(const char *request, const char *secret_key);

/* Returns the header section of `request` in S3's dialect. The caller frees it. */
char *translate_google_request(const char *request, const char *secret_key);

/* Rewrites the S3 response header section `headers` into Google's dialect, in place. */
void translate_google_response(char headers[MAX_HEADER_BYTES]);

/* ---- profiles.c: the caller frees each result, and nullptr means that there is none ---- */

/* `text` is a profile's name, a space and the store's secret key. */
bool set_profile(const char *text);

/* Returns the response with which AWS's rules or the profile reject `request`. */
char *find_rejection(const char *request);

/* Returns the header section to send to the store instead of that of `request`. */
char *translate_request(const char *request);

/* Returns a line for each violation since the last call. */
char *take_violations(void);

/* ---- fault_rules.c ---- */

typedef enum Action {
    PASS,
    DELAY,
    TRUNCATE_RESPONSE,
    TRUNCATE_REQUEST,
    STALL,
    FLIP_BIT,
    DROP_RESPONSE,
    IGNORE_RANGE,
    RESPOND,
} Action;

typedef struct Fault {
    Action action;
    int64_t amount; /* milliseconds or bytes, depending on `action` */
    char *response; /* for RESPOND; the caller frees it */
} Fault;

/* Counts and logs `request`, and returns the fault of the first rule that matches it. */
Fault begin_request(const char *request);
void end_request(void);

/* Executes the control request "/_fault_proxy/`command`". The caller frees the response. */
char *run_command(const char *command, const char *body);

#endif
