/*
 * Each prefetch request belongs to a scope: the running query, or else the transaction. A scope
 * lives in that owner's memory context, and when the context is reset YProxy is told to cancel the
 * scope's prefetches. A scope also keeps a copy of its messages, since YProxy loses them when it
 * restarts or the connection closes.
 */
#include "proxy_client/prefetch.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "utils/memutils.h"

#include "base/attributes.h"
#include "base/compat.h"
#include "proxy_client/connection.h"
#include "proxy_client/disk_cache_reader.h"
#include "proxy_client/request.h"
#include "proxy_client/settings.h"

static constexpr size_t MAX_SAVED_MESSAGE_BYTES = 8 * 1024 * 1024;

typedef struct PrefetchScope {
    int64 id;
    MemoryContext context;
    MemoryContextCallback reset_callback;
    YzBuffer saved_messages;
    dlist_node link;
} PrefetchScope;

static MemoryContext running_query_context;
static dlist_head scopes = DLIST_STATIC_INIT(scopes);
static int64 last_scope_id = YZ_SCOPE_WORKER;

/* The value of yz_main_connection.open_count when all saved messages were last sent. */
static int64 synced_open_count;

YZ_HOT_PATH MemoryContext yz_proxy_set_running_query(MemoryContext query_context)
{
    MemoryContext previous = running_query_context;

    running_query_context = query_context;
    return previous;
}

/*
 * A parallel worker's prefetches can still serve the group, so they last until the leader's query
 * ends.
 */
static void end_scope(void *argument)
{
    PrefetchScope *scope = argument;

    dlist_delete(&scope->link);
    yz_buffer_free(&scope->saved_messages);
    if (!IsParallelWorker())
        yz_connection_notify(&yz_main_connection, YZ_MSG_CANCEL_PREFETCH,
                             dlist_is_empty(&scopes) ? YZ_SCOPE_TRANSACTION : scope->id);
}

/* Creates the scope if it does not exist. */
static PrefetchScope *get_current_scope(void)
{
    MemoryContext context = running_query_context ? running_query_context : TopTransactionContext;
    dlist_iter iterator;

    if (!context)
        context = CurrentMemoryContext;
    dlist_foreach (iterator, &scopes) {
        PrefetchScope *scope = dlist_container(PrefetchScope, link, iterator.cur);

        if (scope->context == context)
            return scope;
    }

    PrefetchScope *scope = MemoryContextAlloc(context, sizeof(PrefetchScope));
    *scope = (PrefetchScope){IsParallelWorker() ? YZ_SCOPE_WORKER : ++last_scope_id, context,
                             .reset_callback = {end_scope, scope}};
    dlist_push_head(&scopes, &scope->link);
    MemoryContextRegisterResetCallback(context, &scope->reset_callback);
    return scope;
}

bool yz_prefetch_open_connection(void)
{
    YzConnection *connection = &yz_main_connection;
    dlist_iter iterator;

    /* A reader needs a scope too, whose end cancels the prefetches of its parallel workers. */
    get_current_scope();
    if (!yz_connection_open(connection))
        return false;
    if (synced_open_count == connection->open_count)
        return true;
    dlist_reverse_foreach (iterator, &scopes) {
        if (!yz_connection_send(connection,
                                &dlist_container(PrefetchScope, link, iterator.cur)->saved_messages,
                                -1, YZ_WAIT_READ))
            return false;
    }
    synced_open_count = connection->open_count;
    return true;
}

static void send_prefetch_request(const YzObjectRange *ranges, int range_count,
                                  YzRequestClass request_class)
{
    PrefetchScope *scope = get_current_scope();
    YzBuffer *request = yz_proxy_request_begin(YZ_MSG_PREFETCH, request_class);

    Assert(range_count > 0 && range_count <= YZ_MAX_MESSAGE_RANGES);
    yz_buffer_put_int(request, scope->id);
    for (int i = 0; i < range_count; i++)
        yz_proxy_request_add_range(request, &ranges[i]);
    yz_proxy_request_end(request);

    /* If this fails, the saved copy is sent on the next connection. */
    if (yz_prefetch_open_connection())
        (void)yz_connection_send(&yz_main_connection, request, -1, YZ_WAIT_READ);

    /* Bound the memory by dropping the earlier messages, which have most likely been read. */
    if (scope->saved_messages.size > MAX_SAVED_MESSAGE_BYTES)
        scope->saved_messages.size = 0;
    yz_buffer_append(&scope->saved_messages, request->data, request->size);
}

void yz_proxy_prefetch(const YzObjectRange *ranges, int range_count, YzRequestClass request_class)
{
    YzStoreError ignored_error;

    /* Invalid settings are reported by the read. */
    if (!yz_proxy_get_location(&ignored_error))
        return;

    int missing_count;
    YzObjectRange *missing = yz_cache_reader_find_missing(ranges, range_count, YZ_CACHE_TO_PREFETCH,
                                                          request_class, &missing_count);
    for (int sent_count = 0; sent_count < missing_count; sent_count += YZ_MAX_MESSAGE_RANGES)
        send_prefetch_request(missing + sent_count,
                              Min(missing_count - sent_count, YZ_MAX_MESSAGE_RANGES),
                              request_class);
    if (missing)
        pfree(missing);
}
