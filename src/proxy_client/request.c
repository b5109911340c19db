#include "proxy_client/request.h"

#include "proxy_client/connection.h"
#include "proxy_client/errors.h"

YzBuffer *yz_proxy_request_begin(YzMessageType type, YzRequestClass request_class)
{
    static YzBuffer request;

    request.size = 0;
    yz_message_begin(&request, type);
    if (type != YZ_MSG_DROP_CACHE && type != YZ_MSG_STATISTICS)
        yz_buffer_put_int(&request, request_class);
    return &request;
}

void yz_proxy_request_add_range(YzBuffer *request, const YzObjectRange *range)
{
    yz_proxy_check_key(range->key);
    if (range->offset < 0 || range->object_size > YZ_MAX_OBJECT_BYTES ||
        range->length > range->object_size - range->offset)
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("read of %lld bytes at offset %lld exceeds the size %lld of object \"%s\"",
                       (long long)range->length, (long long)range->offset,
                       (long long)range->object_size, range->key));
    yz_message_put_range(request, range);
}

void yz_proxy_request_end(YzBuffer *request)
{
    Assert(request->size >= sizeof(YzMessageHeader));
    yz_message_end(request, sizeof(YzMessageHeader));
}

void yz_proxy_request_exchange(const YzBuffer *request, YzReply *reply)
{
    YzConnection *connection = &yz_main_connection;
    TimestampTz retry_start_time = 0;
    YzMessageHeader header;

    while (!yz_connection_open(connection) ||
           !yz_connection_send(connection, request, -1, YZ_WAIT_CONTROL) ||
           !yz_connection_receive(connection, &header, sizeof(header), YZ_WAIT_CONTROL) ||
           !yz_connection_receive_reply(connection, header, reply, YZ_WAIT_CONTROL)) {
        *reply = (YzReply){};
        if (!yz_proxy_wait_for_restart(&retry_start_time, &reply->error))
            return;
    }
}
