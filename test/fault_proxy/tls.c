/* TLS on a connection: a thread copies between the session and a socket pair. */
#include "fault_proxy.h"

#include <openssl/ssl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

typedef struct Tunnel {
    SSL *session;
    int plain_socket;
} Tunnel;

static SSL_CTX *context;

bool tls_load_certificate(const char *directory)
{
    char certificate[MAX_FIELD_BYTES];
    char key[MAX_FIELD_BYTES];

    (void)snprintf(certificate, sizeof(certificate), "%s/public.crt", directory);
    (void)snprintf(key, sizeof(key), "%s/private.key", directory);
    context = SSL_CTX_new(TLS_method());

    /* A record without data, such as a session ticket, must not block the other direction. */
    return context && SSL_CTX_clear_mode(context, SSL_MODE_AUTO_RETRY) >= 0 &&
           SSL_CTX_use_certificate_chain_file(context, certificate) == 1 &&
           SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) == 1;
}

bool tls_is_enabled(void)
{
    return context != nullptr;
}

/* Copies the available bytes in either direction. Returns false once either side has closed. */
static bool copy_available(const Tunnel *tunnel)
{
    struct pollfd sockets[] = {{SSL_get_fd(tunnel->session), POLLIN},
                               {tunnel->plain_socket, POLLIN}};
    char buffer[SSL3_RT_MAX_PLAIN_LENGTH];

    poll(sockets, 2, -1);
    if (sockets[0].revents) {
        int size = SSL_read(tunnel->session, buffer, sizeof(buffer));

        return size > 0 ? send(tunnel->plain_socket, buffer, (size_t)size, 0) == size
                        : SSL_get_error(tunnel->session, size) == SSL_ERROR_WANT_READ;
    }

    ssize_t size = recv(tunnel->plain_socket, buffer, sizeof(buffer), 0);
    return size > 0 && SSL_write(tunnel->session, buffer, (int)size) == size;
}

static void *run_tunnel(void *argument)
{
    Tunnel *tunnel = argument;

    if (SSL_do_handshake(tunnel->session) == 1) {
        while (copy_available(tunnel)) {
        }
    }
    close(SSL_get_fd(tunnel->session));
    close(tunnel->plain_socket);
    SSL_free(tunnel->session);
    free(tunnel);
    return nullptr;
}

int tls_wrap_socket(int socket, bool is_server)
{
    Tunnel *tunnel = malloc(sizeof(*tunnel));
    SSL *session = SSL_new(context);
    pthread_t thread;
    int pair[2];

    if (!tunnel || !session || socketpair(AF_UNIX, SOCK_STREAM, 0, pair) != 0)
        abort();
    SSL_set_fd(session, socket);
    (is_server ? SSL_set_accept_state : SSL_set_connect_state)(session);
    *tunnel = (Tunnel){session, pair[1]};
    if (pthread_create(&thread, nullptr, run_tunnel, tunnel) != 0)
        abort();
    pthread_detach(thread);
    return pair[0];
}
