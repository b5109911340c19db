#include "yproxy/work_directory.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/cache_file.h"

/* The paths of version 1.0, on which pg_rewind fails. */
#define LEGACY_CACHE YZ_PROXY_DIRECTORY "/cache"
#define LEGACY_SOCKET YZ_PROXY_DIRECTORY "/socket"
#define LEGACY_MARKER_PATTERN YZ_PROXY_DIRECTORY "/used-*"

constexpr int MAX_OPEN_DIRECTORIES = 8;

/* The server's umask removes the group's access unless the cluster allows it. */
static bool make_directory(const char *path)
{
    return mkdir(path, S_IRWXU | S_IRGRP | S_IXGRP) == 0 || errno == EEXIST;
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

/* Follows no symbolic link. An absent `path` counts as removed. */
static bool remove_tree(const char *path)
{
    return nftw(path, remove_entry, MAX_OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) == 0 ||
           errno == ENOENT;
}

/* Makes the cache a link to `target`, which if relative starts at YZ_PROXY_DIRECTORY. */
static bool link_cache(const char *target)
{
    char adjusted_target[PATH_MAX + sizeof("../")];

    (void)snprintf(adjusted_target, sizeof(adjusted_target), "%s%s", target[0] == '/' ? "" : "../",
                   target);
    return remove_tree(YZ_CACHE_DIRECTORY) && symlink(adjusted_target, YZ_CACHE_DIRECTORY) == 0;
}

static bool migrate_cache(void)
{
    char target[PATH_MAX] = "";

    if (readlink(LEGACY_CACHE, target, sizeof(target) - 1) > 0)
        return link_cache(target) && unlink(LEGACY_CACHE) == 0;
    if (errno == ENOENT || rename(LEGACY_CACHE, YZ_CACHE_DIRECTORY) == 0)
        return true;

    /* A mount point cannot be renamed, but its disk is still the one to use. */
    if (errno == EBUSY)
        return link_cache("cache");
    return remove_tree(LEGACY_CACHE);
}

/* Creates each marker anew instead of renaming it, since version 1.0 made them read-only. */
static void migrate_markers(void)
{
    glob_t markers;

    if (glob(LEGACY_MARKER_PATTERN, GLOB_NOSORT, nullptr, &markers) != 0)
        return;
    for (size_t i = 0; i < markers.gl_pathc; i++) {
        const char *path = markers.gl_pathv[i];
        char target[PATH_MAX];

        (void)snprintf(target, sizeof(target), YZ_STORE_MARKER_DIRECTORY "%s", strrchr(path, '/'));
        if (make_directory(YZ_STORE_MARKER_DIRECTORY) &&
            (mknod(target, S_IFREG | S_IRUSR | S_IWUSR | S_IRGRP, 0) == 0 || errno == EEXIST))
            unlink(path);
    }
    globfree(&markers);
}

bool yz_work_directory_open(void)
{
    if (!make_directory(YZ_PROXY_DIRECTORY))
        return false;

    int directory = open(YZ_PROXY_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0 || flock(directory, LOCK_EX) != 0 || !make_directory(YZ_CACHE_PARENT))
        return false;

    unlink(LEGACY_SOCKET);
    migrate_markers();
    if (!migrate_cache())
        (void)fprintf(stderr,
                      "yproxy: could not move \"%s\" to \"%s\": %m; remove the former by hand\n",
                      LEGACY_CACHE, YZ_CACHE_DIRECTORY);
    return true;
}
