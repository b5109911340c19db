#include "store/credentials/process.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"

#define SOURCE_NAME "the profile's credential_process"
constexpr int TIMEOUT_SECONDS = 30;
constexpr int EXIT_POLL_MS = 10;

/* Returns 0 or an errno. The process leads a new group, and inherits only `output`. */
static int spawn_command(const char *command, int output, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all_signals;

    /*
     * A postmaster that is process 1 would adopt a killed grandchild, and treat its exit as a
     * crash.
     */
    prctl(PR_SET_CHILD_SUBREAPER, 1L);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

    /* Its messages would reach the server log, and may quote a secret. */
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    sigfillset(&all_signals);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all_signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);

    char *arguments[] = {"sh", "-c", (char *)command, nullptr};
    int spawn_error = posix_spawn(pid, "/bin/sh", &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return spawn_error;
}

/*
 * Appends the available bytes of `input` to `output` without blocking, until that exceeds the size
 * limit. Returns false at end of file.
 */
static bool read_available(int input, YzBuffer *output)
{
    char buffer[4096];

    while (output->size <= YZ_MAX_CREDENTIAL_RESPONSE_BYTES &&
           poll(&(struct pollfd){input, POLLIN}, 1, 0) > 0) {
        ssize_t size = read(input, buffer, sizeof(buffer));

        if (size <= 0)
            return false;
        yz_buffer_append(output, buffer, (size_t)size);
    }
    return true;
}

/* Waits for the exit of `pid`, not for end of file: it may leave an agent that holds the pipe. */
static bool collect_output(pid_t pid, int input, YzBuffer *output, YzStoreError *error)
{
    int64_t deadline_us = yz_get_monotonic_us() + TIMEOUT_SECONDS * INT64_C(1'000'000);
    int status = 0;

    for (bool is_open = true; waitpid(pid, &status, WNOHANG) == 0;) {
        poll(&(struct pollfd){is_open ? input : -1, POLLIN}, 1, EXIT_POLL_MS);
        is_open = read_available(input, output);
        if (output->size <= YZ_MAX_CREDENTIAL_RESPONSE_BYTES && yz_get_monotonic_us() < deadline_us)
            continue;
        kill(-pid, SIGKILL);
        while (waitpid(-pid, nullptr, 0) > 0) {
        }
        return yz_store_set_error(error, YZ_STORE_NO_CREDENTIALS,
                                  "Stopped " SOURCE_NAME
                                  ": it exceeded %d seconds or %d bytes of output.",
                                  TIMEOUT_SECONDS, YZ_MAX_CREDENTIAL_RESPONSE_BYTES);
    }
    read_available(input, output);
    return status == 0 ||
           yz_store_set_error(error, YZ_STORE_NO_CREDENTIALS,
                              "Ran " SOURCE_NAME
                              ", which ended with %s %d. Run it as the server's user "
                              "to see its messages.",
                              WIFEXITED(status) ? "exit status" : "signal",
                              WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
}

static bool run_command(const char *command, YzBuffer *output, YzStoreError *error)
{
    int pipe_ends[2];
    pid_t pid;

    if (pipe2(pipe_ends, O_CLOEXEC) != 0)
        return yz_store_set_error(error, YZ_STORE_UNAVAILABLE,
                                  "Could not run " SOURCE_NAME ": %m.");

    int spawn_error = spawn_command(command, pipe_ends[1], &pid);
    close(pipe_ends[1]);

    bool succeeded = spawn_error == 0 ? collect_output(pid, pipe_ends[0], output, error)
                                      : yz_store_set_error(error, YZ_STORE_UNAVAILABLE,
                                                           "Could not run " SOURCE_NAME ": %s.",
                                                           strerror(spawn_error));
    close(pipe_ends[0]);
    return succeeded;
}

YzProviderResult yz_credentials_load_from_process(const YzProviderContext *context,
                                                  const char *command)
{
    YzBuffer output = {};
    YzProviderResult result = YZ_PROVIDER_FAILED;

    if (run_command(command, &output, context->error)) {
        json_t *root = json_loads(yz_buffer_get_text(&output), 0, nullptr);

        if (json_integer_value(json_object_get(root, "Version")) == 1)
            result = yz_credentials_accept_json(context, SOURCE_NAME, root, "SessionToken");
        else
            yz_store_set_error(context->error, YZ_STORE_NO_CREDENTIALS,
                               "The output of " SOURCE_NAME " is not JSON with \"Version\": 1.");
        json_decref(root);
    }
    yz_buffer_free(&output);
    return result;
}
