/*
 * Lists a directory tree in key order, one page per request.
 *
 * Finding any page requires reading whole directories, so one walk collects the lowest keys after
 * the cursor for PAGES_PER_WALK pages, and later requests are served from those. The walk collects
 * up to twice that many keys, sorts them and drops the higher half, which bounds its memory.
 */
#include "store/posix_list.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "store/posix.h"

constexpr int PAGES_PER_WALK = 128;

typedef struct Listing {
    YzStoreRequest *request;
    const char *cursor;
    bool lists_uploads;
    int max_key_count;
    bool is_truncated; /* if so, keys above keys[max_key_count - 1] are dropped */
    int key_count;
    int served_count;
    char **keys; /* has room for 2 * max_key_count */
    char prefix[YZ_KEY_SIZE];
    char path[PATH_MAX];
    char *key; /* the part of `path` below the store's root */
} Listing;

/* The first page of every listing starts a new walk, so no listing gets keys older than itself. */
static Listing cached_listing;

static int compare_keys(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static void keep_lowest_keys(Listing *listing)
{
    qsort(listing->keys, (size_t)listing->key_count, sizeof(char *), compare_keys);
    while (listing->key_count > listing->max_key_count) {
        free(listing->keys[--listing->key_count]);
        listing->is_truncated = true;
    }
}

static bool is_past_limit(const Listing *listing)
{
    return listing->is_truncated &&
           strcmp(listing->key, listing->keys[listing->max_key_count - 1]) > 0;
}

static void add_key_if_listed(Listing *listing)
{
    assert(listing->key_count < 2 * listing->max_key_count);

    const char *prefix = listing->prefix;

    if (strncmp(listing->key, prefix, strlen(prefix)) != 0 ||
        strcmp(listing->key, listing->cursor) <= 0 || is_past_limit(listing) ||
        (strstr(listing->key, YZ_STAGING_INFIX) != nullptr) != listing->lists_uploads)
        return;
    listing->keys[listing->key_count++] = yz_check_allocation(strdup(listing->key));
    if (listing->key_count == 2 * listing->max_key_count)
        keep_lowest_keys(listing);
}

static bool may_contain_listed_keys(const Listing *listing)
{
    const char *prefix = listing->prefix;
    size_t length = strlen(listing->key);

    return strncmp(listing->key, prefix, strnlen(prefix, length)) == 0 &&
           strncmp(listing->key, listing->cursor, length) >= 0 && !is_past_limit(listing);
}

static unsigned char get_file_type(const struct dirent *entry, const char *path)
{
    struct stat status;

    if (entry->d_type != DT_UNKNOWN || lstat(path, &status) != 0)
        return entry->d_type;
    return IFTODT(status.st_mode);
}

/*
 * Returns whether the error of opendir is harmless: a subdirectory was removed, or belongs to
 * another user, as lost+found does. A directory that the prefix names must be readable.
 */
static bool should_skip_directory(const Listing *listing)
{
    return (errno == ENOENT && listing->key[0]) ||
           (errno == EACCES && strlen(listing->key) > strlen(listing->prefix));
}

/* Walks the directory at listing->path, which ends in a slash. Links are not followed. */
static bool walk_directory(Listing *listing) /* NOLINT(misc-no-recursion): bounded by YZ_KEY_SIZE */
{
    DIR *directory = opendir(listing->path);
    char *name = listing->path + strlen(listing->path);
    bool succeeded = true;

    if (!directory)
        return should_skip_directory(listing) ||
               yz_posix_set_error(listing->request, "list", listing->path);

    while (succeeded) {
        errno = 0;
        const struct dirent *entry = readdir(directory);
        if (!entry) {
            *name = '\0';
            succeeded = errno == 0 || yz_posix_set_error(listing->request, "list", listing->path);
            break;
        }

        size_t length = strlen(entry->d_name);
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0 ||
            (size_t)(name - listing->key) + length + 1 >= YZ_KEY_SIZE)
            continue;
        memcpy(name, entry->d_name, length + 1);

        unsigned char type = get_file_type(entry, listing->path);
        if (type == DT_REG) {
            add_key_if_listed(listing);
        } else if (type == DT_DIR) {
            memcpy(name + length, "/", sizeof("/"));
            succeeded = !may_contain_listed_keys(listing) || walk_directory(listing);
        }
    }
    closedir(directory);
    return succeeded;
}

