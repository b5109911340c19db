#include "store/posix.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file_io.h"
#include "store/posix_list.h"
#include "store/s3/sigv4.h"

constexpr int COPY_BUFFER_BYTES = 256 * 1024;

const char *yz_posix_marker_directory;

static TAILQ_HEAD(, YzStoreRequest) pending_requests = TAILQ_HEAD_INITIALIZER(pending_requests);

bool yz_posix_set_error(YzStoreRequest *request, const char *action, const char *path)
{
    YzStoreStatus status = YZ_STORE_REJECTED;

    if (errno == ENOENT)
        status = YZ_STORE_MISSING;
    else if (errno == EIO || errno == ESTALE || errno == EMFILE || errno == ENFILE)
        status = YZ_STORE_UNAVAILABLE;
    return yz_store_set_error(&request->result.error, status, "Could not %s \"%s\": %m.", action,
                              path);
}

static void make_path(char *path, const YzStoreRequest *request, const char *key)
{
    (void)snprintf(path, PATH_MAX, "%s%s", request->store->location.prefix, key);
}

static int open_parent(const char *path)
{
    assert(strchr(path, '/') != nullptr);

    char parent[PATH_MAX];

    (void)snprintf(parent, sizeof(parent), "%.*s/", (int)(strrchr(path, '/') - path), path);
    return open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static bool sync_parent(const char *path)
{
    int parent = open_parent(path);
    bool is_synced = parent >= 0 && fsync(parent) == 0;
    int sync_errno = is_synced ? 0 : errno;

    if (parent >= 0)
        close(parent);
    errno = sync_errno;
    return is_synced;
}

/* Durably creates the directories that lead to `path`. */
static bool create_parents(YzStoreRequest *request, const char *path)
{
    char parent[PATH_MAX];

    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        (void)snprintf(parent, sizeof(parent), "%.*s", (int)(slash - path), path);
        if (access(parent, F_OK) == 0)
            continue;
        if ((mkdir(parent, S_IRWXU | S_IRWXG) != 0 && errno != EEXIST) || !sync_parent(parent)) {
            yz_posix_set_error(request, "create directory", parent);
            request->result.error.status = YZ_STORE_NO_BUCKET;
            return false;
        }
    }
    return true;
}

/* An unreadable directory does not count as empty; the operation that follows reports the error. */
static bool is_empty_directory(const char *path)
{
    DIR *directory = opendir(path);
    bool is_empty = directory != nullptr;

    for (const struct dirent *entry; is_empty && (entry = readdir(directory));)
        is_empty = strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
    if (directory)
        closedir(directory);
    return is_empty;
}

/* A marker that cannot be created now is tried again at the next request. */
static void create_marker(const char *path)
{
    if (mkdir(yz_posix_marker_directory, S_IRWXU | S_IRGRP | S_IXGRP) == 0)
        sync_parent(yz_posix_marker_directory);
    if (mknod(path, S_IFREG | S_IRUSR | S_IWUSR | S_IRGRP, 0) == 0)
        sync_parent(path);
}

/*
 * Creates the store's root directory on first use. Fails if the root existed before and is missing,
 * or had objects and is empty, which a store in use never is. In both cases its file system is
 * probably not mounted, and a later mount would hide anything written now.
 */
static bool prepare_root(YzStoreRequest *request)
{
    const char *root = request->store->location.prefix;
    char hash[YZ_SHA256_HEX_SIZE];
    char used_marker[PATH_MAX];
    char nonempty_marker[PATH_MAX];

    if (!yz_posix_marker_directory)
        return create_parents(request, root);
    yz_compute_sha256_hex(root, strlen(root), hash);
    (void)snprintf(used_marker, sizeof(used_marker), "%s/used-%s", yz_posix_marker_directory, hash);
    (void)snprintf(nonempty_marker, sizeof(nonempty_marker), "%s/nonempty-%s",
                   yz_posix_marker_directory, hash);
    if (access(used_marker, F_OK) != 0) {
        if (!create_parents(request, root))
            return false;
        create_marker(used_marker);
    } else if (access(root, F_OK) != 0) {
        return yz_store_set_error(
            &request->result.error, YZ_STORE_NO_BUCKET,
            "The directory \"%s\" existed before, and is not accessible now: %m. Is its "
            "file system mounted?",
            root);
    }

    bool had_objects = access(nonempty_marker, F_OK) == 0;
    if (is_empty_directory(root))
        return !had_objects ||
               yz_store_set_error(
                   &request->result.error, YZ_STORE_NO_BUCKET,
                   "The directory \"%s\" had objects, and is empty now. Is its file "
                   "system mounted? If it was emptied on purpose, create any file in it.",
                   root);
    if (!had_objects)
        create_marker(nonempty_marker);
    return true;
}

