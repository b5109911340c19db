#include "common/protocol.h"

#include <assert.h>
#include <string.h>

size_t yz_message_begin(YzBuffer *buffer, YzMessageType type)
{
    yz_buffer_append(buffer, &(YzMessageHeader){.type = type}, sizeof(YzMessageHeader));
    return buffer->size;
}

void yz_message_end(YzBuffer *buffer, size_t start)
{
    assert(start >= sizeof(YzMessageHeader) && start <= buffer->size);

    uint32_t size = (uint32_t)(buffer->size - start);

    memcpy(buffer->data + start - sizeof(YzMessageHeader) + offsetof(YzMessageHeader, size), &size,
           sizeof(size));
}

void yz_message_put_settings(YzBuffer *buffer, const YzProxySettings *settings)
{
    yz_buffer_put_int(buffer, YZ_PROTOCOL_VERSION);
    yz_buffer_put_int(buffer, settings->loaded_at);
    yz_buffer_put_string(buffer, settings->store.url);
    yz_buffer_put_string(buffer, settings->store.endpoint);
    yz_buffer_put_string(buffer, settings->store.region);
    yz_buffer_put_string(buffer, settings->store.ca_file);
    yz_buffer_put_string(buffer, settings->store.storage_class);
    yz_buffer_put_string(buffer, settings->store.encryption);
    yz_buffer_put_string(buffer, settings->store.kms_key_id);
    yz_buffer_put_int(buffer, settings->store.addressing_style);
    yz_buffer_put_int(buffer, settings->part_size);
    yz_buffer_put_int(buffer, settings->multipart_threshold);
    yz_buffer_put_int(buffer, settings->cache_size);
    yz_buffer_put_int(buffer, settings->max_requests);
    yz_buffer_put_int(buffer, settings->max_bandwidth);
    yz_buffer_put_int(buffer, settings->retry_timeout_ms);
}

void yz_message_get_settings(YzBufferReader *reader, YzProxySettings *settings)
{
    constexpr int64_t max_size_bytes = (int64_t)INT32_MAX * 1024;

    *settings = (YzProxySettings){};
    yz_buffer_get_bounded_int(reader, YZ_PROTOCOL_VERSION, YZ_PROTOCOL_VERSION);
    settings->loaded_at = yz_buffer_get_int(reader);
    settings->store.url = yz_buffer_get_string(reader);
    settings->store.endpoint = yz_buffer_get_string(reader);
    settings->store.region = yz_buffer_get_string(reader);
    settings->store.ca_file = yz_buffer_get_string(reader);
    settings->store.storage_class = yz_buffer_get_string(reader);
    settings->store.encryption = yz_buffer_get_string(reader);
    settings->store.kms_key_id = yz_buffer_get_string(reader);
    settings->store.addressing_style =
        yz_buffer_get_bounded_int(reader, YZ_ADDRESSING_AUTO, YZ_ADDRESSING_VIRTUAL);
    settings->part_size = yz_buffer_get_bounded_int(reader, YZ_MIN_PART_BYTES, INT32_MAX);
    settings->multipart_threshold = yz_buffer_get_bounded_int(reader, 0, INT32_MAX);
    settings->cache_size = yz_buffer_get_bounded_int(reader, 0, max_size_bytes * 1024);
    settings->max_requests = yz_buffer_get_bounded_int(reader, 1, YZ_MAX_REQUEST_COUNT);
    settings->max_bandwidth = yz_buffer_get_bounded_int(reader, 0, max_size_bytes);
    settings->retry_timeout_ms = yz_buffer_get_bounded_int(reader, 0, INT32_MAX);
}

void yz_message_put_range(YzBuffer *buffer, const YzObjectRange *range)
{
    yz_buffer_put_string(buffer, range->key);
    yz_buffer_put_int(buffer, range->object_size);
    yz_buffer_put_int(buffer, range->offset);
    yz_buffer_put_int(buffer, range->length);
}

void yz_message_get_range(YzBufferReader *reader, YzObjectRange *range)
{
    *range = (YzObjectRange){};
    range->key = yz_buffer_get_string(reader);
    range->object_size = yz_buffer_get_bounded_int(reader, 1, YZ_MAX_OBJECT_BYTES);
    range->offset = yz_buffer_get_bounded_int(reader, 0, range->object_size - 1);
    range->length = yz_buffer_get_bounded_int(reader, 1, range->object_size - range->offset);
    reader->is_malformed |= !yz_key_is_valid(range->key);
}

