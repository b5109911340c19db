/*
 * GPGME starts gpg by a double fork, so process 1 adopts it. In a container that is the postmaster,
 * which treats an unknown child's failure as a backend crash and restarts the server. Therefore:
 *
 * 1. The caller becomes a subreaper, and adopts the orphans instead.
 * 2. The work runs in a child with its own process group, which distinguishes those orphans from
 *    the caller's other children, such as that of COPY ... PROGRAM.
 * 3. The caller reaps the whole group. gpg-agent leaves the group and keeps running.
 */
#include "crypto/subprocess.h"

#include <assert.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <openssl/crypto.h>

constexpr int POLL_INTERVAL_NS = 2'000'000;

/* The programs that the child started are killed this many polls after it exits. */
constexpr int MAX_POLLS_AFTER_EXIT = 1000;

typedef struct SharedState {
    bool is_done;
    alignas(max_align_t) char bytes[];
} SharedState;

/* Reaps every child in process group `leader`. Returns false if `is_interrupted` killed them. */
static bool reap_process_group(pid_t leader, bool (*is_interrupted)(void))
{
    assert(leader > 0);

    bool has_leader_exited = false;
    bool was_interrupted = false;
    int polls_after_exit = 0;

    for (;;) {
        pid_t child = waitpid(-leader, nullptr, WNOHANG);

        if (child < 0 && errno != EINTR)
            return !was_interrupted;
        has_leader_exited |= child == leader;
        if (child != 0)
            continue;

        was_interrupted |= is_interrupted && is_interrupted();
        polls_after_exit += has_leader_exited;
        if (was_interrupted || polls_after_exit > MAX_POLLS_AFTER_EXIT)
            kill(-leader, SIGKILL);
        nanosleep(&(struct timespec){.tv_nsec = POLL_INTERVAL_NS}, nullptr);
    }
}

static YzSubprocessStatus run_child(void (*work)(void *state), SharedState *shared,
                                    bool (*is_interrupted)(void))
{
    pid_t child = fork();

    if (child < 0)
        return YZ_SUBPROCESS_NOT_STARTED;

    /* Both processes set the group, since either may run first. */
    setpgid(child, child);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        work(shared->bytes);
        shared->is_done = true;
        _exit(0);
    }
    if (!reap_process_group(child, is_interrupted))
        return YZ_SUBPROCESS_INTERRUPTED;
    return shared->is_done ? YZ_SUBPROCESS_DONE : YZ_SUBPROCESS_CRASHED;
}

YzSubprocessStatus yz_run_in_subprocess(void (*work)(void *state), void *state, size_t size,
                                        bool (*is_interrupted)(void))
{
    size_t mapped_size = sizeof(SharedState) + size;
    SharedState *shared =
        mmap(nullptr, mapped_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (shared == MAP_FAILED)
        return YZ_SUBPROCESS_NOT_STARTED;
    memcpy(shared->bytes, state, size);

    prctl(PR_SET_CHILD_SUBREAPER, 1);
    YzSubprocessStatus status = run_child(work, shared, is_interrupted);
    int saved_errno = errno;
    prctl(PR_SET_CHILD_SUBREAPER, 0);

    if (status == YZ_SUBPROCESS_DONE)
        memcpy(state, shared->bytes, size);
    OPENSSL_cleanse(shared, mapped_size);
    munmap(shared, mapped_size);
    errno = saved_errno;
    return status;
}
