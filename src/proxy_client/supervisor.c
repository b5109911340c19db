/*
 * The background worker that keeps YProxy running. YProxy is a separate program without access to
 * the server's shared memory, so its crash does not restart the server. The supervisor loops:
 *
 * 1. It starts YProxy with the listener and a control socket, on which it sends the settings.
 * 2. It pings YProxy on the control socket, until that closes or too many pings go unanswered.
 * 3. It closes the connections that are pending on the listener, so that their backends retry.
 * 4. It closes the control socket, which tells YProxy to exit, and kills it if it does not.
 * 5. It sleeps, with exponential backoff while YProxy keeps failing at startup.
 */
#include "proxy_client/supervisor.h"

#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/guc.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "base/shmem.h"
#include "common/listener.h"
#include "proxy_client/settings.h"

static constexpr int PING_INTERVAL_MS = 1000;
static constexpr int MIN_MISSED_PING_LIMIT = 10;
static constexpr int POLLS_BEFORE_KILL = 50;
static constexpr int EXIT_POLL_US = 20000;
static constexpr int MIN_RESTART_DELAY_MS = 10;
static constexpr int MAX_RESTART_DELAY_MS = 10000;
static constexpr int MIN_HEALTHY_UPTIME_MS = 1000;

static pid_t proxy_pid;         /* 0 unless this process has a YProxy child */
static int control_socket = -1; /* connected to YProxy's standard input */

/* The socket pair of common/listener.h. Every server process inherits both ends. */
static int connector = -1;
static int listener = -1;

/* In shared memory: 1 while a proxy process exists that will accept pending connections. */
static pg_atomic_uint64 *is_accepting;

static void create_listener(void)
{
    int sockets[2];

    if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, sockets) != 0)
        ereport(ERROR, errcode_for_socket_access(),
                errmsg("could not create a socket pair for YProxy: %m"));
    connector = sockets[0];
    listener = sockets[1];
}

/*
 * The listener outlives the proxy, so connections that are pending when it dies must be closed
 * here. The flag is cleared first, and a backend checks it after connecting: one of the two
 * therefore notices each connection.
 */
static void reject_connections(int, Datum)
{
    pg_atomic_exchange_u64(is_accepting, 0);
    for (int connection; (connection = yz_listener_accept(listener)) >= 0;)
        close(connection);
}

void yz_supervisor_init(void)
{
    BackgroundWorker worker = {.bgw_name = "yezzey proxy supervisor",
                               .bgw_type = "yezzey proxy supervisor",
                               .bgw_flags = BGWORKER_SHMEM_ACCESS,
                               .bgw_start_time = BgWorkerStart_PostmasterStart,
                               .bgw_restart_time = 1,
                               .bgw_library_name = "yezzey",
                               .bgw_function_name = "yz_supervisor_main"};

    create_listener();
    yz_shmem_request_counters("yezzey proxy state", 1, &is_accepting);
    if (!IsBinaryUpgrade)
        RegisterBackgroundWorker(&worker);
}

static void send_settings(void)
{
    YzBuffer message = {};

    yz_proxy_append_settings_message(&message);
    (void)send(control_socket, message.data, message.size, MSG_NOSIGNAL | MSG_DONTWAIT);
    yz_buffer_free(&message);
}

