#include "yproxy/fetch.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "yproxy/disk_cache.h"

constexpr int64_t MAX_BUFFER_BYTES = 256 * YZ_MIB;

int64_t yz_fetch_get_end(const YzFetch *fetch)
{
    return fetch->task.params.offset + fetch->task.params.length;
}

bool yz_fetch_has_failed(const YzFetch *fetch)
{
    return fetch->task.result.error.status != YZ_STORE_OK;
}

bool yz_fetch_has_spare_memory(void)
{
    return yz_counters[YZ_STAT_BUFFER_BYTES] < MAX_BUFFER_BYTES;
}

static YzObjectRange make_range(const YzFetch *fetch, int64_t length)
{
    return (YzObjectRange){fetch->object->key, fetch->object->size, fetch->task.params.offset,
                           length};
}

static void stop_sharing(YzFetch *fetch)
{
    if (fetch->is_shareable)
        LIST_REMOVE(fetch, link);
    fetch->is_shareable = false;
}

static void on_finish(YzTask *task)
{
    YzFetch *fetch = YZ_CONTAINER_OF(YzFetch, task, task);

    if (yz_fetch_has_failed(fetch))
        stop_sharing(fetch);
}

YzFetch *yz_fetch_start(YzObject *object, int64_t offset, int64_t length, int flags, YzFlow *flow,
                        YzRequestClass class)
{
    assert(offset >= 0 && length > 0 && length <= object->size - offset);

    YzFetch *fetch = yz_check_allocation(malloc(sizeof(*fetch) + (size_t)length));

    *fetch = (YzFetch){
        .task = {.store = object->store,
                 .params = {YZ_OP_READ, object->key, .object_size = object->size, .offset = offset,
                            .length = length},
                 .buffer = (char *)(fetch + 1),
                 .finish = on_finish},
        .object = yz_object_table_retain(object),
        .reference_count = 1,
        .is_shareable = !(flags & (YZ_READ_REFETCH | YZ_READ_UNCACHED)),
        .should_cache = !(flags & YZ_READ_UNCACHED),
    };
    yz_counters[YZ_STAT_BUFFER_BYTES] += (int64_t)sizeof(*fetch) + length;
    if (fetch->is_shareable)
        LIST_INSERT_HEAD(&object->fetches, fetch, link);

    /* The bytes may have been cached since the backend checked. */
    YzObjectRange range = make_range(fetch, length);
    if (fetch->is_shareable && yz_disk_cache_read(object->store, &range, fetch->task.buffer)) {
        fetch->task.filled_bytes = length;
        fetch->should_cache = false;
        fetch->is_accounted = true;
    } else {
        yz_task_submit(&fetch->task, flow, class);
    }
    return fetch;
}

YzFetch *yz_fetch_find_shared(YzObject *object, int64_t offset, int64_t *end)
{
    int64_t next_start = *end;
    YzFetch *fetch;

    LIST_FOREACH(fetch, &object->fetches, link)
    {
        if (fetch->task.params.offset > offset) {
            next_start = MIN(next_start, fetch->task.params.offset);
        } else if (offset < yz_fetch_get_end(fetch)) {
            fetch->reference_count++;
            return fetch;
        }
    }
    *end = next_start;
    return nullptr;
}

void yz_fetch_write_to_cache(YzFetch *fetch, bool is_protected)
{
    YzObjectRange range = make_range(fetch, fetch->task.filled_bytes);

    if (fetch->should_cache && range.length > 0)
        yz_disk_cache_write(fetch->object->store, &range, fetch->task.buffer, is_protected);
    if (range.length == fetch->task.params.length)
        fetch->should_cache = false;
}

void yz_fetch_release(YzFetch *fetch)
{
    assert(fetch->reference_count > 0);

    if (--fetch->reference_count > 0)
        return;
    yz_task_cancel(&fetch->task);
    yz_fetch_write_to_cache(fetch, false);
    stop_sharing(fetch);
    yz_counters[YZ_STAT_BUFFER_BYTES] -= (int64_t)sizeof(*fetch) + fetch->task.params.length;
    yz_object_table_release(fetch->object);
    free(fetch);
}

void yz_fetch_invalidate_range(YzObject *object, int64_t offset, int64_t length)
{
    for (YzFetch *fetch = LIST_FIRST(&object->fetches), *next; fetch; fetch = next) {
        next = LIST_NEXT(fetch, link);
        if (fetch->task.params.offset < offset + length && offset < yz_fetch_get_end(fetch)) {
            fetch->should_cache = false;
            stop_sharing(fetch);
        }
    }
}
