/*
 * The event loop renames a file into TRASH_DIRECTORY and posts `wakeup`. The thread unlinks
 * everything in that directory each time it wakes. They share no other state.
 */
#include "yproxy/async_unlink.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/cache_file.h"

/* Inside the cache directory, which may be a separate file system, so that rename works. */
#define TRASH_DIRECTORY YZ_CACHE_DIRECTORY "/.trash"

static sem_t wakeup;
static bool is_started;

static void empty_trash(void)
{
    DIR *directory = opendir(TRASH_DIRECTORY);

    if (!directory)
        return;

    int descriptor = dirfd(directory);
    for (const struct dirent *entry; descriptor >= 0 && (entry = readdir(directory));) {
        if (entry->d_name[0] != '.')
            unlinkat(descriptor, entry->d_name, 0);
    }
    closedir(directory);
}

static void *run_unlink_thread(void *)
{
    for (;;) {
        empty_trash();
        sem_wait(&wakeup);
        while (sem_trywait(&wakeup) == 0) {
        }
    }
    return nullptr;
}

void yz_async_unlink_start(void)
{
    pthread_t thread;

    is_started = sem_init(&wakeup, 0, 0) == 0 &&
                 pthread_create(&thread, nullptr, run_unlink_thread, nullptr) == 0;
}

static bool move_to_trash(const char *path)
{
    char target[sizeof(TRASH_DIRECTORY "/") + YZ_CACHE_NAME_LENGTH];

    (void)snprintf(target, sizeof(target), TRASH_DIRECTORY "%s", strrchr(path, '/'));
    return rename(path, target) == 0 ||
           (errno == ENOENT && mkdir(TRASH_DIRECTORY, S_IRWXU) == 0 && rename(path, target) == 0);
}

void yz_async_unlink_file(const char *path)
{
    assert(strchr(path, '/') != nullptr);

    if (is_started && move_to_trash(path))
        sem_post(&wakeup);
    else
        unlink(path);
}
