#include "yproxy/passthrough.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "yproxy/disk_cache.h"
#include "yproxy/server.h"

typedef struct Passthrough {
    YzClientRequest request;
    YzClient *client;
    YzTask task;
    char message[]; /* a copy, which `task.params` points into */
} Passthrough;

static void free_passthrough(YzClientRequest *request)
{
    Passthrough *passthrough = YZ_CONTAINER_OF(Passthrough, request, request);

    yz_task_cancel(&passthrough->task);
    free(passthrough);
}

static void on_finish(YzTask *task)
{
    Passthrough *passthrough = YZ_CONTAINER_OF(Passthrough, task, task);
    const YzStoreResult *result = &task->result;

    yz_server_queue_reply(passthrough->client,
                          &(YzReply){.error = result->error,
                                     .request_count = task->try_count,
                                     .size = result->size,
                                     .etag = result->etag,
                                     .handle = yz_buffer_get_text(&result->handle),
                                     .data = result->data.data,
                                     .data_size = result->data.size});
    free_passthrough(&passthrough->request);
}

bool yz_passthrough_start(YzClient *client, YzRequestClass class, YzBufferReader *message)
{
    assert(client->request == nullptr && client->store != nullptr);

    Passthrough *passthrough =
        yz_check_allocation(calloc(1, sizeof(*passthrough) + message->remaining_size));
    YzBufferReader copy =
        yz_buffer_make_reader(memcpy(passthrough->message, message->next, message->remaining_size),
                              message->remaining_size);
    YzStoreRequestParams *params = &passthrough->task.params;

    yz_message_get_params(&copy, params);
    if (copy.is_malformed) {
        free(passthrough);
        return false;
    }
    if (params->operation == YZ_OP_DELETE_MANY) {
        YzBufferReader keys = yz_buffer_make_reader(params->body, (size_t)params->body_size);

        while (keys.remaining_size > 0)
            yz_disk_cache_remove(client->store, yz_buffer_get_string(&keys));
    }
    passthrough->request.cancel = free_passthrough;
    passthrough->client = client;
    passthrough->task.store = client->store;
    passthrough->task.finish = on_finish;
    yz_task_submit(&passthrough->task, yz_session_get_flow(client->session), class);
    client->request = &passthrough->request;
    return true;
}
