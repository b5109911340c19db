/*
 * A write encrypts a chunk into an upload's buffer and returns, so that the caller encodes the next
 * chunk while YProxy uploads this one. A bounded array holds the uploads in flight; when it is
 * full, a write waits for the oldest.
 *
 * A failed upload stays in the array, and raises its error at every later write or sync, until its
 * subtransaction is rolled back. A transaction therefore cannot commit a chunk whose object is
 * missing.
 */
#include "smgr/remote/upload.h"

#include "access/xact.h"
#include "utils/rel.h"

#include "base/attributes.h"
#include "base/fault_injection.h"
#include "keys/chunk_cipher.h"
#include "proxy_client/client.h"

/* Enough to keep several connections busy. Each upload also holds two file descriptors. */
static constexpr int64 MAX_BYTES_IN_FLIGHT = 64 << 20;
static constexpr int MAX_UPLOADS_IN_FLIGHT = 32;

typedef struct PendingUpload {
    YzUpload *proxy_upload;
    int64 size;
    SubTransactionId subtransaction;
    NameData table_name;
} PendingUpload;

/* Oldest first. */
static PendingUpload uploads[MAX_UPLOADS_IN_FLIGHT];
static int upload_count;

static void release_upload(int index)
{
    Assert(index >= 0 && index < upload_count);
    yz_proxy_upload_release(uploads[index].proxy_upload);
    upload_count--;
    memmove(&uploads[index], &uploads[index + 1], (upload_count - index) * sizeof(PendingUpload));
}

/* Releases the upload if it is done, and raises its error if it has failed. */
static void check_upload(int index, bool should_wait)
{
    YzUpload *proxy_upload = uploads[index].proxy_upload;
    YzProxyError error;
    YzUploadState state = should_wait ? yz_proxy_upload_wait(proxy_upload, &error)
                                      : yz_proxy_upload_poll(proxy_upload, &error);

    if (state == YZ_UPLOAD_FAILED)
        yz_proxy_raise_error(&error, NameStr(uploads[index].table_name));
    if (state == YZ_UPLOAD_DONE)
        release_upload(index);
}

static int64 get_bytes_in_flight(void)
{
    int64 bytes = 0;

    for (int i = 0; i < upload_count; i++)
        bytes += uploads[i].size;
    return bytes;
}

/* Waits until an upload of `size` bytes is within the limits, or no other is in flight. */
static void wait_for_capacity(int64 size)
{
    for (;;) {
        for (int i = upload_count - 1; i >= 0; i--)
            check_upload(i, false);
        if (upload_count == 0 || (upload_count < MAX_UPLOADS_IN_FLIGHT &&
                                  get_bytes_in_flight() + size <= MAX_BYTES_IN_FLIGHT))
            return;
        check_upload(0, true);
    }
}

void yz_remote_write(const YzStorageRef *storage, const YzChunk *chunk, const char *data)
{
    wait_for_capacity(chunk->stored_bytes);
    Assert(upload_count < MAX_UPLOADS_IN_FLIGHT);

    YzUpload *proxy_upload =
        yz_proxy_upload_create(chunk->path, chunk->stored_bytes, storage->io.request_class,
                               storage->io.skip_cache ? YZ_UPLOAD_UNCACHED : 0);

    /* After this, if an error is raised, the abort callback releases the upload. */
    uploads[upload_count++] =
        (PendingUpload){proxy_upload, chunk->stored_bytes, GetCurrentSubTransactionId(),
                        storage->relation->rd_rel->relname};
    yz_chunk_encrypt(chunk, data, yz_proxy_upload_get_buffer(proxy_upload));
    yz_proxy_upload_begin(proxy_upload);
    yz_inject_fault("upload-begun");
}

void yz_remote_sync(void)
{
    while (upload_count > 0)
        check_upload(0, true);
}

/* Subtransaction ids increase, so any id above the aborting `first_subtransaction` is a child's. */
static void cancel_uploads(SubTransactionId first_subtransaction)
{
    while (upload_count > 0 && uploads[upload_count - 1].subtransaction >= first_subtransaction)
        release_upload(upload_count - 1);
}

YZ_HOT_PATH void yz_remote_on_xact_event(XactEvent event)
{
    if (event == XACT_EVENT_ABORT || event == XACT_EVENT_PARALLEL_ABORT)
        cancel_uploads(TopSubTransactionId);
}

void yz_remote_on_subxact_event(SubXactEvent event, SubTransactionId subtransaction)
{
    if (event == SUBXACT_EVENT_ABORT_SUB)
        cancel_uploads(subtransaction);
}
