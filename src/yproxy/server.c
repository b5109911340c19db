/*
 * YProxy's single-threaded event loop, which never blocks on a client. Each iteration:
 *
 * 1. waits for events, reads from clients, and dispatches their complete messages;
 * 2. accepts new connections;
 * 3. polls the stores, which calls the callbacks of tasks;
 * 4. advances the request of each active client, sends its output, and closes it if it is broken;
 * 5. fills the read-ahead windows, starts queued tasks, and computes the next timeout.
 */
#include "yproxy/server.h"

#include <assert.h>
#include <errno.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/listener.h"
#include "yproxy/requests.h"

constexpr int MAX_EVENTS = 128;
constexpr int RECEIVE_BYTES = 64 * 1024;
constexpr int SEND_BUFFER_BYTES = 2 * 1024 * 1024;
constexpr int HOUSEKEEPING_MS = 250;
constexpr int64_t TRIM_DELAY_US = 2 * YZ_SECOND;

static int epoll_descriptor = -1;
static int listener = -1;
static bool has_pending_connections;
static bool has_lost_supervisor;

/* The clients that each iteration must process; see YzClient.is_active. */
static LIST_HEAD(, YzClient) active_clients;

static void watch_descriptor(int operation, int descriptor, uint32_t event_mask, void *owner)
{
    if (epoll_descriptor < 0) {
        epoll_descriptor = epoll_create1(EPOLL_CLOEXEC);
        epoll_ctl(epoll_descriptor, EPOLL_CTL_ADD, yz_store_get_descriptor(),
                  &(struct epoll_event){EPOLLIN});
    }
    if (epoll_ctl(epoll_descriptor, operation, descriptor,
                  &(struct epoll_event){event_mask, {owner}}) != 0) {
        perror("yproxy: could not watch a socket");
        exit(1);
    }
}

static void set_active(YzClient *client, bool is_active)
{
    if (is_active && !client->is_active)
        LIST_INSERT_HEAD(&active_clients, client, active_link);
    else if (!is_active && client->is_active)
        LIST_REMOVE(client, active_link);
    client->is_active = is_active;
}

static void set_blocked(YzClient *client, bool is_blocked)
{
    client->is_blocked = is_blocked;
    watch_descriptor(EPOLL_CTL_MOD, client->socket, EPOLLIN | (is_blocked ? EPOLLOUT : 0), client);
}

YzClient *yz_server_add_client(int socket)
{
    YzClient *client = yz_check_allocation(calloc(1, sizeof(*client)));

    client->socket = socket;
    client->received_descriptor = -1;
    setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_BYTES}, sizeof(int));
    watch_descriptor(EPOLL_CTL_ADD, socket, EPOLLIN, client);
    return client;
}

static void close_received_descriptor(YzClient *client)
{
    if (client->received_descriptor >= 0)
        close(client->received_descriptor);
    client->received_descriptor = -1;
}

static void close_client(YzClient *client)
{
    has_lost_supervisor |= client->is_supervisor;
    yz_requests_release_client(client);
    set_active(client, false);
    close_received_descriptor(client);
    watch_descriptor(EPOLL_CTL_DEL, client->socket, 0, nullptr);
    close(client->socket);
    yz_buffer_free(&client->input);
    yz_buffer_free(&client->output);
    free(client);
}

static void discard_prefix(YzBuffer *buffer, size_t size)
{
    assert(size <= buffer->size);

    buffer->size -= size;
    if (buffer->size == 0)
        yz_buffer_free(buffer);
    else if (size > 0)
        memmove(buffer->data, buffer->data + size, buffer->size);
}

