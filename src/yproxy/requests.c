#include "yproxy/requests.h"

#include <assert.h>

#include "yproxy/disk_cache.h"
#include "yproxy/passthrough.h"
#include "yproxy/read.h"
#include "yproxy/server.h"
#include "yproxy/upload.h"

static void leave_session(YzClient *client)
{
    if (client->reader)
        yz_read_ahead_remove_reader(client->reader);
    client->reader = nullptr;
}

static void join_session(YzClient *client)
{
    if (!client->reader)
        client->reader = yz_read_ahead_add_reader(client->session);
}

static bool handle_settings(YzClient *client, YzBufferReader *message)
{
    static int64_t latest_loaded_at = INT64_MIN;
    int64_t session_id = yz_buffer_get_int(message);
    YzProxySettings settings;
    YzLocation location;
    YzStoreError ignored_error; /* the backend validates the location and reports this */

    yz_message_get_settings(message, &settings);
    if (message->is_malformed)
        return false;
    if (!client->session)
        client->session = yz_session_open(session_id);

    YzStore *previous_store = client->store;
    client->store = yz_location_parse(&settings.store, &location, &ignored_error)
                        ? yz_store_open(&location)
                        : nullptr;
    if (previous_store)
        yz_store_release(previous_store);
    client->part_size = settings.part_size;
    client->multipart_threshold = settings.multipart_threshold;

    /* The supervisor's settings are always current, even if the clock has been set back. */
    if (settings.loaded_at > latest_loaded_at || client->is_supervisor) {
        latest_loaded_at = settings.loaded_at;
        yz_task_configure(&settings);
        yz_disk_cache_set_limit(settings.cache_size);
    }
    return true;
}

static bool handle_prefetch(YzClient *client, YzRequestClass class, YzBufferReader *message)
{
    assert(client->reader != nullptr);

    int64_t scope = yz_buffer_get_int(message);

    while (message->remaining_size > 0) {
        YzObjectRange range;

        yz_message_get_range(message, &range);
        if (message->is_malformed)
            break;

        YzObject *object = yz_object_table_acquire(client->store, range.key, range.object_size);
        yz_read_ahead_add_range(client->reader, object, range.offset, range.length, scope, class);
        yz_object_table_release(object);
    }
    return !message->is_malformed;
}

static bool handle_cancel_prefetch(YzClient *client, YzBufferReader *message)
{
    int64_t scope = yz_buffer_get_int(message);

    if (scope == YZ_SCOPE_TRANSACTION)
        leave_session(client);
    else if (client->reader)
        yz_read_ahead_cancel_scope(client->reader, scope);
    return !message->is_malformed;
}

static bool handle_store_request(YzClient *client, YzMessageType type, YzBufferReader *message)
{
    YzRequestClass class = yz_buffer_get_bounded_int(message, 0, YZ_CLASS_COUNT - 1);

    if (!client->store || message->is_malformed)
        return false;
    if (type == YZ_MSG_PASSTHROUGH)
        return yz_passthrough_start(client, class, message);
    if (type == YZ_MSG_UPLOAD)
        return yz_upload_start(client, class, message);
    join_session(client);
    return type == YZ_MSG_READ ? yz_read_start(client, class, message)
                               : handle_prefetch(client, class, message);
}

bool yz_requests_handle_message(YzClient *client, YzMessageType type, YzBufferReader *message)
{
    /*
     * A backend that is terminated during a request cancels its prefetches before it disconnects.
     * That is not a protocol violation.
     */
    if (client->request) {
        client->is_broken = true;
        return type == YZ_MSG_CANCEL_PREFETCH;
    }
    switch (type) {
    case YZ_MSG_SETTINGS:
        return handle_settings(client, message);
    case YZ_MSG_CANCEL_PREFETCH:
        return handle_cancel_prefetch(client, message);
    case YZ_MSG_PREFETCH:
    case YZ_MSG_READ:
    case YZ_MSG_PASSTHROUGH:
    case YZ_MSG_UPLOAD:
        return handle_store_request(client, type, message);
    case YZ_MSG_DROP_CACHE:
        yz_disk_cache_clear();
        yz_server_queue_reply(client, &(YzReply){});
        return true;
    case YZ_MSG_STATISTICS:
        yz_server_queue_reply(
            client, &(YzReply){.data = (char *)yz_counters, .data_size = sizeof(yz_counters)});
        return true;
    default:
        return false;
    }
}

void yz_requests_release_client(YzClient *client)
{
    if (client->request)
        client->request->cancel(client->request);
    leave_session(client);
    if (client->session)
        yz_session_release(client->session);
    if (client->store)
        yz_store_release(client->store);
}
