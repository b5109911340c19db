/*
 * A read divides its ranges, in order, into slices. Each slice is served by one fetch, which is
 * either shared or started for it. Slices are created up to MAX_PENDING_BYTES ahead of the client,
 * and sent directly from the fetch buffers, in order, as YZ_MSG_DATA messages. The reply follows
 * the last slice, or the first that fails. With YZ_READ_INTO_CACHE the slices are written to the
 * cache instead.
 */
#include "yproxy/read.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "yproxy/scheduler/limits.h"
#include "yproxy/server.h"

constexpr int64_t DEMAND_FETCH_BYTES = YZ_MIB;
constexpr int64_t PREWARM_FETCH_BYTES = 4 * YZ_MIB;
constexpr int64_t MAX_PENDING_BYTES = 32 * YZ_MIB;
constexpr int64_t DATA_MESSAGE_BYTES = YZ_MIB;
constexpr int64_t BLOCKED_CLIENT_TIMEOUT_US = YZ_SECOND;

typedef struct RequestedRange {
    YzObject *object;
    int64_t offset;
    int64_t end;
} RequestedRange;

/* The part of a range that one fetch supplies. */
typedef struct RangeSlice {
    YzFetch *fetch;
    int range_index;
    int64_t offset;
    int64_t end;
    TAILQ_ENTRY(RangeSlice) link;
} RangeSlice;

typedef struct Read {
    YzClientRequest request;
    YzClient *client;
    YzRequestClass class;
    int flags;
    YzReply reply;

    TAILQ_HEAD(SliceList, RangeSlice) slices;
    int64_t pending_bytes;   /* the total of `slices` */
    int64_t announced_bytes; /* the part of that in the current YZ_MSG_DATA */
    int64_t last_send_us;

    int next_range_index; /* with `next_offset`, the start of the next slice */
    int64_t next_offset;
    int range_count;
    RequestedRange ranges[];
} Read;

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): it does not see TAILQ_REMOVE change a list's head */

static void free_slice(Read *read, RangeSlice *slice)
{
    TAILQ_REMOVE(&read->slices, slice, link);
    read->pending_bytes -= slice->end - slice->offset;
    yz_fetch_release(slice->fetch);
    free(slice);
}

static void free_read(YzClientRequest *request)
{
    Read *read = YZ_CONTAINER_OF(Read, request, request);

    while (!TAILQ_EMPTY(&read->slices))
        free_slice(read, TAILQ_FIRST(&read->slices));
    for (int i = 0; i < read->range_count; i++)
        yz_object_table_release(read->ranges[i].object);
    free(read);
}

/*
 * Returns the end of a new fetch. A long range is split evenly; if `should_coalesce` is set, a
 * short one is extended over nearby ranges.
 */
static int64_t choose_fetch_end(const Read *read, bool should_coalesce)
{
    const RequestedRange *range = &read->ranges[read->next_range_index];
    int64_t size = MIN(read->flags & YZ_READ_INTO_CACHE ? PREWARM_FETCH_BYTES : DEMAND_FETCH_BYTES,
                       yz_limits_get_quantum_bytes());
    int64_t remaining_bytes = range->end - read->next_offset;
    int64_t end = range->end;

    if (remaining_bytes > size)
        return read->next_offset + howmany(remaining_bytes, howmany(remaining_bytes, size));
    for (const RequestedRange *next = range + 1;
         should_coalesce && next < read->ranges + read->range_count; next++) {
        if (next->object != range->object || next->offset < read->next_offset ||
            next->offset > end + YZ_MAX_COALESCE_GAP || next->end - read->next_offset > size)
            break;
        end = MAX(end, next->end);
    }
    return end;
}

static YzFetch *acquire_fetch(Read *read)
{
    YzObject *object = read->ranges[read->next_range_index].object;
    YzFlow *flow = yz_session_get_flow(read->client->session);
    bool is_shareable = !(read->flags & (YZ_READ_REFETCH | YZ_READ_UNCACHED));
    int64_t offset = read->next_offset;
    int64_t end = choose_fetch_end(read, is_shareable);

    if (is_shareable) {
        yz_read_ahead_demand_offset(read->client->reader, object, offset, &end);

        YzFetch *fetch = yz_fetch_find_shared(object, offset, &end);
        if (fetch) {
            if (fetch->task.state != YZ_TASK_IDLE && fetch->task.flow != flow)
                yz_counters[YZ_STAT_SHARED_READS]++;
            yz_task_promote(&fetch->task, flow, read->class);
            return fetch;
        }
    }
    return yz_fetch_start(object, offset, end - offset, read->flags, flow, read->class);
}

static void add_slice(Read *read)
{
    assert(read->next_range_index < read->range_count);

    const RequestedRange *range = &read->ranges[read->next_range_index];
    RangeSlice *slice = yz_check_allocation(malloc(sizeof(*slice)));
    YzFetch *fetch = acquire_fetch(read);

    *slice = (RangeSlice){fetch, read->next_range_index, read->next_offset,
                          MIN(range->end, yz_fetch_get_end(fetch))};
    TAILQ_INSERT_TAIL(&read->slices, slice, link);
    read->pending_bytes += slice->end - slice->offset;
    yz_read_ahead_consume_range(read->client->reader, range->object, slice->offset,
                                slice->end - slice->offset);
    if (!fetch->is_accounted) {
        fetch->is_accounted = true;
        read->reply.request_count++;
        read->reply.byte_count += fetch->task.params.length;
    }
    read->next_offset = slice->end;
    if (slice->end == range->end && ++read->next_range_index < read->range_count)
        read->next_offset = range[1].offset;
}

static bool is_ready(const RangeSlice *slice)
{
    const YzTask *task = &slice->fetch->task;

    return task->params.offset + task->filled_bytes >= slice->end;
}

