/*
 * Usage: fault_proxy UPSTREAM_PORT DELAY_MS BYTES_PER_SECOND [CERTIFICATE_DIRECTORY]
 *
 * With a certificate it uses TLS to the store, and to each client that starts a handshake. It
 * prints the port that it listens on, and exits when its standard input closes.
 *
 * Each client connection has a thread, and its own connection to the store. For each request, the
 * thread:
 *   1. reads the headers, and the body if it is small enough for rules to match;
 *   2. executes a control request, or else selects a fault (fault_rules.c);
 *   3. replaces the fault with an error response if AWS or the profile would reject the request;
 *   4. forwards the request and the response at the rate limit, and applies the fault.
 * Any I/O error closes both connections. The threads share only the state of fault_rules.c,
 * profiles.c, aws_rules.c and google.c, each of which has its own mutex.
 */
#include "fault_proxy.h"

#include <arpa/inet.h>
#include <assert.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

constexpr int PIPE_BYTES = 256 * 1024;
constexpr unsigned char TLS_HANDSHAKE_RECORD = 0x16;
static constexpr char COMMAND_PREFIX[] = "POST /_fault_proxy/";

typedef struct Connection {
    Source client;
    Source store;
    int pipe[2];
    char request[2 * MAX_HEADER_BYTES + MAX_POST_BODY_BYTES];
    size_t request_size; /* the headers, and the body if it is buffered */
    int64_t unread_body_bytes;
    char response_headers[MAX_HEADER_BYTES];
} Connection;

static int upstream_port;
static double delay_seconds;
static int64_t bytes_per_second;

static struct sockaddr_in make_loopback_address(int port)
{
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
}

static int set_nodelay(int socket)
{
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return socket;
}

static int64_t get_content_length(const char *headers)
{
    const char *header = strcasestr(headers, "\r\nContent-Length:");

    return header ? strtoll(strchr(header, ':') + 1, nullptr, 10) : 0;
}

static Sink make_sink(const Connection *connection, int socket)
{
    return (Sink){socket, bytes_per_second, NO_OFFSET, NO_OFFSET, .pipe = connection->pipe};
}

/* Returns true if the peer closes `socket` within `timeout_ms`, which is -1 for no limit. */
static bool wait_for_close(int socket, int timeout_ms)
{
    return poll(&(struct pollfd){socket, POLLRDHUP}, 1, timeout_ms) != 0;
}

/* Opens the connection to the store, unless the existing one is still open. */
static bool connect_store(Connection *connection)
{
    struct sockaddr_in address = make_loopback_address(upstream_port);

    if (connection->store.socket >= 0 && !wait_for_close(connection->store.socket, 0))
        return true;
    if (connection->store.socket >= 0)
        close(connection->store.socket);
    connection->store.socket = set_nodelay(socket(AF_INET, SOCK_STREAM, 0));
    connection->store.start = connection->store.end = 0;
    if (connection->store.socket < 0 ||
        connect(connection->store.socket, (struct sockaddr *)&address, sizeof(address)) != 0)
        return false;
    if (tls_is_enabled())
        connection->store.socket = tls_wrap_socket(connection->store.socket, false);
    return true;
}

/* Rewrites the request for the profile. Returns true if the response must be translated back. */
static bool apply_translation(Connection *connection)
{
    char *headers = translate_request(connection->request);

    if (!headers)
        return false;

    bool is_google = is_google_request(connection->request);
    const char *body = get_body(connection->request);
    size_t body_size = connection->request_size - (size_t)(body - connection->request);
    size_t headers_size = strlen(headers);

    assert(headers_size + body_size < sizeof(connection->request));
    memmove(connection->request + headers_size, body, body_size + 1);
    memcpy(connection->request, headers, headers_size);
    connection->request_size = headers_size + body_size;
    free(headers);
    return is_google;
}

/* Disables the Range header by renaming it. */
static void disable_range_header(Connection *connection)
{
    char *header = strcasestr(connection->request, "\r\nRange:");

    if (header)
        header[2] = 'X';
}

