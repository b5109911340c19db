/*
 * For LD_PRELOAD. Emulates a cloned machine: the host name is FAKE_HOST_NAME, and the symbolic link
 * FAKE_DATA_DIRECTORY has the same inode number whichever directory it points to.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr ino_t FAKE_INODE = 4242;

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

[[gnu::visibility("default")]] int gethostname(char *name, size_t size)
{
    const char *host_name = getenv("FAKE_HOST_NAME");

    snprintf(name, size, "%s", host_name ? host_name : "localhost");
    return 0;
}

[[gnu::visibility("default")]] int stat(const char *path, struct stat *status)
{
    const char *directory = getenv("FAKE_DATA_DIRECTORY");
    int result = fstatat(AT_FDCWD, path, status, 0);

    if (result == 0 && directory && strcmp(path, directory) == 0) {
        /* A distinct device keeps PostgreSQL from confusing the clones' shared memory. */
        status->st_dev = status->st_ino;
        status->st_ino = FAKE_INODE;
    }
    return result;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