/* Queues the header of a YZ_MSG_DATA for the leading slices that have been received. */
static void begin_data_message(Read *read)
{
    assert(read->announced_bytes == 0);

    for (const RangeSlice *slice = TAILQ_FIRST(&read->slices);
         slice && is_ready(slice) && read->announced_bytes < DATA_MESSAGE_BYTES;
         slice = TAILQ_NEXT(slice, link))
        read->announced_bytes += slice->end - slice->offset;
    if (read->announced_bytes > 0)
        yz_buffer_append(&read->client->output,
                         &(YzMessageHeader){YZ_MSG_DATA, (uint32_t)read->announced_bytes},
                         sizeof(YzMessageHeader));
}

/* Sends as much of the leading slices as the socket accepts. Returns whether it sent anything. */
static bool send_ready_slices(Read *read)
{
    struct iovec parts[YZ_MAX_SEND_PARTS];
    int part_count = 0;

    if (read->announced_bytes == 0)
        begin_data_message(read);

    const RangeSlice *slice = TAILQ_FIRST(&read->slices);
    for (int64_t remaining_bytes = read->announced_bytes;
         remaining_bytes > 0 && part_count < YZ_MAX_SEND_PARTS; part_count++) {
        const YzTask *task = &slice->fetch->task;

        parts[part_count] = (struct iovec){task->buffer + (slice->offset - task->params.offset),
                                           (size_t)(slice->end - slice->offset)};
        remaining_bytes -= slice->end - slice->offset;
        slice = TAILQ_NEXT(slice, link);
    }
    if (part_count == 0)
        return false;

    int64_t sent_bytes = (int64_t)yz_server_send_data(read->client, parts, part_count);
    assert(sent_bytes <= read->announced_bytes);
    read->announced_bytes -= sent_bytes;
    read->last_send_us = yz_get_monotonic_us();
    for (int64_t remaining_bytes = sent_bytes; remaining_bytes > 0;) {
        RangeSlice *first = TAILQ_FIRST(&read->slices);
        int64_t size = MIN(remaining_bytes, first->end - first->offset);

        first->offset += size;
        read->pending_bytes -= size;
        remaining_bytes -= size;
        if (first->offset == first->end)
            free_slice(read, first);
    }
    return sent_bytes > 0;
}

static bool cache_first_slice(Read *read)
{
    RangeSlice *first = TAILQ_FIRST(&read->slices);

    if (!first || !is_ready(first))
        return false;
    yz_fetch_write_to_cache(first->fetch, true);
    free_slice(read, first);
    return true;
}

/*
 * Frees the memory of a client that has stopped reading, except for the current message. The other
 * slices are fetched again later.
 */
static void release_unannounced_slices(Read *read)
{
    while (read->pending_bytes > read->announced_bytes) {
        RangeSlice *last = TAILQ_LAST(&read->slices, SliceList);

        read->next_range_index = last->range_index;
        read->next_offset = last->offset;
        free_slice(read, last);
    }
}

static void advance_read(YzClientRequest *request)
{
    Read *read = YZ_CONTAINER_OF(Read, request, request);
    YzClient *client = read->client;

    if (client->is_blocked) {
        if (yz_get_monotonic_us() - read->last_send_us > BLOCKED_CLIENT_TIMEOUT_US)
            release_unannounced_slices(read);
        return;
    }
    do {
        while (read->next_range_index < read->range_count &&
               (read->pending_bytes == 0 ||
                (read->pending_bytes < MAX_PENDING_BYTES && yz_fetch_has_spare_memory())))
            add_slice(read);
    } while (
        (read->flags & YZ_READ_INTO_CACHE ? cache_first_slice(read) : send_ready_slices(read)) &&
        !client->is_blocked);

    const RangeSlice *first = TAILQ_FIRST(&read->slices);
    if (first && !is_ready(first) && yz_fetch_has_failed(first->fetch)) {
        read->reply.error = first->fetch->task.result.error;
        read->reply.failed_range_index = first->range_index;
    } else if (first || read->next_range_index < read->range_count) {
        return;
    }

    /* Freeing the read caches its fetches, which must happen before the backend gets the reply. */
    YzReply reply = read->reply;
    free_read(request);
    yz_server_queue_reply(client, &reply);
}

/* NOLINTEND(clang-analyzer-unix.Malloc) */

bool yz_read_start(YzClient *client, YzRequestClass class, YzBufferReader *message)
{
    assert(client->request == nullptr && client->store != nullptr && client->reader != nullptr);

    int flags = (int)yz_buffer_get_bounded_int(message, 0, YZ_READ_INTO_CACHE);
    int range_count = 0;
    YzObjectRange range;

    for (YzBufferReader validator = *message; validator.remaining_size > 0; range_count++) {
        yz_message_get_range(&validator, &range);
        if (validator.is_malformed)
            return false;
    }
    if (range_count == 0 || range_count > YZ_MAX_MESSAGE_RANGES)
        return false;

    Read *read = yz_check_allocation(
        calloc(1, sizeof(*read) + (size_t)range_count * sizeof(RequestedRange)));
    *read = (Read){{advance_read, free_read}, client, class, flags, .range_count = range_count};
    TAILQ_INIT(&read->slices);
    for (int i = 0; i < range_count; i++) {
        yz_message_get_range(message, &range);
        read->ranges[i] =
            (RequestedRange){yz_object_table_acquire(client->store, range.key, range.object_size),
                             range.offset, range.offset + range.length};
        if (flags & YZ_READ_REFETCH)
            yz_fetch_invalidate_range(read->ranges[i].object, range.offset, range.length);
    }
    read->next_offset = read->ranges[0].offset;
    client->request = &read->request;
    return true;
}
