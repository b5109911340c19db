/*
 * A read takes these steps:
 *
 * 1. Ranges that are in the page cache are copied from there.
 * 2. The others are widened to whole cipher segments, and merged into as few requests as possible.
 * 3. The ciphertext is read from the disk cache or through YProxy.
 * 4. Each range is decrypted and authenticated. If that fails, the cached copy may be corrupted, so
 *    the range is fetched from the store once more before an error is raised.
 * 5. If all the ciphertext came from the disk cache, the pages are inserted into the page cache.
 */
#include "smgr/remote/remote.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/rel.h"

#include "catalog/expire_index.h"
#include "catalog/virtual_index.h"
#include "keys/chunk_cipher.h"
#include "keys/data_key.h"
#include "ownership/location_history.h"
#include "ownership/object_name.h"
#include "proxy_client/client.h"
#include "smgr/remote/page_cache.h"
#include "smgr/remote/upload.h"
#include "smgr/segment_file.h"

/* Reads up to this size share one ciphertext buffer, which stays mapped and in the CPU cache. */
static constexpr int STATIC_BUFFER_BYTES = 4 << 20;

static constexpr int SMALL_PREFETCH_BYTES = 256 << 10;

/*
 * The requests for a set of ranges. Consecutive ranges whose cipher segments overlap or are
 * adjacent share a request.
 */
typedef struct FetchPlan {
    YzObjectRange *requests;
    int request_count;
    int *request_index_by_range;
    int64 bytes; /* the total length of `requests` */
} FetchPlan;

static void allocate_object(Relation, YzChunk *chunk)
{
    yz_location_history_prepare_write();
    chunk->key_id = yz_data_key_get_current_id();
    chunk->stored_bytes = yz_object_get_stored_size(yz_chunk_get_size(chunk));
    yz_object_name_generate(chunk->storage, chunk->path);
}

static YzByteRange get_stored_range(const YzChunkRange *range)
{
    return yz_object_get_stored_range(yz_chunk_get_size(range->chunk),
                                      (YzByteRange){range->offset, range->length});
}

/* Extends `request` over `stored_range` of the object `path`, if that leaves no gap. */
static bool extend_request(YzObjectRange *request, const char *path, YzByteRange stored_range)
{
    if (stored_range.offset < request->offset ||
        stored_range.offset > request->offset + request->length || strcmp(request->key, path) != 0)
        return false;
    request->length =
        Max(request->length, stored_range.offset + stored_range.length - request->offset);
    return true;
}

static FetchPlan make_fetch_plan(const YzChunkRange *ranges, int range_count)
{
    FetchPlan plan = {.requests = palloc(range_count * sizeof(YzObjectRange)),
                      .request_index_by_range = palloc(range_count * sizeof(int))};

    for (int i = 0; i < range_count; i++) {
        const YzChunk *chunk = ranges[i].chunk;

        if (ranges[i].length == 0)
            continue;

        YzByteRange stored_range = get_stored_range(&ranges[i]);

        if (plan.request_count == 0 ||
            !extend_request(&plan.requests[plan.request_count - 1], chunk->path, stored_range))
            plan.requests[plan.request_count++] =
                (YzObjectRange){chunk->path, chunk->stored_bytes, stored_range.offset,
                                stored_range.length, nullptr};
        plan.request_index_by_range[i] = plan.request_count - 1;
    }
    for (int i = 0; i < plan.request_count; i++)
        plan.bytes += plan.requests[i].length;
    return plan;
}

static void free_fetch_plan(const FetchPlan *plan)
{
    pfree(plan->requests);
    pfree(plan->request_index_by_range);
}

/*
 * Without hot_standby_feedback, the primary can delete an object that a standby's query has
 * located.
 */
static void check_chunk_not_moved(const YzStorageRef *storage, const YzChunk *chunk)
{
    YzChunk current_chunk =
        yz_smgr_find_chunk(storage, chunk->segment, chunk->offset_start, yz_chunk_get_size(chunk));

    if (strcmp(current_chunk.path, chunk->path) != 0)
        ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                errmsg("canceling statement due to conflict with recovery"),
                errdetail("The primary has moved data of table \"%s\" that this query was reading.",
                          RelationGetRelationName(storage->relation)),
                errhint("Enable hot_standby_feedback."));
}

/* Reads `requests` or raises an error. `ranges` are the plaintext ranges that they serve. */
static void read_ciphertext(const YzStorageRef *storage, const YzChunkRange *ranges,
                            int range_count, const YzObjectRange *requests, int request_count,
                            int flags)
{
    YzProxyError error;

    if (request_count == 0 ||
        yz_proxy_read(requests, request_count, storage->io.request_class, flags, &error))
        return;
    for (int i = 0; i < range_count && RecoveryInProgress(); i++)
        check_chunk_not_moved(storage, ranges[i].chunk);
    yz_proxy_raise_error(&error, RelationGetRelationName(storage->relation));
}

/* Decrypts `range` from the buffer of `request`. Returns false if authentication fails. */
static bool decrypt_range(const YzChunkRange *range, const YzObjectRange *request)
{
    Assert(request->buffer != nullptr && range->buffer != nullptr);
    return yz_object_decrypt(
        yz_chunk_get_cipher(range->chunk), (YzByteRange){range->offset, range->length},
        request->buffer + (get_stored_range(range).offset - request->offset), range->buffer);
}

