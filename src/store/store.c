#include "store/store.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "store/http.h"
#include "store/posix.h"
#include "store/s3/s3.h"

constexpr int CREDENTIALS_POLL_MS = 2;

static LIST_HEAD(, YzStore) stores;

void yz_store_result_free(YzStoreResult *result)
{
    yz_buffer_free(&result->handle);
    yz_buffer_free(&result->data);
}

YzStore *yz_store_open(const YzLocation *location)
{
    YzStore *store;

    LIST_FOREACH(store, &stores, link)
    {
        if (memcmp(&store->location, location, sizeof(*location)) == 0)
            return yz_store_retain(store);
    }
    store = yz_check_allocation(calloc(1, sizeof(*store)));
    store->driver = location->is_directory ? &yz_posix_driver : &yz_s3_driver;
    store->location = *location;
    LIST_INSERT_HEAD(&stores, store, link);
    return yz_store_retain(store);
}

YzStore *yz_store_retain(YzStore *store)
{
    store->reference_count++;
    return store;
}

void yz_store_release(YzStore *store)
{
    assert(store->reference_count > 0);

    if (--store->reference_count > 0)
        return;
    LIST_REMOVE(store, link);
    free(store);
}

void yz_store_start_request(YzStore *store, YzStoreRequest *request)
{
    assert(store->reference_count > 0);
    assert(request->finish != nullptr);
    assert(request->params.operation != YZ_OP_READ || request->receive != nullptr);

    request->store = store;
    store->driver->start(request);
}

void yz_store_cancel_request(YzStoreRequest *request)
{
    request->store->driver->cancel(request);
}

void yz_store_raise_send_limit(YzStoreRequest *request, int64_t byte_count)
{
    assert(byte_count > 0);

    request->send_limit += byte_count;
    if (request->store->driver->resume)
        request->store->driver->resume(request);
}

int yz_store_get_descriptor(void)
{
    return yz_http_get_descriptor();
}

int yz_store_get_timeout_ms(void)
{
    int timeout_ms = yz_http_get_timeout_ms();

    if (yz_posix_is_busy())
        return 0;
    if (yz_s3_is_waiting_for_credentials() && (timeout_ms < 0 || timeout_ms > CREDENTIALS_POLL_MS))
        return CREDENTIALS_POLL_MS;
    return timeout_ms;
}

void yz_store_poll(void)
{
    yz_posix_poll();
    yz_s3_poll();
    yz_http_poll();
}

void yz_store_limit_connections(int max_count)
{
    yz_http_limit_connections(max_count);
}
