#include "proxy_client/object_ops.h"

#include "nodes/pg_list.h"
#include "utils/memutils.h"

#include "proxy_client/errors.h"
#include "proxy_client/request.h"
#include "proxy_client/settings.h"

/* The first character of an upload listing's cursor: whether it covers the prefix or the bucket. */
static constexpr char CURSOR_BY_PREFIX = 'p';
static constexpr char CURSOR_BY_BUCKET = 'b';

#define STATUS_BIT(status) (1U << (status))

/* The statuses with which a reachable store rejects one request. */
static constexpr unsigned int REJECTION_STATUSES =
    STATUS_BIT(YZ_STORE_DENIED) | STATUS_BIT(YZ_STORE_REJECTED) | STATUS_BIT(YZ_STORE_UNSUPPORTED);

/* Listings and deletes can take many requests, so they have lower priority than queries. */
static YzRequestClass choose_request_class(YzStoreOperation operation)
{
    return operation == YZ_OP_GET || operation == YZ_OP_STAT || operation == YZ_OP_PUT
               ? YZ_CLASS_DEMAND
               : YZ_CLASS_MAINTENANCE;
}

/*
 * Returns the reply to `params` if its status is YZ_STORE_OK or in `expected_statuses`, a set of
 * STATUS_BIT values. Otherwise raises an error for a failure to `action`.
 */
static YzReply run_operation(const YzStoreRequestParams *params, const char *action,
                             unsigned int expected_statuses)
{
    YzReply reply;
    YzProxyError error;

    yz_proxy_require_settings();

    YzBuffer *request =
        yz_proxy_request_begin(YZ_MSG_PASSTHROUGH, choose_request_class(params->operation));
    yz_message_put_params(request, params);
    yz_proxy_request_end(request);
    yz_proxy_request_exchange(request, &reply);
    if (!(STATUS_BIT(reply.error.status) & (expected_statuses | STATUS_BIT(YZ_STORE_OK)))) {
        yz_proxy_set_error(&error, &reply.error, action, params->key);
        yz_proxy_raise_error(&error, nullptr);
    }
    return reply;
}

void yz_proxy_check_store(void)
{
    run_operation(&(YzStoreRequestParams){YZ_OP_LIST, "", .length = 1}, "list", 0);
}

YzSmallObject *yz_proxy_get_object(const char *key)
{
    yz_proxy_check_key(key);

    YzReply reply = run_operation(&(YzStoreRequestParams){YZ_OP_GET, key}, "read",
                                  STATUS_BIT(YZ_STORE_MISSING));
    if (reply.error.status == YZ_STORE_MISSING)
        return nullptr;

    YzSmallObject *object = palloc(sizeof(YzSmallObject));
    object->size = (int)reply.data_size;
    object->data = memcpy(palloc(reply.data_size + 1), reply.data, reply.data_size + 1);
    strlcpy(object->etag, reply.etag, sizeof(object->etag));
    return object;
}

YzReply yz_proxy_send_put(const char *key, const char *data, int size, const char *condition)
{
    unsigned int condition_statuses = STATUS_BIT(YZ_STORE_CONDITION_FAILED) |
                                      STATUS_BIT(YZ_STORE_MISSING) |
                                      STATUS_BIT(YZ_STORE_UNSUPPORTED);

    return run_operation(&(YzStoreRequestParams){YZ_OP_PUT, key, .condition = condition,
                                                 .body = data, .body_size = size},
                         "write", condition ? condition_statuses : 0);
}

int64 yz_proxy_get_object_size(const char *key)
{
    yz_proxy_check_key(key);

    YzReply reply = run_operation(&(YzStoreRequestParams){YZ_OP_STAT, key}, "stat",
                                  STATUS_BIT(YZ_STORE_MISSING));
    return reply.error.status == YZ_STORE_MISSING ? -1 : reply.size;
}

static List *unpack_page(const YzReply *reply, bool has_upload_ids)
{
    YzBufferReader reader = yz_buffer_make_reader(reply->data, reply->data_size);
    List *page = NIL;

    for (YzStoreEntry entry; yz_store_entry_get(&reader, &entry);) {
        YzListedObject *object = palloc(sizeof(YzListedObject));

        *object = (YzListedObject){pstrdup(entry.key), entry.size,
                                   has_upload_ids ? pstrdup(entry.detail) : nullptr};
        page = lappend(page, object);
    }
    return page;
}

static YzStoreRequestParams make_list_params(YzStoreOperation operation, const char *prefix,
                                             const char *cursor)
{
    if (!yz_key_prefix_is_valid(prefix))
        elog(ERROR, "\"%s\" is not a valid object key prefix", prefix);
    return (YzStoreRequestParams){operation, prefix, cursor, .length = YZ_MAX_PAGE_ENTRIES};
}

/*
 * Returns one page of YzListedObject. `*cursor` is nullptr before the first page and after the
 * last.
 */
static List *list_object_page(const char *prefix, char **cursor)
{
    YzStoreRequestParams params = make_list_params(YZ_OP_LIST, prefix, *cursor);
    YzReply reply = run_operation(&params, "list", 0);

    *cursor = reply.handle[0] ? pstrdup(reply.handle) : nullptr;
    return unpack_page(&reply, false);
}

