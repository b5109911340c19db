/*
 * Uploads an object from a memfd that the backend passed:
 *
 * 1. A small object takes one PUT. A large one begins a multipart upload, sends the parts in
 *    parallel, and completes it. The object is created only if it does not exist.
 * 2. If that condition fails or the upload id is unknown, an earlier attempt may have succeeded
 *    although its response was lost or YProxy restarted. A STAT compares the object's token with
 *    that of this upload.
 * 3. If the store has lost the multipart upload, it is restarted, up to MAX_START_COUNT times in
 *    all.
 * 4. After the reply or a disconnect, any unfinished multipart upload is aborted in the background.
 */
#include "yproxy/upload.h"

#include <assert.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "yproxy/disk_cache.h"
#include "yproxy/scheduler/queue.h"
#include "yproxy/server.h"

constexpr int MAX_START_COUNT = 3;
constexpr int64_t INITIAL_RESTART_DELAY_US = 100 * YZ_MILLISECOND;

typedef struct Upload Upload;

typedef struct Part {
    YzTask task;
    Upload *upload;
} Part;

struct Upload {
    YzClientRequest request;
    YzClient *client; /* nullptr after the reply or a disconnect, during cleanup */
    YzFlow *flow;
    YzRequestClass class;
    bool should_cache;
    char key[YZ_KEY_SIZE];
    char token[YZ_TOKEN_SIZE];
    char *data;
    int64_t size;
    YzReply reply;

    YzTask task; /* every step but the parts */
    int start_count;
    bool is_condition_rejected;
    YzBuffer upload_id;
    YzBuffer etags;
    Part *parts;
    int64_t part_size;
    int part_count; /* 0 for a single request */
    int finished_part_count;
};

static void begin_upload(Upload *upload);

static void submit_step(Upload *upload, YzTask *task, YzStoreRequestParams params,
                        void (*finish)(YzTask *))
{
    params.key = upload->key;
    task->store = upload->task.store;
    task->params = params;
    task->finish = finish;
    upload->reply.request_count++;
    yz_task_submit(task, upload->flow, upload->class);
}

/* Object names are unique, so the condition is only a safeguard and may be omitted. */
static const char *get_condition(const Upload *upload)
{
    return upload->task.store->lacks_conditional_writes ? nullptr : "";
}

static void cancel_parts(Upload *upload)
{
    for (int i = 0; i < upload->part_count; i++)
        yz_task_cancel(&upload->parts[i].task);
}

static void free_upload(YzTask *task)
{
    Upload *upload = YZ_CONTAINER_OF(Upload, task, task);

    yz_task_cancel(task);
    yz_store_release(task->store);
    yz_flow_release(upload->flow);
    yz_buffer_free(&upload->upload_id);
    yz_buffer_free(&upload->etags);
    free(upload->parts);
    free(upload);
}

/*
 * Aborts any unfinished multipart upload, whose parts are billed but not listed, and frees
 * `upload`.
 */
static void clean_up_upload(Upload *upload)
{
    upload->class = YZ_CLASS_MAINTENANCE;
    if (upload->upload_id.size > 0)
        submit_step(upload, &upload->task,
                    (YzStoreRequestParams){YZ_OP_ABORT_UPLOAD, .handle = upload->upload_id.data},
                    free_upload);
    else
        free_upload(&upload->task);
}

static void cancel_upload(YzClientRequest *request)
{
    Upload *upload = YZ_CONTAINER_OF(Upload, request, request);

    /* Cleanup needs the upload id, so a request that returns one must finish. */
    bool is_beginning = upload->task.state == YZ_TASK_RUNNING &&
                        upload->task.params.operation == YZ_OP_BEGIN_UPLOAD;

    upload->client = nullptr;
    cancel_parts(upload);
    if (!is_beginning)
        yz_task_cancel(&upload->task);
    munmap(upload->data, (size_t)upload->size);
    if (!is_beginning)
        clean_up_upload(upload);
}

