/*
 * Sockets to YProxy are non-blocking. A send or receive that cannot proceed waits on the socket and
 * the latch, so that a query cancel ends it, and calls yz_interrupt_hook about every
 * HOOK_INTERVAL_MS.
 */
#include "proxy_client/connection.h"

#include <sys/socket.h>
#include <unistd.h>

#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "base/compat.h"
#include "base/interrupt.h"
#include "proxy_client/client.h"
#include "proxy_client/supervisor.h"

static constexpr int HOOK_INTERVAL_MS = 100;
static constexpr int MIN_RESTART_POLL_MS = 10;
static constexpr int MAX_RESTART_POLL_MS = 500;
static constexpr int MIN_RESTART_TIMEOUT_MS = 3000;

YzConnection yz_main_connection = {.socket = -1};

static int last_errno; /* of the last connection failure, for the error message */

static uint32 get_wait_event_id(YzWaitEvent wait_event)
{
    static const char *const names[YZ_WAIT_COUNT] = {"YezzeyRead", "YezzeyWrite", "YezzeyControl",
                                                     "YezzeyProxyStart"};
    static uint32 event_ids[YZ_WAIT_COUNT];

    Assert(wait_event < YZ_WAIT_COUNT);
    if (event_ids[wait_event] == 0)
        event_ids[wait_event] = WaitEventExtensionNew(names[wait_event]);
    return event_ids[wait_event];
}

void yz_connection_close(YzConnection *connection)
{
    if (connection->socket < 0)
        return;
    close(connection->socket);
    ReleaseExternalFD();
    connection->socket = -1;
}

/* Always returns false, so that a caller can return the result. */
static bool close_after_failure(YzConnection *connection, int error_number)
{
    last_errno = error_number;
    yz_connection_close(connection);
    return false;
}

/* Waits for `socket_event` on `socket`, for the latch, or for `timeout_ms`. */
static void wait_for_event(int socket, int socket_event, long timeout_ms, YzWaitEvent wait_event)
{
    static int64 wait_since_hook_us;
    int64 start_time = GetCurrentTimestamp();

    WaitLatchOrSocket(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH | socket_event,
                      socket, timeout_ms, get_wait_event_id(wait_event));
    ResetLatch(MyLatch);

    int64 waited_us = Max(0, GetCurrentTimestamp() - start_time);
    yz_proxy_usage.wait_us += waited_us;
    CHECK_FOR_INTERRUPTS();
    wait_since_hook_us += waited_us;
    if (yz_interrupt_hook && wait_since_hook_us >= HOOK_INTERVAL_MS * 1000) {
        wait_since_hook_us = 0;
        yz_interrupt_hook();
    }
}

void yz_proxy_sleep(long duration_ms, YzWaitEvent wait_event)
{
    int64 deadline_us = yz_get_monotonic_us() + duration_ms * 1000;

    for (int64 remaining_us; (remaining_us = deadline_us - yz_get_monotonic_us()) > 0;)
        wait_for_event(PGINVALID_SOCKET, 0, Min(remaining_us / 1000 + 1, HOOK_INTERVAL_MS),
                       wait_event);
}

/*
 * Handles a send or receive that transferred nothing and returned `result`. Returns false if the
 * connection is broken, and otherwise waits for `socket_event`.
 */
static bool wait_for_socket(YzConnection *connection, ssize_t result, int socket_event,
                            YzWaitEvent wait_event)
{
    Assert(result <= 0);
    if (result == 0 || (errno != EAGAIN && errno != EINTR))
        return close_after_failure(connection, result == 0 ? ECONNRESET : errno);
    yz_supervisor_reap_single_user_proxy();
    PG_TRY();
    {
        /* Another wait may have reset the latch after the interrupt arrived. */
        CHECK_FOR_INTERRUPTS();
        wait_for_event(connection->socket, socket_event, HOOK_INTERVAL_MS, wait_event);
    }
    PG_CATCH();
    {
        yz_connection_close(connection);
        PG_RE_THROW();
    }
    PG_END_TRY();
    return true;
}