/* Sends the request to `socket`, and fails after `truncate_offset` bytes. */
static bool forward_request(Connection *connection, int socket, int64_t truncate_offset)
{
    Sink sink = make_sink(connection, socket);

    sink.truncate_offset = truncate_offset;
    return send_bytes(&sink, connection->request, connection->request_size) &&
           copy_bytes(&connection->client, &sink, connection->unread_body_bytes);
}

/* Sends the buffered response headers to `sink`, followed by the body from the store. */
static bool forward_response(Connection *connection, Sink *sink)
{
    char *text = connection->response_headers;
    bool is_chunked = strcasestr(text, "\r\nTransfer-Encoding: chunked") != nullptr;
    int64_t size = strncmp(connection->request, "HEAD ", 5) == 0 ? 0 : get_content_length(text);

    if (!send_bytes(sink, text, strlen(text)))
        return false;
    if (!is_chunked)
        return copy_bytes(&connection->store, sink, size);
    do {
        if (!read_until(&connection->store, "\r\n", text))
            return false;
        size = strtoll(text, nullptr, 16);
        if (!send_bytes(sink, text, strlen(text)) ||
            !copy_bytes(&connection->store, sink, size + 2))
            return false;
    } while (size > 0);
    return true;
}

static void open_pipe(Connection *connection)
{
    if (pipe(connection->pipe) != 0)
        abort();
    fcntl(connection->pipe[0], F_SETPIPE_SZ, PIPE_BYTES);
}

static void close_pipe(const Connection *connection)
{
    close(connection->pipe[0]);
    close(connection->pipe[1]);
}

/*
 * A store may reject a request and close before it has read the body. Forwards that response to
 * `sink`, and discards the rest of the body, since closing with unread bytes resets the connection.
 */
static void forward_early_response(Connection *connection, Sink *sink)
{
    close_pipe(connection); /* it may hold part of the body */
    open_pipe(connection);
    if (!read_until(&connection->store, "\r\n\r\n", connection->response_headers) ||
        !forward_response(connection, sink))
        return;
    shutdown(connection->client.socket, SHUT_WR);
    while (recv(connection->client.socket, connection->response_headers,
                sizeof(connection->response_headers), 0) > 0) {
    }
}

/* Forwards the request and its response with `fault`. Returns false to close the connection. */
static bool proxy_request(Connection *connection, const Fault *fault)
{
    Sink sink =
        make_sink(connection, fault->action == DROP_RESPONSE ? -1 : connection->client.socket);

    if (fault->action == RESPOND)
        return forward_request(connection, -1, NO_OFFSET) &&
               !wait_for_close(connection->client.socket, (int)fault->amount) &&
               send_bytes(&sink, fault->response, strlen(fault->response));
    if (fault->action == IGNORE_RANGE)
        disable_range_header(connection);

    bool is_google = apply_translation(connection);
    if (!connect_store(connection))
        return false;
    if (!forward_request(connection, connection->store.socket,
                         fault->action == TRUNCATE_REQUEST ? fault->amount : NO_OFFSET)) {
        if (fault->action == PASS && !wait_for_close(connection->client.socket, 0))
            forward_early_response(connection, &sink);
        return false;
    }
    if (!read_until(&connection->store, "\r\n\r\n", connection->response_headers))
        return false;
    if (is_google)
        translate_google_response(connection->response_headers);

    sleep_seconds(delay_seconds);
    if (fault->action == DELAY && wait_for_close(connection->client.socket, (int)fault->amount))
        return false;
    if (fault->action == TRUNCATE_RESPONSE || fault->action == STALL)
        sink.truncate_offset = fault->amount;
    if (fault->action == FLIP_BIT)
        sink.flip_offset = (int64_t)strlen(connection->response_headers) + fault->amount;
    if (forward_response(connection, &sink))
        return fault->action != DROP_RESPONSE;
    if (fault->action == STALL)
        wait_for_close(connection->client.socket, -1);
    return false;
}