/* Appends the entry for `key` to the result, unless the file was removed after the walk. */
static bool add_entry(Listing *listing, const char *key)
{
    struct stat status;

    memcpy(listing->key, key, strlen(key) + 1);
    if (stat(listing->path, &status) != 0)
        return errno == ENOENT || yz_posix_set_error(listing->request, "list", listing->path);

    YzStoreEntry entry = {listing->key, status.st_size, nullptr};
    char *infix = strstr(listing->key, YZ_STAGING_INFIX);
    if (infix) {
        *infix = '\0';
        entry.detail = infix + strlen(YZ_STAGING_INFIX);
    }
    yz_store_entry_put(&listing->request->result.data, &entry);
    return true;
}

static void reset_listing(Listing *listing)
{
    while (listing->key_count > 0)
        free(listing->keys[--listing->key_count]);
    free(listing->keys);
    *listing = (Listing){};
}

/* Returns whether `request` continues `listing` from the last key that was served. */
static bool has_next_page(const Listing *listing, const YzStoreRequest *request)
{
    const YzStoreRequestParams *params = &request->params;
    const char *root = request->store->location.prefix;

    return listing->served_count > 0 && params->handle &&
           strcmp(params->handle, listing->keys[listing->served_count - 1]) == 0 &&
           listing->lists_uploads == (params->operation == YZ_OP_LIST_UPLOADS) &&
           strcmp(listing->prefix, params->key) == 0 &&
           listing->key == listing->path + strlen(root) &&
           strncmp(listing->path, root, strlen(root)) == 0;
}

static bool find_pages(Listing *listing, YzStoreRequest *request, int page_size)
{
    const YzStoreRequestParams *params = &request->params;

    reset_listing(listing);
    listing->request = request;
    listing->cursor = params->handle ? params->handle : "";
    listing->lists_uploads = params->operation == YZ_OP_LIST_UPLOADS;
    listing->max_key_count = page_size * PAGES_PER_WALK;
    listing->keys =
        yz_check_allocation(malloc(2 * sizeof(char *) * (size_t)listing->max_key_count));
    (void)snprintf(listing->prefix, sizeof(listing->prefix), "%s", params->key);
    listing->key = listing->path + snprintf(listing->path, sizeof(listing->path), "%s",
                                            request->store->location.prefix);

    bool succeeded = walk_directory(listing);
    keep_lowest_keys(listing);
    return succeeded;
}

bool yz_posix_list_page(YzStoreRequest *request)
{
    Listing *listing = &cached_listing;
    int64_t requested_count = request->params.length;
    int page_size = requested_count > 0 && requested_count < YZ_MAX_PAGE_ENTRIES
                        ? (int)requested_count
                        : YZ_MAX_PAGE_ENTRIES;

    if (!has_next_page(listing, request) && !find_pages(listing, request, page_size)) {
        reset_listing(listing);
        return false;
    }
    listing->request = request;
    for (int i = 0; i < page_size && listing->served_count < listing->key_count; i++) {
        if (!add_entry(listing, listing->keys[listing->served_count++])) {
            reset_listing(listing);
            return false;
        }
    }
    if (listing->served_count < listing->key_count || listing->is_truncated)
        yz_buffer_printf(&request->result.handle, "%s", listing->keys[listing->served_count - 1]);
    if (listing->served_count == listing->key_count)
        reset_listing(listing);
    return true;
}