bool yz_connection_send(YzConnection *connection, const YzBuffer *message, int file_descriptor,
                        YzWaitEvent wait_event)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } control = {
        {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};

    Assert(connection->socket >= 0);
    memcpy(CMSG_DATA(&control.header), &file_descriptor, sizeof(file_descriptor));
    for (size_t sent_bytes = 0; sent_bytes < message->size;) {
        struct iovec unsent = {message->data + sent_bytes, message->size - sent_bytes};
        struct msghdr socket_message = {.msg_iov = &unsent, .msg_iovlen = 1};

        if (file_descriptor >= 0 && sent_bytes == 0) {
            socket_message.msg_control = &control;
            socket_message.msg_controllen = sizeof(control);
        }

        ssize_t result = sendmsg(connection->socket, &socket_message, MSG_NOSIGNAL);
        if (result > 0)
            sent_bytes += result;
        else if (!wait_for_socket(connection, result, WL_SOCKET_WRITEABLE, wait_event))
            return false;
    }
    return true;
}

bool yz_connection_receive(YzConnection *connection, void *buffer, size_t size,
                           YzWaitEvent wait_event)
{
    Assert(connection->socket >= 0);
    for (size_t received_bytes = 0; received_bytes < size;) {
        ssize_t result =
            recv(connection->socket, (char *)buffer + received_bytes, size - received_bytes, 0);

        if (result > 0)
            received_bytes += result;
        else if (!wait_for_socket(connection, result, WL_SOCKET_READABLE, wait_event))
            return false;
    }
    return true;
}

static bool connect_socket(YzConnection *connection)
{
    Assert(connection->socket < 0);
    connection->socket = yz_supervisor_connect();
    if (connection->socket < 0)
        return close_after_failure(connection, errno);
    ReserveExternalFD();
    connection->open_count++;
    connection->sent_reload_time = DT_NOBEGIN;
    return true;
}

bool yz_connection_open(YzConnection *connection)
{
    static YzBuffer settings;

    if (connection->socket < 0 && !connect_socket(connection))
        return false;
    if (connection->sent_reload_time == PgReloadTime)
        return true;
    settings.size = 0;
    yz_proxy_append_settings_message(&settings);
    connection->sent_reload_time = PgReloadTime;
    return yz_connection_send(connection, &settings, -1, YZ_WAIT_CONTROL);
}

bool yz_connection_receive_reply(YzConnection *connection, YzMessageHeader header, YzReply *reply,
                                 YzWaitEvent wait_event)
{
    static char *body;
    static size_t capacity;

    if (header.type != YZ_MSG_REPLY)
        return close_after_failure(connection, EPROTO);
    if (header.size > capacity) {
        char *resized = realloc(body, header.size);

        if (!resized)
            return close_after_failure(connection, ENOMEM);
        body = resized;
        capacity = header.size;
    }
    if (!yz_connection_receive(connection, body, header.size, wait_event))
        return false;

    YzBufferReader reader = yz_buffer_make_reader(body, header.size);
    yz_message_get_reply(&reader, reply);
    yz_proxy_usage.request_count += reply->request_count;
    yz_proxy_usage.bytes += reply->byte_count;
    return !reader.is_malformed || close_after_failure(connection, EPROTO);
}

void yz_connection_notify(YzConnection *connection, YzMessageType type, int64 argument)
{
    struct {
        YzMessageHeader header;
        int64 argument;
    } message = {{type, sizeof(argument)}, argument};

    if (connection->socket >= 0 &&
        send(connection->socket, &message, sizeof(message), MSG_NOSIGNAL) != sizeof(message))
        yz_connection_close(connection);
}

bool yz_proxy_wait_for_restart(TimestampTz *retry_start_time, YzStoreError *error)
{
    TimestampTz now = GetCurrentTimestamp();

    if (*retry_start_time == 0)
        *retry_start_time = now;
    if (TimestampDifferenceExceeds(*retry_start_time, now,
                                   Max(yz_retry_timeout_ms, MIN_RESTART_TIMEOUT_MS)))
        return yz_store_set_error(error, YZ_STORE_NO_PROXY, "YProxy is not running: %s.",
                                  strerror(last_errno));

    /* A delay proportional to the elapsed time gives exponential backoff. */
    long delay_ms = TimestampDifferenceMilliseconds(*retry_start_time, now) / 4;
    yz_proxy_sleep(Min(Max(delay_ms, MIN_RESTART_POLL_MS), MAX_RESTART_POLL_MS),
                   YZ_WAIT_PROXY_START);
    return true;
}
