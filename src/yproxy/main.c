/*
 * YProxy performs a server's object I/O. Its supervisor starts it in the data directory, with a
 * socket as standard input, and it exits when that closes. Its only argument is the protocol
 * version.
 */
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/listener.h"
#include "store/posix.h"
#include "yproxy/async_unlink.h"
#include "yproxy/disk_cache.h"
#include "yproxy/server.h"
#include "yproxy/work_directory.h"

/* malloc should reuse fetch buffers: page faults would cost more than copying the bytes. */
constexpr int MMAP_THRESHOLD_BYTES = 16 * 1024 * 1024;
constexpr int TRIM_THRESHOLD_BYTES = 128 * 1024 * 1024;

/* A postmaster that is process 1 may adopt YProxy, and treats a nonzero status as a crash. */
[[noreturn]] static void exit_process(int)
{
    _exit(0);
}

static void prepare_process(void)
{
    struct rlimit descriptor_limit;
    sigset_t no_signals;

    closefrom(YZ_LISTENER_DESCRIPTOR + 1);
    (void)signal(SIGTERM, exit_process);
    (void)signal(SIGINT, exit_process);
    (void)signal(SIGQUIT, exit_process);
    (void)signal(SIGHUP, SIG_IGN);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    sigemptyset(&no_signals);
    sigprocmask(SIG_SETMASK, &no_signals, nullptr);
    if (getrlimit(RLIMIT_NOFILE, &descriptor_limit) == 0) {
        descriptor_limit.rlim_cur = descriptor_limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &descriptor_limit);
    }
    mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD_BYTES);
    mallopt(M_TRIM_THRESHOLD, TRIM_THRESHOLD_BYTES);
    srandom((unsigned int)getpid());
}

int main(int argc, char **argv)
{
    struct stat input;

    if (fstat(STDIN_FILENO, &input) != 0 || !S_ISSOCK(input.st_mode)) {
        (void)fputs("yproxy is started by the yezzey extension, and takes its settings from it.\n",
                    stderr);
        return 1;
    }
    if (argc != 2 || strtol(argv[1], nullptr, 10) != YZ_PROTOCOL_VERSION) {
        (void)fputs("yproxy: the server has loaded another version of yezzey; restart the server\n",
                    stderr);
        return 1;
    }
    prepare_process();
    if (!yz_work_directory_open()) {
        perror("yproxy: could not create and lock \"" YZ_PROXY_DIRECTORY "\"");
        return 1;
    }
    yz_posix_marker_directory = YZ_STORE_MARKER_DIRECTORY;
    yz_counters[YZ_STAT_PID] = getpid();
    yz_counters[YZ_STAT_STARTED] = time(nullptr);
    yz_server_listen(YZ_LISTENER_DESCRIPTOR);
    yz_disk_cache_open();
    yz_async_unlink_start();
    yz_server_add_client(STDIN_FILENO)->is_supervisor = true;
    while (yz_server_run_iteration(true)) {
    }
    exit_process(0);
}
