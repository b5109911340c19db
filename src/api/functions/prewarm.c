/* yezzey_prewarm: copies a table's objects to the disk cache. */
#include "postgres.h"

#include "access/table.h"
#include "funcapi.h"
#include "utils/lsyscache.h"

#include "am/base/metapage.h"
#include "api/functions/arguments.h"
#include "api/functions/shards.h"
#include "api/tables.h"
#include "catalog/virtual_index.h"
#include "proxy_client/client.h"

/* The number of objects in one request, which YProxy fetches in parallel. */
static constexpr int MAX_BATCH_OBJECTS = 64;

typedef struct PrewarmBatch {
    Oid relid; /* for error messages */
    int object_count;
    YzObjectRange objects[MAX_BATCH_OBJECTS];
    char paths[MAX_BATCH_OBJECTS][YZ_CHUNK_PATH_SIZE];
} PrewarmBatch;

static void fetch_batch(PrewarmBatch *batch)
{
    YzProxyError error;

    if (batch->object_count > 0 && !yz_proxy_prewarm(batch->objects, batch->object_count, &error))
        yz_proxy_raise_error(&error, get_rel_name(batch->relid));
    batch->object_count = 0;
}

static void add_object(PrewarmBatch *batch, const YzChunk *chunk)
{
    Assert(batch->object_count < MAX_BATCH_OBJECTS);

    char *path = batch->paths[batch->object_count];

    strlcpy(path, chunk->path, YZ_CHUNK_PATH_SIZE);
    batch->objects[batch->object_count++] =
        (YzObjectRange){path, chunk->stored_bytes, 0, chunk->stored_bytes, nullptr};
    if (batch->object_count == MAX_BATCH_OBJECTS)
        fetch_batch(batch);
}

static void add_leaf_objects(PrewarmBatch *batch, Oid leaf_relid)
{
    Relation rel = table_open(leaf_relid, NoLock);
    int64 storage = yz_storage_get_id(rel);
    List *chunks = storage == YZ_NO_STORAGE ? NIL : yz_chunk_list(storage);
    ListCell *cell;

    table_close(rel, NoLock);
    foreach (cell, chunks) {
        if (yz_chunk_has_driver(lfirst(cell), YZ_REMOTE_DRIVER))
            add_object(batch, lfirst(cell));
    }
    list_free_deep(chunks);
}

PG_FUNCTION_INFO_V1(yz_prewarm);
Datum yz_prewarm(PG_FUNCTION_ARGS)
{
    int next_argument;
    PrewarmBatch batch = {.relid = yz_get_table_argument(fcinfo, YZ_TABLE_READ, &next_argument)};
    ListCell *cell;

    if (yz_forward_to_shards(fcinfo, batch.relid, next_argument))
        PG_RETURN_VOID();
    if (!yz_proxy_cache_is_enabled())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cannot prewarm table \"%s\" because the disk cache is disabled",
                       get_rel_name(batch.relid)),
                errhint("Set yezzey.cache_size and reload the configuration."));

    foreach (cell, yz_table_list_leaves(batch.relid, AccessShareLock))
        add_leaf_objects(&batch, lfirst_oid(cell));
    fetch_batch(&batch);
    PG_RETURN_VOID();
}