static void finish_upload(Upload *upload, const YzStoreError *error)
{
    assert(upload->client != nullptr);

    YzObjectRange whole_object = {upload->key, upload->size, 0, upload->size};

    upload->reply.error = *error;
    if (error->status == YZ_STORE_OK) {
        upload->reply.byte_count = upload->size;
        if (upload->should_cache)
            yz_disk_cache_write(upload->task.store, &whole_object, upload->data, false);
    }
    yz_server_queue_reply(upload->client, &upload->reply);
    cancel_upload(&upload->request);
}

/* Restarts `upload`, which the store has lost, or fails it with `error` after too many attempts. */
static void restart_upload(Upload *upload, const YzStoreError *error)
{
    YzStoreError failure = *error;

    cancel_parts(upload);
    failure.status = YZ_STORE_REJECTED;
    if (upload->start_count >= MAX_START_COUNT) {
        finish_upload(upload, &failure);
        return;
    }

    int64_t delay_us = INITIAL_RESTART_DELAY_US << (upload->start_count - 1);
    begin_upload(upload);
    yz_task_delay(&upload->task, delay_us);
}

static void on_stat_finished(YzTask *task)
{
    Upload *upload = YZ_CONTAINER_OF(Upload, task, task);
    YzStoreResult *result = &task->result;

    if (result->error.status == YZ_STORE_MISSING) {
        restart_upload(upload, &upload->reply.error);
        return;
    }
    if (result->error.status == YZ_STORE_OK &&
        (result->size != upload->size || strcmp(result->token, upload->token) != 0))
        yz_store_set_error(&result->error, YZ_STORE_CONDITION_FAILED,
                           "A different object with the same key already exists.");
    finish_upload(upload, &result->error);
}

/* Handles the result of the request that creates the object. */
static void on_published(YzTask *task)
{
    Upload *upload = YZ_CONTAINER_OF(Upload, task, task);
    YzStoreStatus status = task->result.error.status;

    if (status == YZ_STORE_UNSUPPORTED && task->params.condition) {
        task->params.condition = nullptr;
        upload->is_condition_rejected = true;
        submit_step(upload, task, task->params, on_published);
    } else if (status == YZ_STORE_CONDITION_FAILED || status == YZ_STORE_MISSING) {
        upload->reply.error = task->result.error;
        submit_step(upload, task, (YzStoreRequestParams){YZ_OP_STAT}, on_stat_finished);
    } else {
        if (status == YZ_STORE_OK) {
            upload->upload_id.size = 0;
            task->store->lacks_conditional_writes |= upload->is_condition_rejected;
        }
        finish_upload(upload, &task->result.error);
    }
}

static void on_part_stored(YzTask *task)
{
    Upload *upload = YZ_CONTAINER_OF(Part, task, task)->upload;

    if (task->result.error.status == YZ_STORE_MISSING) {
        restart_upload(upload, &task->result.error);
    } else if (task->result.error.status != YZ_STORE_OK) {
        finish_upload(upload, &task->result.error);
    } else if (++upload->finished_part_count == upload->part_count) {
        upload->etags.size = 0;
        for (int i = 0; i < upload->part_count; i++) {
            yz_buffer_put_string(&upload->etags, upload->parts[i].task.result.etag);
            yz_buffer_put_string(&upload->etags, upload->parts[i].task.result.checksum);
        }
        submit_step(upload, &upload->task,
                    (YzStoreRequestParams){YZ_OP_FINISH_UPLOAD, .handle = upload->upload_id.data,
                                           .condition = get_condition(upload),
                                           .body = upload->etags.data,
                                           .body_size = (int64_t)upload->etags.size},
                    on_published);
    }
}