void yz_message_put_params(YzBuffer *buffer, const YzStoreRequestParams *params)
{
    yz_buffer_put_int(buffer, params->operation);
    yz_buffer_put_string(buffer, params->key);
    yz_buffer_put_string(buffer, params->handle);
    yz_buffer_put_int(buffer, params->condition != nullptr);
    yz_buffer_put_string(buffer, params->condition);
    yz_buffer_put_bytes(buffer, params->body, (size_t)params->body_size);
    yz_buffer_put_int(buffer, params->length);
    yz_buffer_put_int(buffer, params->lists_whole_bucket);
}

static bool are_valid_keys(const char *packed, size_t size)
{
    YzBufferReader keys = yz_buffer_make_reader(packed, size);

    for (int key_count = 0; keys.remaining_size > 0; key_count++) {
        if (key_count == YZ_MAX_PAGE_ENTRIES || !yz_key_is_valid(yz_buffer_get_string(&keys)))
            return false;
    }
    return true;
}

void yz_message_get_params(YzBufferReader *reader, YzStoreRequestParams *params)
{
    size_t body_size;

    *params = (YzStoreRequestParams){};
    params->operation = yz_buffer_get_bounded_int(reader, YZ_OP_GET, YZ_OP_ABORT_UPLOAD);
    params->key = yz_buffer_get_string(reader);
    params->handle = yz_buffer_get_string(reader);

    bool has_condition = yz_buffer_get_bounded_int(reader, 0, 1);
    const char *condition = yz_buffer_get_string(reader);
    params->condition = has_condition ? condition : nullptr;
    params->body = yz_buffer_get_bytes(reader, &body_size);
    params->body_size = (int64_t)body_size;
    params->length = yz_buffer_get_bounded_int(reader, 0, YZ_MAX_PAGE_ENTRIES);
    params->lists_whole_bucket = yz_buffer_get_bounded_int(reader, 0, 1);

    bool is_valid = !strpbrk(condition, "\r\n");
    if (params->operation == YZ_OP_DELETE_MANY)
        is_valid &= params->key[0] == '\0' && are_valid_keys(params->body, body_size);
    else if (params->operation == YZ_OP_LIST || params->operation == YZ_OP_LIST_UPLOADS)
        is_valid &= yz_key_prefix_is_valid(params->key);
    else
        is_valid &= yz_key_is_valid(params->key);

    /* Without an upload id, S3 may interpret the abort as a DELETE of the object. */
    if (params->operation == YZ_OP_ABORT_UPLOAD)
        is_valid &= params->handle[0] != '\0';
    reader->is_malformed |= !is_valid;
}

void yz_message_put_reply(YzBuffer *buffer, const YzReply *reply)
{
    yz_buffer_put_int(buffer, reply->error.status);
    yz_buffer_put_string(buffer, reply->error.cause);
    yz_buffer_put_int(buffer, reply->failed_range_index);
    yz_buffer_put_int(buffer, reply->request_count);
    yz_buffer_put_int(buffer, reply->byte_count);
    yz_buffer_put_int(buffer, reply->size);
    yz_buffer_put_string(buffer, reply->etag);
    yz_buffer_put_string(buffer, reply->handle);
    yz_buffer_put_bytes(buffer, reply->data, reply->data_size);
}

void yz_message_get_reply(YzBufferReader *reader, YzReply *reply)
{
    YzStoreStatus status = yz_buffer_get_bounded_int(reader, YZ_STORE_OK, YZ_STORE_NO_PROXY);

    yz_store_set_error(&reply->error, status, "%s", yz_buffer_get_string(reader));
    reply->failed_range_index = yz_buffer_get_bounded_int(reader, 0, YZ_MAX_MESSAGE_RANGES - 1);
    reply->request_count = yz_buffer_get_int(reader);
    reply->byte_count = yz_buffer_get_int(reader);
    reply->size = yz_buffer_get_int(reader);
    reply->etag = yz_buffer_get_string(reader);
    reply->handle = yz_buffer_get_string(reader);
    reply->data = yz_buffer_get_bytes(reader, &reply->data_size);
}