/*
 * Passes the bytes of `file` from `offset` to `end` to `request->receive` for YZ_OP_READ, and
 * otherwise appends them to the result.
 */
static bool deliver_range(YzStoreRequest *request, int file, int64_t offset, int64_t end)
{
    assert(offset >= 0 && offset <= end);

    static char buffer[COPY_BUFFER_BYTES];

    while (offset < end) {
        size_t size = end - offset < COPY_BUFFER_BYTES ? (size_t)(end - offset) : sizeof(buffer);

        if (!yz_file_read(file, buffer, size, offset))
            return false;
        if (request->params.operation == YZ_OP_READ)
            request->receive(request, offset, buffer, size);
        else
            yz_buffer_append(&request->result.data, buffer, size);
        offset += (int64_t)size;
    }
    return true;
}

static bool read_open_file(YzStoreRequest *request, int file, const char *path)
{
    const YzStoreRequestParams *params = &request->params;
    YzStoreResult *result = &request->result;
    struct stat status;

    if (fstat(file, &status) != 0)
        return yz_posix_set_error(request, "examine", path);
    result->size = status.st_size;
    if (params->operation == YZ_OP_STAT)
        return true;
    if (params->operation == YZ_OP_READ) {
        if (result->size != params->object_size)
            return yz_store_set_error(&result->error, YZ_STORE_WRONG_SIZE,
                                      "The file has %" PRId64 " bytes instead of %" PRId64 ".",
                                      result->size, params->object_size);
        return deliver_range(request, file, params->offset, params->offset + params->length) ||
               yz_posix_set_error(request, "read", path);
    }

    if (result->size > YZ_MAX_GET_BYTES)
        return yz_store_set_error(&result->error, YZ_STORE_REJECTED,
                                  "\"%s\" is too large: it has %" PRId64
                                  " bytes, and the limit is %" PRId64 ".",
                                  path, result->size, YZ_MAX_GET_BYTES);
    if (!deliver_range(request, file, 0, result->size))
        return yz_posix_set_error(request, "read", path);
    yz_compute_sha256_hex(result->data.data, result->data.size, result->etag);
    return true;
}

static bool read_file(YzStoreRequest *request, const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    if (file < 0)
        return yz_posix_set_error(request, "open", path);

    bool succeeded = read_open_file(request, file, path);
    close(file);
    return succeeded;
}

/*
 * Returns whether the file at `path` equals `params->body`. Not every file system can store a token
 * with a file, so an earlier attempt's write is recognized by its contents.
 */
static bool has_same_contents(const char *path, const YzStoreRequestParams *params)
{
    static char buffer[COPY_BUFFER_BYTES];
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is_same = file >= 0 && lseek(file, 0, SEEK_END) == params->body_size;

    for (int64_t offset = 0; is_same && offset < params->body_size; offset += COPY_BUFFER_BYTES) {
        int64_t remaining_bytes = params->body_size - offset;
        size_t size =
            remaining_bytes < COPY_BUFFER_BYTES ? (size_t)remaining_bytes : sizeof(buffer);

        is_same = yz_file_read(file, buffer, size, offset) &&
                  memcmp(buffer, params->body + offset, size) == 0;
    }
    if (file >= 0)
        close(file);
    return is_same;
}

/* Moves `staging_path` to `path` if the condition of `request` holds. */
static bool publish_file(YzStoreRequest *request, const char *staging_path, const char *path)
{
    const YzStoreRequestParams *params = &request->params;
    YzStoreResult *result = &request->result;

    if (params->condition && params->condition[0] == '\0') {
        if (link(staging_path, path) == 0)
            return true;
        if (errno != EEXIST)
            return yz_posix_set_error(request, "create", path);
        return (params->token && has_same_contents(path, params)) ||
               yz_store_set_error(&result->error, YZ_STORE_CONDITION_FAILED, "\"%s\" exists.",
                                  path);
    }
    if (params->condition) {
        if (!read_file(request, path))
            return false;
        if (strcmp(result->etag, params->condition) != 0)
            return yz_store_set_error(&result->error, YZ_STORE_CONDITION_FAILED,
                                      "\"%s\" has changed.", path);
    }
    return rename(staging_path, path) == 0 || yz_posix_set_error(request, "replace", path);
}

/*
 * Locks the parent directory, so that another server cannot invalidate the condition before the
 * rename. An upload, which has a token, only creates a file atomically and needs no lock.
 */
