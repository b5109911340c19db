/*
 * An upload passes its data to YProxy in shared memory:
 * 1. The backend creates a sealed memfd, maps it, and fills it.
 * 2. It opens a connection for this upload alone, and sends the descriptor, the key and a random
 *    token.
 * 3. YProxy uploads the data, and sends one reply. Closing the connection earlier cancels the
 *    upload.
 *
 * The backend keeps the memfd until it releases the upload, so it repeats step 2 if YProxy dies. By
 * the token, YProxy distinguishes an object that an earlier attempt completed from one of another
 * writer.
 */
#include "proxy_client/uploads.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "storage/fd.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "proxy_client/connection.h"
#include "proxy_client/request.h"
#include "proxy_client/settings.h"

static constexpr int TOKEN_BYTES = 16;

struct YzUpload {
    YzConnection connection; /* open while YProxy runs the upload */
    int memfd;
    char *buffer;
    int64 size;
    YzRequestClass request_class;
    int flags;
    YzUploadState state;
    YzStoreError error;
    char token[2 * TOKEN_BYTES + 1];
    char key[YZ_KEY_SIZE];
};

/* Returns false with errno set if it fails. */
static bool map_buffer(YzUpload *upload)
{
    ReserveExternalFD();
    upload->memfd = memfd_create("yezzey upload", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    /* Allocating now makes a lack of memory an error, and not a later SIGBUS. */
    int result = upload->memfd;
    while (upload->memfd >= 0 && (result = fallocate(upload->memfd, 0, 0, upload->size)) != 0 &&
           errno == EINTR) {
    }
    if (result != 0 || fcntl(upload->memfd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0)
        return false;
    upload->buffer = mmap(nullptr, upload->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
                          upload->memfd, 0);
    return upload->buffer != MAP_FAILED;
}

YzUpload *yz_proxy_upload_create(const char *key, int64 size, YzRequestClass request_class,
                                 int flags)
{
    char token[TOKEN_BYTES];

    Assert(size > 0);
    yz_proxy_require_settings();
    yz_proxy_check_key(key);
    if (!pg_strong_random(token, sizeof(token)))
        elog(ERROR, "could not generate a random token for the upload of object \"%s\"", key);

    YzUpload *upload = MemoryContextAlloc(TopMemoryContext, sizeof(YzUpload));
    *upload = (YzUpload){.connection.socket = -1,
                         .buffer = MAP_FAILED,
                         .size = size,
                         .request_class = request_class,
                         .flags = flags};
    hex_encode(token, sizeof(token), upload->token);
    strlcpy(upload->key, key, sizeof(upload->key));
    if (!map_buffer(upload)) {
        int saved_errno = errno;

        yz_proxy_upload_release(upload);
        errno = saved_errno;
        ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY),
                errmsg("could not allocate %lld bytes of shared memory for an upload: %m",
                       (long long)size));
    }
    return upload;
}

char *yz_proxy_upload_get_buffer(YzUpload *upload)
{
    return upload->buffer;
}

/* Returns false if YProxy is unreachable. */
static bool send_upload_request(YzUpload *upload)
{
    YzBuffer *request = yz_proxy_request_begin(YZ_MSG_UPLOAD, upload->request_class);

    yz_buffer_put_int(request, upload->flags);
    yz_buffer_put_string(request, upload->key);
    yz_buffer_put_string(request, upload->token);
    yz_buffer_put_int(request, upload->size);
    yz_proxy_request_end(request);
    return yz_connection_open(&upload->connection) &&
           yz_connection_send(&upload->connection, request, upload->memfd, YZ_WAIT_WRITE);
}

void yz_proxy_upload_begin(YzUpload *upload)
{
    Assert(upload->state == YZ_UPLOAD_RUNNING && upload->connection.socket < 0);

    /* If this fails, the next poll or wait sends the request again. */
    send_upload_request(upload);
}

static void record_result(YzUpload *upload, const YzStoreError *error)
{
    Assert(upload->state == YZ_UPLOAD_RUNNING);
    upload->error = *error;
    upload->state = error->status == YZ_STORE_OK ? YZ_UPLOAD_DONE : YZ_UPLOAD_FAILED;
    yz_connection_close(&upload->connection);
}

/*
 * Records the result of `upload` if its reply has arrived or `should_wait` is set. Sends the
 * request first if YProxy does not have it. Returns false if YProxy is unreachable.
 */
static bool try_receive_result(YzUpload *upload, bool should_wait)
{
    YzConnection *connection = &upload->connection;
    YzMessageHeader header;
    YzReply reply;

    if (connection->socket < 0 && !send_upload_request(upload))
        return false;
    if (!should_wait && poll(&(struct pollfd){connection->socket, POLLIN}, 1, 0) <= 0)
        return true;
    if (!yz_connection_receive(connection, &header, sizeof(header), YZ_WAIT_WRITE) ||
        !yz_connection_receive_reply(connection, header, &reply, YZ_WAIT_WRITE))
        return false;
    record_result(upload, &reply.error);
    return true;
}

static YzUploadState get_upload_state(const YzUpload *upload, YzProxyError *error)
{
    if (upload->state == YZ_UPLOAD_FAILED)
        yz_proxy_set_error(error, &upload->error, "write", upload->key);
    return upload->state;
}

YzUploadState yz_proxy_upload_poll(YzUpload *upload, YzProxyError *error)
{
    if (upload->state == YZ_UPLOAD_RUNNING)
        try_receive_result(upload, false);
    return get_upload_state(upload, error);
}

YzUploadState yz_proxy_upload_wait(YzUpload *upload, YzProxyError *error)
{
    TimestampTz retry_start_time = 0;
    YzStoreError restart_error;

    while (upload->state == YZ_UPLOAD_RUNNING && !try_receive_result(upload, true)) {
        if (!yz_proxy_wait_for_restart(&retry_start_time, &restart_error))
            record_result(upload, &restart_error);
    }
    return get_upload_state(upload, error);
}

void yz_proxy_upload_release(YzUpload *upload)
{
    yz_connection_close(&upload->connection);
    if (upload->buffer != MAP_FAILED)
        munmap(upload->buffer, upload->size);
    if (upload->memfd >= 0)
        close(upload->memfd);
    ReleaseExternalFD();
    pfree(upload);
}
