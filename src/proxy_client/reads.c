/*
 * A read takes the cached parts of its ranges from the disk cache, and requests the rest from
 * YProxy. YProxy answers with YZ_MSG_DATA messages, whose bodies are the requested bytes in order,
 * and then one YZ_MSG_REPLY. Objects are immutable, so if YProxy dies the request is sent again
 * from the start.
 */
#include "proxy_client/reads.h"

#include "proxy_client/connection.h"
#include "proxy_client/disk_cache_reader.h"
#include "proxy_client/prefetch.h"
#include "proxy_client/request.h"
#include "proxy_client/settings.h"

/* Sends `request`, and receives its data into `ranges`. Returns false if the connection failed. */
static bool try_read_request(const YzBuffer *request, const YzObjectRange *ranges, int range_count,
                             int flags, YzReply *reply)
{
    YzConnection *connection = &yz_main_connection;
    int range_index = flags & YZ_READ_INTO_CACHE ? range_count : 0;
    int64 filled_bytes = 0;
    YzMessageHeader header;

    if (!yz_prefetch_open_connection() ||
        !yz_connection_send(connection, request, -1, YZ_WAIT_READ))
        return false;
    while (yz_connection_receive(connection, &header, sizeof(header), YZ_WAIT_READ)) {
        while (header.type == YZ_MSG_DATA && header.size > 0 && range_index < range_count) {
            int64 size = Min(header.size, ranges[range_index].length - filled_bytes);

            if (!yz_connection_receive(connection, ranges[range_index].buffer + filled_bytes, size,
                                       YZ_WAIT_READ))
                return false;
            header.size -= size;
            filled_bytes += size;
            if (filled_bytes == ranges[range_index].length) {
                range_index++;
                filled_bytes = 0;
            }
        }
        if (header.type != YZ_MSG_DATA || header.size > 0)
            return yz_connection_receive_reply(connection, header, reply, YZ_WAIT_READ) &&
                   (reply->error.status != YZ_STORE_OK || range_index == range_count);
    }
    return false;
}

static bool read_batch(const YzObjectRange *ranges, int range_count, YzRequestClass request_class,
                       int flags, YzProxyError *error)
{
    TimestampTz retry_start_time = 0;
    YzReply reply = {};

    Assert(range_count > 0 && range_count <= YZ_MAX_MESSAGE_RANGES);
    if (!yz_proxy_get_location(&reply.error))
        return yz_proxy_set_error(error, &reply.error, "read", ranges[0].key);

    YzBuffer *request = yz_proxy_request_begin(YZ_MSG_READ, request_class);
    yz_buffer_put_int(request, flags);
    for (int i = 0; i < range_count; i++)
        yz_proxy_request_add_range(request, &ranges[i]);
    yz_proxy_request_end(request);

    while (!try_read_request(request, ranges, range_count, flags, &reply)) {
        if (!yz_proxy_wait_for_restart(&retry_start_time, &reply.error))
            break;
    }
    return reply.error.status == YZ_STORE_OK ||
           yz_proxy_set_error(error, &reply.error, "read",
                              ranges[Min(reply.failed_range_index, range_count - 1)].key);
}

static bool read_batches(const YzObjectRange *ranges, int range_count, YzRequestClass request_class,
                         int flags, YzProxyError *error)
{
    for (int done_count = 0; done_count < range_count; done_count += YZ_MAX_MESSAGE_RANGES) {
        if (!read_batch(ranges + done_count, Min(range_count - done_count, YZ_MAX_MESSAGE_RANGES),
                        request_class, flags, error))
            return false;
    }
    return true;
}

static bool read_through_cache(const YzObjectRange *ranges, int range_count,
                               YzRequestClass request_class, int flags, YzProxyError *error)
{
    YzCachePurpose purpose = flags & YZ_READ_INTO_CACHE ? YZ_CACHE_TO_PREWARM : YZ_CACHE_TO_READ;
    int missing_count;
    YzObjectRange *missing =
        yz_cache_reader_find_missing(ranges, range_count, purpose, request_class, &missing_count);
    bool is_successful = read_batches(missing, missing_count, request_class, flags, error);

    if (missing)
        pfree(missing);
    return is_successful;
}

bool yz_proxy_read(const YzObjectRange *ranges, int range_count, YzRequestClass request_class,
                   int flags, YzProxyError *error)
{
    Assert(!(flags & YZ_READ_INTO_CACHE));
    return flags == 0 ? read_through_cache(ranges, range_count, request_class, flags, error)
                      : read_batches(ranges, range_count, request_class, flags, error);
}

bool yz_proxy_prewarm(const YzObjectRange *ranges, int range_count, YzProxyError *error)
{
    return read_through_cache(ranges, range_count, YZ_CLASS_MAINTENANCE, YZ_READ_INTO_CACHE, error);
}