/* Returns false, after logging the cause, if the program could not be started. */
static bool start_proxy(void)
{
    char program_path[MAXPGPATH];
    posix_spawn_file_actions_t actions;
    int sockets[2];

    Assert(proxy_pid == 0);
    snprintf(program_path, sizeof(program_path), "%s/yproxy", pkglib_path);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        ereport(ERROR, errcode_for_socket_access(),
                errmsg("could not create the control socket for YProxy: %m"));
    control_socket = sockets[0];
    send_settings();
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, sockets[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, listener, YZ_LISTENER_DESCRIPTOR);

    char *arguments[] = {program_path, CppAsString2(YZ_PROTOCOL_VERSION), nullptr};
    int spawn_error = posix_spawn(&proxy_pid, program_path, &actions, nullptr, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(sockets[1]);
    if (spawn_error == 0) {
        pg_atomic_exchange_u64(is_accepting, 1);
        return true;
    }
    close(control_socket);
    proxy_pid = 0;
    errno = spawn_error;
    ereport(LOG, errcode_for_file_access(), errmsg("could not start \"%s\": %m", program_path),
            errhint("The program is installed in the same directory as the yezzey library."));
    return false;
}

/* Tells YProxy to exit, and kills it after POLLS_BEFORE_KILL polls. Returns its exit status. */
static int stop_proxy(void)
{
    int status = 0;

    Assert(proxy_pid > 0);
    close(control_socket);
    for (int poll_count = 0; waitpid(proxy_pid, &status, WNOHANG) == 0; poll_count++) {
        if (poll_count == POLLS_BEFORE_KILL)
            kill(proxy_pid, SIGKILL);
        pg_usleep(poll_count < 10 ? EXIT_POLL_US / 10 : EXIT_POLL_US);
    }
    proxy_pid = 0;
    return status;
}

static void stop_proxy_at_exit(int, Datum)
{
    if (proxy_pid != 0)
        stop_proxy();
}

void yz_supervisor_reap_single_user_proxy(void)
{
    if (!IsUnderPostmaster && proxy_pid != 0 && waitpid(proxy_pid, nullptr, WNOHANG) == proxy_pid) {
        close(control_socket);
        proxy_pid = 0;
        reject_connections(0, 0);
    }
}

static void start_single_user_proxy(void)
{
    static bool has_exit_callback;

    Assert(!IsUnderPostmaster);
    if (!has_exit_callback)
        on_proc_exit(stop_proxy_at_exit, 0);
    has_exit_callback = true;
    yz_supervisor_reap_single_user_proxy();
    if (proxy_pid == 0)
        start_proxy();
}

int yz_supervisor_connect(void)
{
    if (!IsUnderPostmaster)
        start_single_user_proxy();
    if (pg_atomic_read_u64(is_accepting)) {
        int connection = yz_listener_connect(connector);

        pg_memory_barrier();
        if (connection < 0 || pg_atomic_read_u64(is_accepting))
            return connection;
        close(connection);
    }
    errno = ECONNREFUSED;
    return -1;
}

/* Waits up to `timeout_ms` for `socket`, which may be invalid. Returns the events that occurred. */
static int wait_and_handle_signals(int socket, long timeout_ms)
{
    int events = WaitLatchOrSocket(MyLatch,
                                   WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH |
                                       (socket >= 0 ? WL_SOCKET_READABLE : 0),
                                   socket, timeout_ms, PG_WAIT_EXTENSION);

    ResetLatch(MyLatch);

    /* With a nonzero exit code the worker is restarted, unless the server is shutting down. */
    if (ShutdownRequestPending)
        proc_exit(1);
    if (ConfigReloadPending) {
        ConfigReloadPending = false;
        ProcessConfigFile(PGC_SIGHUP);
        if (socket >= 0)
            send_settings();
    }
    return events;
}

/* Returns when YProxy has exited, or has not responded for longer than a request may take. */
static void monitor_proxy(void)
{
    int missed_ping_count = 0;
    char response[1024];

    while (missed_ping_count <=
           Max(MIN_MISSED_PING_LIMIT, yz_retry_timeout_ms / PING_INTERVAL_MS)) {
        int events = wait_and_handle_signals(control_socket, PING_INTERVAL_MS);

        if (events & WL_SOCKET_READABLE) {
            ssize_t size = recv(control_socket, response, sizeof(response), MSG_DONTWAIT);

            if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
                return;
            missed_ping_count = 0;
        } else if ((events & WL_TIMEOUT) && missed_ping_count++ == 0) {
            (void)send(control_socket, &(YzMessageHeader){YZ_MSG_STATISTICS},
                       sizeof(YzMessageHeader), MSG_NOSIGNAL | MSG_DONTWAIT);
        }
    }
    ereport(LOG, errmsg("YProxy (PID %d) has not responded for %d ms", (int)proxy_pid,
                        missed_ping_count * PING_INTERVAL_MS));
}

void yz_supervisor_main(Datum)
{
    long delay_ms = MIN_RESTART_DELAY_MS;

    pqsignal(SIGHUP, SignalHandlerForConfigReload);
    pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
    BackgroundWorkerUnblockSignals();
    on_proc_exit(stop_proxy_at_exit, 0);
    before_shmem_exit(reject_connections, 0);

    /* After a crash, the requests of backends that no longer exist may still be pending. */
    reject_connections(0, 0);
    for (;;) {
        TimestampTz start_time = GetCurrentTimestamp();

        if (start_proxy()) {
            int pid = proxy_pid;

            monitor_proxy();
            reject_connections(0, 0);

            int status = stop_proxy();
            wait_and_handle_signals(PGINVALID_SOCKET,
                                    0); /* exits if a shutdown is what stopped YProxy */
            ereport(LOG, errmsg("restarting YProxy (PID %d): %s", pid, wait_result_to_str(status)));

            /* After an early exit, whatever its status, the delay keeps growing. */
            if (TimestampDifferenceExceeds(start_time, GetCurrentTimestamp(),
                                           MIN_HEALTHY_UPTIME_MS))
                delay_ms = MIN_RESTART_DELAY_MS;
        }
        wait_and_handle_signals(PGINVALID_SOCKET, delay_ms);
        delay_ms = Min(2 * delay_ms, MAX_RESTART_DELAY_MS);
    }
}
