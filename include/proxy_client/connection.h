/*
 * A backend's socket connections to YProxy.
 *
 * A function that returns false has found YProxy unreachable, and has closed `connection`. An error
 * during a wait, such as a query cancel, also closes it, which cancels its request in YProxy. Waits
 * are reported in pg_stat_activity as `wait_event`.
 */
#ifndef YZ_PROXY_CLIENT_CONNECTION_H
#define YZ_PROXY_CLIENT_CONNECTION_H

#include "postgres.h"

#include "datatype/timestamp.h"

#include "common/protocol.h"

typedef enum YzWaitEvent {
    YZ_WAIT_READ,
    YZ_WAIT_WRITE,
    YZ_WAIT_CONTROL,
    YZ_WAIT_PROXY_START,
    YZ_WAIT_COUNT,
} YzWaitEvent;

typedef struct YzConnection {
    int socket;                   /* -1 while closed */
    int64 open_count;             /* identifies the current socket */
    TimestampTz sent_reload_time; /* PgReloadTime of the settings that YProxy was last sent */
} YzConnection;

/* Carries all requests but uploads, which each have their own connection. */
extern YzConnection yz_main_connection;

/* Connects `connection` if it is closed, and sends the settings if YProxy lacks them. */
[[nodiscard]] bool yz_connection_open(YzConnection *connection);

/* Closes `connection` if it is open. Never fails. */
void yz_connection_close(YzConnection *connection);

/* Sends `message` on the open `connection`, with `file_descriptor` attached unless that is -1. */
[[nodiscard]] bool yz_connection_send(YzConnection *connection, const YzBuffer *message,
                                      int file_descriptor, YzWaitEvent wait_event);

/* Receives exactly `size` bytes from the open `connection` into `buffer`. */
[[nodiscard]] bool yz_connection_receive(YzConnection *connection, void *buffer, size_t size,
                                         YzWaitEvent wait_event);

/*
 * Receives the body that follows `header` on `connection` into `reply`. The pointers in `reply` are
 * valid until this process receives another.
 */
[[nodiscard]] bool yz_connection_receive_reply(YzConnection *connection, YzMessageHeader header,
                                               YzReply *reply, YzWaitEvent wait_event);

/*
 * Sends a message of `type` with `argument` if `connection` is open. Never waits or raises an
 * error: if the message cannot be sent at once, closes `connection`.
 */
void yz_connection_notify(YzConnection *connection, YzMessageType type, int64 argument);

/* Sleeps for `duration_ms` even if the latch is set, and checks for interrupts. */
void yz_proxy_sleep(long duration_ms, YzWaitEvent wait_event);

/*
 * Sleeps before a request is sent again after YProxy was unreachable. `*retry_start_time` must be 0
 * at a request's first call, which sets it. Once yezzey.retry_timeout, and at least 3 s, have
 * passed since then, returns false and sets `error`.
 */
[[nodiscard]] bool yz_proxy_wait_for_restart(TimestampTz *retry_start_time, YzStoreError *error);

#endif