static void on_begun(YzTask *task)
{
    Upload *upload = YZ_CONTAINER_OF(Upload, task, task);

    if (task->result.error.status == YZ_STORE_OK)
        yz_buffer_append(&upload->upload_id, task->result.handle.data, task->result.handle.size);
    if (!upload->client) {
        clean_up_upload(upload);
        return;
    }
    if (task->result.error.status != YZ_STORE_OK) {
        finish_upload(upload, &task->result.error);
        return;
    }
    upload->finished_part_count = 0;
    for (int i = 0; i < upload->part_count; i++) {
        int64_t offset = i * upload->part_size;

        upload->parts[i].upload = upload;
        submit_step(
            upload, &upload->parts[i].task,
            (YzStoreRequestParams){YZ_OP_PUT_PART, .handle = upload->upload_id.data,
                                   .part_number = i + 1, .body = upload->data + offset,
                                   .body_size = MIN(upload->part_size, upload->size - offset)},
            on_part_stored);
    }
}

static void begin_upload(Upload *upload)
{
    assert(upload->start_count < MAX_START_COUNT);

    upload->start_count++;
    upload->upload_id.size = 0;
    if (upload->part_count > 0)
        submit_step(upload, &upload->task,
                    (YzStoreRequestParams){YZ_OP_BEGIN_UPLOAD, .token = upload->token}, on_begun);
    else
        submit_step(upload, &upload->task,
                    (YzStoreRequestParams){YZ_OP_PUT, .condition = get_condition(upload),
                                           .token = upload->token, .body = upload->data,
                                           .body_size = upload->size},
                    on_published);
}

/* If the file shrank, an access to its mapping would raise SIGBUS. */
static bool is_sealed_with_size(int descriptor, int64_t size)
{
    int seals = fcntl(descriptor, F_GET_SEALS);
    struct stat status;

    return seals >= 0 && (seals & F_SEAL_SHRINK) && fstat(descriptor, &status) == 0 &&
           status.st_size == size;
}

bool yz_upload_start(YzClient *client, YzRequestClass class, YzBufferReader *message)
{
    assert(client->request == nullptr && client->store != nullptr);

    int64_t flags = yz_buffer_get_bounded_int(message, 0, YZ_UPLOAD_UNCACHED);
    const char *key = yz_buffer_get_string(message);
    const char *token = yz_buffer_get_string(message);
    int64_t size = yz_buffer_get_bounded_int(message, 1, YZ_MAX_OBJECT_BYTES);
    size_t token_length = strspn(token, "0123456789abcdef");

    if (message->is_malformed || !yz_key_is_valid(key) || token[token_length] != '\0' ||
        token_length == 0 || token_length >= YZ_TOKEN_SIZE ||
        !is_sealed_with_size(client->received_descriptor, size))
        return false;

    char *data = mmap(nullptr, (size_t)size, PROT_READ, MAP_SHARED, client->received_descriptor, 0);
    if (data == MAP_FAILED) {
        YzReply reply = {};

        yz_store_set_error(&reply.error, YZ_STORE_REJECTED, "YProxy could not map the object: %m.");
        yz_server_queue_reply(client, &reply);
        return true;
    }

    Upload *upload = yz_check_allocation(malloc(sizeof(*upload)));
    *upload = (Upload){.request.cancel = cancel_upload,
                       .client = client,
                       .flow = yz_flow_retain(yz_session_get_flow(client->session)),
                       .class = class,
                       .should_cache = !(flags & YZ_UPLOAD_UNCACHED),
                       .data = data,
                       .size = size,
                       .task.store = yz_store_retain(client->store),
                       .part_size = client->part_size};
    memcpy(upload->key, key, strlen(key) + 1);
    memcpy(upload->token, token, token_length + 1);
    if (client->store->driver->is_networked && size > client->multipart_threshold) {
        upload->part_count = (int)howmany(size, upload->part_size);
        upload->parts = yz_check_allocation(calloc((size_t)upload->part_count, sizeof(Part)));
    }
    client->request = &upload->request;
    begin_upload(upload);
    return true;
}
