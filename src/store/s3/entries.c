#include "store/s3/entries.h"

#include <curl/curl.h>
#include <stdlib.h>
#include <string.h>

#include "store/xml.h"

/* The paths of a document's elements, relative to `root`; nullptr if it has no such element. */
typedef struct DocumentSchema {
    const char *root;
    const char *entry;
    const char *key;
    const char *size;
    const char *detail;
    const char *cursor;
    const char *cursor_key;
} DocumentSchema;

static const DocumentSchema object_list_schema = {
    "ListBucketResult",      "Contents", "Contents/Key", "Contents/Size", nullptr,
    "NextContinuationToken", nullptr};
static const DocumentSchema upload_list_schema = {
    "ListMultipartUploadsResult", "Upload",       "Upload/Key", nullptr, "Upload/UploadId",
    "NextUploadIdMarker",         "NextKeyMarker"};
static const DocumentSchema delete_result_schema = {"DeleteResult", "Error", "Error/Key", nullptr,
                                                    "Error/Code",   nullptr, nullptr};

typedef struct Page {
    const DocumentSchema *schema;
    bool has_root;
    bool is_truncated;
    bool is_url_encoded;
    YzBuffer cursor;
    YzBuffer cursor_key;
    YzBuffer entries; /* keys are not decoded yet, since EncodingType may come last */

    YzBuffer key;
    YzBuffer detail;
    YzStoreEntry entry;
} Page;

static bool is_equal(const char *path, const char *expected)
{
    return expected && strcmp(path, expected) == 0;
}

static void assign_text(YzBuffer *target, const char *text)
{
    target->size = 0;
    yz_buffer_append(target, text, strlen(text));
}

static void visit_element(void *context, const char *path, const char *text)
{
    Page *page = context;
    const DocumentSchema *schema = page->schema;
    const char *slash = strchr(path, '/');

    if (!slash) {
        page->has_root = is_equal(path, schema->root);
        return;
    }
    path = slash + 1;
    if (is_equal(path, schema->key)) {
        assign_text(&page->key, text);
    } else if (is_equal(path, schema->size)) {
        page->entry.size = strtoll(text, nullptr, 10);
    } else if (is_equal(path, schema->detail)) {
        assign_text(&page->detail, text);
    } else if (is_equal(path, schema->entry)) {
        page->entry.key = yz_buffer_get_text(&page->key);
        page->entry.detail = yz_buffer_get_text(&page->detail);
        yz_store_entry_put(&page->entries, &page->entry);
        page->entry = (YzStoreEntry){};
        page->key.size = page->detail.size = 0;
    } else if (is_equal(path, schema->cursor)) {
        assign_text(&page->cursor, text);
    } else if (is_equal(path, schema->cursor_key)) {
        assign_text(&page->cursor_key, text);
    } else if (is_equal(path, "IsTruncated")) {
        page->is_truncated = is_equal(text, "true");
    } else if (is_equal(path, "EncodingType")) {
        page->is_url_encoded = is_equal(text, "url");
    }
}

/* URL-decodes `key` in place. Returns false if it contains a zero byte, which would truncate it. */
static bool decode_key(YzBuffer *key)
{
    int length = 0;

    for (char *plus = key->data; (plus = strchr(plus, '+'));)
        *plus = ' ';

    char *decoded =
        yz_check_allocation(curl_easy_unescape(nullptr, key->data, (int)key->size, &length));
    assign_text(key, decoded);
    curl_free(decoded);
    return key->size == (size_t)length;
}

/*
 * Appends the entries of `page` that match the requested prefix to the result of `request`, with
 * keys relative to the store's prefix.
 */
static void append_matching_entries(Page *page, YzStoreRequest *request)
{
    const char *root = request->store->location.prefix;
    const char *prefix = page->schema == &delete_result_schema ? "" : request->params.key;
    YzBufferReader reader = yz_buffer_make_reader(page->entries.data, page->entries.size);

    for (YzStoreEntry entry; yz_store_entry_get(&reader, &entry);) {
        assign_text(&page->key, entry.key);
        if ((page->is_url_encoded && !decode_key(&page->key)) ||
            strncmp(page->key.data, root, strlen(root)) != 0)
            continue;
        entry.key = page->key.data + strlen(root);
        if (entry.key[0] && strncmp(entry.key, prefix, strlen(prefix)) == 0)
            yz_store_entry_put(&request->result.data, &entry);
    }
}

/* Sets the next cursor. Returns false if `page` is truncated but has no new cursor. */
static bool set_cursor(const Page *page, YzStoreRequest *request)
{
    YzBuffer *cursor = &request->result.handle;

    if (!page->is_truncated)
        return true;
    if (page->schema == &upload_list_schema && page->cursor_key.size > 0)
        yz_buffer_printf(cursor, "%s\n%s", yz_buffer_get_text(&page->cursor),
                         page->cursor_key.data);
    else if (page->schema == &object_list_schema)
        assign_text(cursor, yz_buffer_get_text(&page->cursor));
    return cursor->size > 0 && !is_equal(cursor->data, request->params.handle);
}

bool yz_s3_parse_entries(const YzBuffer *document, YzStoreRequest *request)
{
    Page page = {.schema = &delete_result_schema};

    if (request->params.operation != YZ_OP_DELETE_MANY)
        page.schema =
            request->params.operation == YZ_OP_LIST ? &object_list_schema : &upload_list_schema;

    bool is_valid =
        yz_xml_visit(document, visit_element, &page) && page.has_root && set_cursor(&page, request);
    if (is_valid)
        append_matching_entries(&page, request);
    yz_buffer_free(&page.cursor);
    yz_buffer_free(&page.cursor_key);
    yz_buffer_free(&page.entries);
    yz_buffer_free(&page.key);
    yz_buffer_free(&page.detail);
    return is_valid;
}