static void serve_command(Connection *connection, const char *body)
{
    char *command = connection->request + strlen(COMMAND_PREFIX);

    command[strcspn(command, " ")] = '\0';

    char *response = run_command(command, body);
    dprintf(connection->client.socket, "HTTP/1.1 200 OK\r\nContent-Length: %zu\r\n\r\n%s",
            strlen(response), response);
    free(response);
}

/* Serves the next request of `connection`. Returns false to close the connection. */
static bool serve_request(Connection *connection)
{
    if (!read_until(&connection->client, "\r\n\r\n", connection->request))
        return false;

    char *body = connection->request + strlen(connection->request);
    int64_t size = get_content_length(connection->request);
    int64_t limit =
        has_prefix(connection->request, "POST ") ? MAX_POST_BODY_BYTES : MAX_HEADER_BYTES;
    size_t buffered_size = size >= 0 && size < limit ? (size_t)size : 0;
    if (!read_exactly(&connection->client, body, buffered_size))
        return false;
    body[buffered_size] = '\0';
    connection->request_size = (size_t)(body - connection->request) + buffered_size;
    connection->unread_body_bytes = size - (int64_t)buffered_size;
    if (strncmp(connection->request, COMMAND_PREFIX, strlen(COMMAND_PREFIX)) == 0) {
        serve_command(connection, body);
        return false;
    }

    Fault fault = begin_request(connection->request);
    char *rejection = upstream_port != 0 ? find_rejection(connection->request) : nullptr;
    if (rejection) {
        free(fault.response);
        fault = (Fault){RESPOND, .response = rejection};
    }

    bool keep_alive = proxy_request(connection, &fault);
    end_request();
    free(fault.response);
    return keep_alive;
}

static bool is_tls_handshake(int socket)
{
    unsigned char first_byte;

    return recv(socket, &first_byte, 1, MSG_PEEK) == 1 && first_byte == TLS_HANDSHAKE_RECORD;
}

static void *serve_client(void *socket)
{
    Connection *connection = calloc(1, sizeof(*connection));

    if (!connection)
        abort();
    open_pipe(connection);
    connection->client.socket = set_nodelay((int)(intptr_t)socket);
    connection->store.socket = -1;

    bool is_tls = is_tls_handshake(connection->client.socket);
    if (is_tls && tls_is_enabled())
        connection->client.socket = tls_wrap_socket(connection->client.socket, true);
    if (is_tls && !tls_is_enabled()) {
        dprintf(connection->client.socket, "HTTP/1.1 400 Bad Request\r\n\r\n");
        wait_for_close(connection->client.socket, -1);
    } else {
        while (serve_request(connection)) {
        }
    }
    close(connection->client.socket);
    close(connection->store.socket);
    close_pipe(connection);
    free(connection);
    return nullptr;
}

int main(int argc, char **argv)
{
    struct sockaddr_in address = make_loopback_address(0);
    int listener = socket(AF_INET, SOCK_STREAM, 0);

    if (argc < 4 || argc > 5 || (argc == 5 && !tls_load_certificate(argv[4]))) {
        (void)fputs(
            "usage: fault_proxy UPSTREAM_PORT DELAY_MS BYTES_PER_SECOND [CERTIFICATE_DIRECTORY]\n",
            stderr);
        return 2;
    }
    upstream_port = (int)strtol(argv[1], nullptr, 10);
    delay_seconds = strtod(argv[2], nullptr) / 1000;
    bytes_per_second = strtoll(argv[3], nullptr, 10);
    (void)signal(SIGPIPE, SIG_IGN);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof(address)) != 0 ||
        listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof(address)}) != 0) {
        perror("fault_proxy: could not listen");
        return 1;
    }
    dprintf(STDOUT_FILENO, "%d\n", ntohs(address.sin_port));

    struct pollfd poll_fds[] = {{STDIN_FILENO, POLLIN}, {listener, POLLIN}};
    while (poll(poll_fds, 2, -1) > 0 && poll_fds[0].revents == 0) {
        intptr_t client = accept(listener, nullptr, nullptr);
        pthread_t thread;

        if (client >= 0 && pthread_create(&thread, nullptr, serve_client, (void *)client) == 0)
            pthread_detach(thread);
    }
    return 0;
}