[[noreturn]] static void raise_authentication_error(const YzStorageRef *storage,
                                                    const YzChunkRange *range)
{
    YzByteRange stored_range = get_stored_range(range);

    ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
            errmsg("object \"%s\" of table \"%s\" is corrupted",
                   yz_proxy_get_full_key(range->chunk->path),
                   RelationGetRelationName(storage->relation)),
            errdetail("Bytes %lld to %lld failed authentication, also when read again from the "
                      "store: the object was modified or replaced.",
                      (long long)stored_range.offset,
                      (long long)(stored_range.offset + stored_range.length - 1)),
            errhint("Restore the object from a copy of the bucket. yezzey_verify() lists every "
                    "corrupted object."));
}

typedef struct PageSource {
    const YzChunk *chunk;
    const YzObjectRange *request;
} PageSource;

/* A YzPageFillCallback. The chunk's cipher is already open, so this raises no error. */
static bool decrypt_page(void *argument, int64 offset, char *page)
{
    const PageSource *source = argument;
    int64 length = Min(YZ_CIPHER_SEGMENT_BYTES, yz_chunk_get_size(source->chunk) - offset);

    static_assert(YZ_CIPHER_SEGMENT_BYTES == YZ_CACHED_PAGE_BYTES,
                  "a request must cover whole pages");
    return decrypt_range(&(YzChunkRange){source->chunk, offset, length, page}, source->request);
}

static void read_and_decrypt(const YzStorageRef *storage, const YzChunkRange *ranges,
                             int range_count)
{
    int64 cache_bytes_before = yz_proxy_usage.cache_bytes;
    static char static_buffer[STATIC_BUFFER_BYTES];
    FetchPlan plan = make_fetch_plan(ranges, range_count);
    char *ciphertext = plan.bytes <= STATIC_BUFFER_BYTES
                           ? static_buffer
                           : MemoryContextAllocHuge(CurrentMemoryContext, plan.bytes);
    char *next_buffer = ciphertext;

    for (int i = 0; i < plan.request_count; next_buffer += plan.requests[i++].length)
        plan.requests[i].buffer = next_buffer;
    read_ciphertext(storage, ranges, range_count, plan.requests, plan.request_count, 0);

    bool is_from_disk_cache = yz_proxy_usage.cache_bytes - cache_bytes_before == plan.bytes;

    for (int i = 0; i < range_count; i++) {
        if (ranges[i].length == 0)
            continue;

        const YzObjectRange *request = &plan.requests[plan.request_index_by_range[i]];

        CHECK_FOR_INTERRUPTS();
        if (decrypt_range(&ranges[i], request)) {
            if (is_from_disk_cache && storage->io.request_class == YZ_CLASS_DEMAND)
                yz_page_cache_insert(ranges[i].chunk->path, ranges[i].offset, ranges[i].length,
                                     decrypt_page, &(PageSource){ranges[i].chunk, request});
            continue;
        }
        read_ciphertext(storage, &ranges[i], 1, request, 1, YZ_READ_REFETCH);
        if (!decrypt_range(&ranges[i], request))
            raise_authentication_error(storage, &ranges[i]);
    }
    if (ciphertext != static_buffer)
        pfree(ciphertext);
    free_fetch_plan(&plan);
}

void yz_remote_read(const YzStorageRef *storage, const YzChunkRange *ranges, int range_count)
{
    YzChunkRange *missing = palloc(range_count * sizeof(YzChunkRange));
    int missing_count = 0;

    Assert(range_count > 0);
    for (const YzChunkRange *range = ranges; range < ranges + range_count; range++) {
        if (!yz_page_cache_read(range->chunk->path, range->offset, range->length, range->buffer))
            missing[missing_count++] = *range;
    }
    if (missing_count > 0)
        read_and_decrypt(storage, missing, missing_count);
    pfree(missing);
}

/*
 * For small ranges, probing the page cache is much cheaper than opening a file of the disk cache.
 */
static bool is_small_cached_read(const YzChunkRange *ranges, int range_count)
{
    int64 bytes = 0;

    for (const YzChunkRange *range = ranges; range < ranges + range_count; range++) {
        bytes += range->length;
        if (bytes > SMALL_PREFETCH_BYTES ||
            !yz_page_cache_contains(range->chunk->path, range->offset, range->length))
            return false;
    }
    return true;
}

void yz_remote_prefetch(const YzStorageRef *storage, const YzChunkRange *ranges, int range_count)
{
    if (is_small_cached_read(ranges, range_count))
        return;

    FetchPlan plan = make_fetch_plan(ranges, range_count);

    if (plan.request_count > 0)
        yz_proxy_prefetch(plan.requests, plan.request_count, storage->io.request_class);
    free_fetch_plan(&plan);
}

void yz_remote_check_ready(void)
{
    yz_proxy_check_store();
    yz_location_history_check();
    yz_data_key_check_ready();
}

static const YzSmgrDriver remote_driver = {.api_version = YZ_SMGR_API_VERSION,
                                           .name = YZ_REMOTE_DRIVER,
                                           .place = allocate_object,
                                           .sync = yz_remote_sync,
                                           .release = yz_expire_index_insert};

void yz_remote_init(void)
{
    yz_data_key_init();
    yz_smgr_register_builtin(&remote_driver);
    yz_page_cache_init();
}