/*
 * Returns one page of uploads, and advances `*cursor`. Some stores match the prefix of an upload
 * listing only against whole keys, so an empty first page is followed by a listing of the bucket.
 */
static List *list_upload_page(const char *prefix, char **cursor)
{
    YzStoreRequestParams params =
        make_list_params(YZ_OP_LIST_UPLOADS, prefix, *cursor ? *cursor + 1 : nullptr);

    params.lists_whole_bucket = *cursor && **cursor == CURSOR_BY_BUCKET;

    YzReply reply = run_operation(&params, "list the uploads under", 0);
    if (!*cursor && reply.data_size == 0 && !reply.handle[0]) {
        /* The credentials may be valid for the prefix only, so a rejection is not an error. */
        params.lists_whole_bucket = true;
        reply = run_operation(&params, "list the uploads under", REJECTION_STATUSES);
    }
    *cursor =
        reply.handle[0]
            ? psprintf("%c%s", params.lists_whole_bucket ? CURSOR_BY_BUCKET : CURSOR_BY_PREFIX,
                       reply.handle)
            : nullptr;
    return unpack_page(&reply, true);
}

static void visit_pages(List *(*list_page)(const char *, char **), const char *prefix,
                        YzListVisitor visit, void *argument)
{
    MemoryContext page_context =
        AllocSetContextCreate(CurrentMemoryContext, "yezzey listing", ALLOCSET_DEFAULT_SIZES);
    char *cursor = nullptr;
    bool should_continue = true;

    do {
        MemoryContext caller = MemoryContextSwitchTo(page_context);
        List *page = list_page(prefix, &cursor);

        MemoryContextSwitchTo(caller);
        for (int i = 0; should_continue && i < list_length(page); i++)
            should_continue = visit(argument, list_nth(page, i));
        cursor = cursor ? pstrdup(cursor) : nullptr;
        MemoryContextReset(page_context);
    } while (cursor && should_continue);
    MemoryContextDelete(page_context);
}

void yz_proxy_list_objects(const char *prefix, YzListVisitor visit, void *argument)
{
    visit_pages(list_object_page, prefix, visit, argument);
}

void yz_proxy_list_uploads(YzListVisitor visit, void *argument)
{
    visit_pages(list_upload_page, "", visit, argument);
}

/* Returns nullptr if the target of `params` no longer exists, or else why it was not deleted. */
static char *try_delete(const YzStoreRequestParams *params, const char *action)
{
    YzReply reply =
        run_operation(params, action, REJECTION_STATUSES | STATUS_BIT(YZ_STORE_MISSING));

    return STATUS_BIT(reply.error.status) & REJECTION_STATUSES ? pstrdup(reply.error.cause)
                                                               : nullptr;
}

static constexpr char INVALID_KEY_MESSAGE[] = "The key is not a valid yezzey object key.";

char *yz_proxy_abort_upload(const char *key, const char *upload_id)
{
    if (!yz_key_is_valid(key) || upload_id[0] == '\0')
        return pstrdup(INVALID_KEY_MESSAGE);
    return try_delete(&(YzStoreRequestParams){YZ_OP_ABORT_UPLOAD, key, upload_id},
                      "abort the upload of");
}

static void delete_batch(const char *const *keys, int key_count, char **delete_errors)
{
    static YzBuffer packed_keys;

    Assert(key_count > 0 && key_count <= YZ_MAX_PAGE_ENTRIES);
    packed_keys.size = 0;
    for (int i = 0; i < key_count; i++) {
        delete_errors[i] = yz_key_is_valid(keys[i]) ? nullptr : pstrdup(INVALID_KEY_MESSAGE);
        if (!delete_errors[i])
            yz_buffer_put_string(&packed_keys, keys[i]);
    }
    if (packed_keys.size == 0)
        return;

    YzReply reply =
        run_operation(&(YzStoreRequestParams){YZ_OP_DELETE_MANY, "", .body = packed_keys.data,
                                              .body_size = (int64)packed_keys.size},
                      "delete objects under", STATUS_BIT(YZ_STORE_UNSUPPORTED));
    YzBufferReader reader = yz_buffer_make_reader(reply.data, reply.data_size);
    for (YzStoreEntry entry; yz_store_entry_get(&reader, &entry);) {
        for (int i = 0; i < key_count; i++) {
            if (strcmp(keys[i], entry.key) == 0)
                delete_errors[i] = pstrdup(entry.detail);
        }
    }

    /* Some stores delete only one object at a time. */
    for (int i = 0; i < key_count && reply.error.status == YZ_STORE_UNSUPPORTED; i++) {
        if (!delete_errors[i])
            delete_errors[i] = try_delete(&(YzStoreRequestParams){YZ_OP_DELETE, keys[i]}, "delete");
    }
}

void yz_proxy_delete_objects(const char *const *keys, int key_count, char **delete_errors)
{
    for (int done_count = 0; done_count < key_count; done_count += YZ_MAX_PAGE_ENTRIES)
        delete_batch(keys + done_count, Min(key_count - done_count, YZ_MAX_PAGE_ENTRIES),
                     delete_errors + done_count);
}