size_t yz_server_send_data(YzClient *client, const struct iovec *parts, int part_count)
{
    assert(part_count >= 0 && part_count <= YZ_MAX_SEND_PARTS);

    struct iovec all_parts[YZ_MAX_SEND_PARTS + 1] = {{client->output.data, client->output.size}};
    size_t total_bytes = client->output.size;

    for (int i = 0; i < part_count; i++) {
        all_parts[i + 1] = parts[i];
        total_bytes += parts[i].iov_len;
    }

    struct msghdr message = {.msg_iov = all_parts, .msg_iovlen = (size_t)part_count + 1};
    ssize_t result = sendmsg(client->socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    size_t sent_bytes = result > 0 ? (size_t)result : 0;
    size_t sent_output_bytes = MIN(sent_bytes, client->output.size);

    if (result < 0 && errno != EAGAIN && errno != EINTR)
        client->is_broken = true;
    else if (sent_bytes < total_bytes)
        set_blocked(client, true);
    discard_prefix(&client->output, sent_output_bytes);
    return sent_bytes - sent_output_bytes;
}

void yz_server_queue_reply(YzClient *client, const YzReply *reply)
{
    size_t start = yz_message_begin(&client->output, YZ_MSG_REPLY);

    yz_message_put_reply(&client->output, reply);
    yz_message_end(&client->output, start);
    client->request = nullptr;
}

static void handle_messages(YzClient *client)
{
    size_t consumed_bytes = 0;

    for (YzMessageHeader header; client->input.size - consumed_bytes >= sizeof(header);
         consumed_bytes += header.size) {
        memcpy(&header, client->input.data + consumed_bytes, sizeof(header));
        if (header.size <= YZ_MAX_MESSAGE_BYTES &&
            header.size > client->input.size - consumed_bytes - sizeof(header))
            break;
        consumed_bytes += sizeof(header);

        /* Limit the output too, or it would grow without bound if a client never read it. */
        YzBufferReader message =
            yz_buffer_make_reader(client->input.data + consumed_bytes, header.size);
        if (header.size > YZ_MAX_MESSAGE_BYTES || client->output.size > YZ_MAX_MESSAGE_BYTES ||
            !yz_requests_handle_message(client, header.type, &message)) {
            (void)fputs("yproxy: closing a connection that violated the protocol; if yezzey was "
                        "upgraded, restart the server\n",
                        stderr);
            client->is_broken = true;
            return;
        }
        if (header.type == YZ_MSG_UPLOAD)
            close_received_descriptor(client);
    }
    discard_prefix(&client->input, consumed_bytes);
}

static void receive_input(YzClient *client)
{
    static char bytes[RECEIVE_BYTES];
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } control;
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, sizeof(bytes)},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t size = recvmsg(client->socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

    if (size <= 0) {
        client->is_broken |= size == 0 || (errno != EAGAIN && errno != EINTR);
        return;
    }
    if (message.msg_controllen >= CMSG_LEN(sizeof(int)) && control.header.cmsg_type == SCM_RIGHTS) {
        close_received_descriptor(client);
        memcpy(&client->received_descriptor, CMSG_DATA(&control.header), sizeof(int));
    }
    yz_buffer_append(&client->input, bytes, (size_t)size);
    handle_messages(client);
}

void yz_server_listen(int socket)
{
    listener = socket;
    watch_descriptor(EPOLL_CTL_ADD, listener, EPOLLIN | EPOLLET, &listener);
}

/* If descriptors run out, later iterations retry. */
static void accept_clients(void)
{
    for (int socket; (socket = yz_listener_accept(listener)) >= 0;)
        yz_server_add_client(socket);
    has_pending_connections = errno != EAGAIN;
}

static void serve_active_clients(void)
{
    for (YzClient *client = LIST_FIRST(&active_clients), *next; client; client = next) {
        next = LIST_NEXT(client, active_link);
        if (!client->is_broken && client->request && client->request->advance)
            client->request->advance(client->request);
        if (!client->is_broken && !client->is_blocked && client->output.size > 0)
            yz_server_send_data(client, nullptr, 0);
        if (client->is_broken)
            close_client(client);
        else
            set_active(client, client->request || client->output.size > 0);
    }
}

/* A negative timeout is infinite. */
static int get_earlier_timeout(int left_ms, int right_ms)
{
    return left_ms < 0 || (right_ms >= 0 && right_ms < left_ms) ? right_ms : left_ms;
}

/*
 * malloc keeps freed buffers for the next scan. Releases them to the system after TRIM_DELAY_US
 * without tasks, and returns whether that is still pending.
 */
static bool trim_memory_when_idle(bool has_tasks)
{
    static int64_t last_busy_us;

    if (has_tasks) {
        last_busy_us = yz_get_monotonic_us();
    } else if (last_busy_us > 0 && yz_get_monotonic_us() - last_busy_us > TRIM_DELAY_US) {
        malloc_trim(0);
        last_busy_us = 0;
    }
    return last_busy_us > 0;
}

bool yz_server_run_iteration(bool should_wait)
{
    static int timeout_ms;
    struct epoll_event events[MAX_EVENTS];
    int event_count =
        epoll_wait(epoll_descriptor, events, MAX_EVENTS, should_wait ? timeout_ms : 0);
    bool is_store_ready = yz_store_get_timeout_ms() >= 0;

    for (int i = 0; i < event_count; i++) {
        YzClient *client = events[i].data.ptr;

        if (!client) {
            is_store_ready = true;
        } else if (events[i].data.ptr == &listener) {
            has_pending_connections = true;
        } else {
            if (events[i].events & EPOLLOUT)
                set_blocked(client, false);
            if (events[i].events & ~EPOLLOUT)
                receive_input(client);
            set_active(client, true);
        }
    }
    if (has_pending_connections)
        accept_clients();
    if (is_store_ready || yz_counters[YZ_STAT_RUNNING] > 0)
        yz_store_poll();
    serve_active_clients();

    bool is_scanning = yz_read_ahead_fill_windows();
    int64_t failure_count = yz_counters[YZ_STAT_FAILURES];
    timeout_ms = yz_task_schedule_all();
    if (trim_memory_when_idle(timeout_ms >= 0) || is_scanning || has_pending_connections ||
        !LIST_EMPTY(&active_clients))
        timeout_ms = get_earlier_timeout(timeout_ms, HOUSEKEEPING_MS);

    /* If a task has just timed out, its client must get the reply without delay. */
    timeout_ms = failure_count == yz_counters[YZ_STAT_FAILURES]
                     ? get_earlier_timeout(timeout_ms, yz_store_get_timeout_ms())
                     : 0;
    return !has_lost_supervisor;
}