static bool publish_under_lock(YzStoreRequest *request, const char *staging_path, const char *path)
{
    int parent = open_parent(path);
    bool succeeded;

    if (parent < 0)
        return yz_posix_set_error(request, "open the directory of", path);
    if (!request->params.token && flock(parent, LOCK_EX | LOCK_NB) != 0)
        succeeded = yz_store_set_error(&request->result.error, YZ_STORE_UNAVAILABLE,
                                       "Could not lock the directory of \"%s\": %m.", path);
    else
        succeeded =
            publish_file(request, staging_path, path) &&
            (fsync(parent) == 0 || yz_posix_set_error(request, "flush the directory of", path));
    close(parent);
    return succeeded;
}

static bool put_file(YzStoreRequest *request, const char *path)
{
    char staging_path[PATH_MAX + sizeof(YZ_STAGING_INFIX "XXXXXX")];

    if (!prepare_root(request) || !create_parents(request, path))
        return false;
    (void)snprintf(staging_path, sizeof(staging_path), "%s" YZ_STAGING_INFIX "XXXXXX", path);

    int file = mkostemp(staging_path, O_CLOEXEC);
    if (file < 0)
        return yz_posix_set_error(request, "create", staging_path);

    bool succeeded =
        (yz_file_write(file, request->params.body, (size_t)request->params.body_size, 0) &&
         fsync(file) == 0) ||
        yz_posix_set_error(request, "write", staging_path);
    close(file);
    request->sent_bytes = request->params.body_size;
    succeeded = succeeded && publish_under_lock(request, staging_path, path);
    unlink(staging_path);
    return succeeded;
}

/* Removes `path`, and the directories below the root that this leaves empty. Modifies `path`. */
static bool remove_file(YzStoreRequest *request, char *path)
{
    const char *root_end = path + strlen(request->store->location.prefix);

    if (unlink(path) != 0 && errno != ENOENT)
        return yz_posix_set_error(request, "remove", path);
    for (char *slash; (slash = strrchr(root_end, '/'));) {
        *slash = '\0';
        if (rmdir(path) != 0)
            break;
    }
    return true;
}

static void remove_files(YzStoreRequest *request)
{
    YzBufferReader keys =
        yz_buffer_make_reader(request->params.body, (size_t)request->params.body_size);
    char path[PATH_MAX];

    while (keys.remaining_size > 0) {
        const char *key = yz_buffer_get_string(&keys);

        make_path(path, request, key);
        if (!remove_file(request, path))
            yz_store_entry_put(&request->result.data,
                               &(YzStoreEntry){.key = key, .detail = request->result.error.cause});
    }
    request->result.error = (YzStoreError){};
}

static void execute_request(YzStoreRequest *request)
{
    const YzStoreRequestParams *params = &request->params;
    char path[PATH_MAX];

    make_path(path, request, params->key);
    switch (params->operation) {
    case YZ_OP_GET:
    case YZ_OP_STAT:
    case YZ_OP_READ:
        read_file(request, path);
        break;
    case YZ_OP_PUT:
        /*
         * Another server may have concurrently removed the empty directory, so a retry can succeed.
         */
        if (!put_file(request, path) && request->result.error.status == YZ_STORE_MISSING &&
            !(params->condition && params->condition[0]))
            request->result.error.status = YZ_STORE_UNAVAILABLE;
        break;
    case YZ_OP_LIST:
    case YZ_OP_LIST_UPLOADS:
        if (prepare_root(request))
            yz_posix_list_page(request);
        break;
    case YZ_OP_DELETE:
        remove_file(request, path);
        break;
    case YZ_OP_DELETE_MANY:
        remove_files(request);
        break;
    case YZ_OP_ABORT_UPLOAD:
        if (!strchr(params->handle, '/')) {
            (void)snprintf(path + strlen(path), PATH_MAX - strlen(path), YZ_STAGING_INFIX "%s",
                           params->handle);
            remove_file(request, path);
        }
        break;
    default:
        yz_store_set_error(&request->result.error, YZ_STORE_UNSUPPORTED,
                           "A file:// store does not support multipart uploads.");
    }
}

bool yz_posix_is_busy(void)
{
    return !TAILQ_EMPTY(&pending_requests);
}

void yz_posix_poll(void)
{
    YzStoreRequest *request = TAILQ_FIRST(&pending_requests);

    if (!request)
        return;
    TAILQ_REMOVE(&pending_requests, request, link);
    execute_request(request);
    request->finish(request);

    /* Waiting in the queue must not count as a stall. */
    TAILQ_FOREACH(request, &pending_requests, link)
    {
        request->activity_count++;
    }
}

static void start_request(YzStoreRequest *request)
{
    TAILQ_INSERT_TAIL(&pending_requests, request, link);
}

static void cancel_request(YzStoreRequest *request)
{
    TAILQ_REMOVE(&pending_requests, request, link);
}

const YzStoreDriver yz_posix_driver = {.start = start_request, .cancel = cancel_request};
