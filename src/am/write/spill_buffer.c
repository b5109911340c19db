/*
 * A buffer is a list of slabs, each holding whole records. Spilling writes a slab to blocks of the
 * backend's one temporary file and frees its memory; later records start a new slab. The blocks of
 * cleared buffers are reused through a free list.
 */
#include "am/write/spill_buffer.h"

#include "lib/ilist.h"
#include "storage/buffile.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "am/base/settings.h"
#include "base/compat.h"

static constexpr size_t FIRST_SLAB_SIZE = 512;
static constexpr size_t MIN_SLAB_SIZE = 2 * (size_t)BLCKSZ;
static constexpr size_t MAX_SLAB_SIZE = 96 * (size_t)1024;

/*
 * Records, each preceded by its size. They are in `data`, or in `file_blocks` if that is nullptr.
 */
typedef struct Slab {
    dlist_node link;
    size_t capacity;
    size_t used_bytes;
    char *data;
    int32 *file_blocks;
} Slab;

struct YzSpillBuffer {
    dlist_node link;
    MemoryContext context;
    MemoryContextCallback reset_callback;
    dlist_head slabs;
    int64 record_count;
    size_t memory_bytes;
};

typedef struct SpillFile {
    BufFile *file;
    int32 block_count;
    int32 *free_blocks; /* has capacity for every block, so that freeing cannot fail */
    int32 free_count;
    int32 free_capacity;
} SpillFile;

static dlist_head all_buffers = DLIST_STATIC_INIT(all_buffers);
static size_t total_bytes;
static SpillFile spill_file;

static int32 get_slab_block_count(const Slab *slab)
{
    return (int32)((slab->used_bytes + BLCKSZ - 1) / BLCKSZ);
}

void yz_spill_buffer_clear(YzSpillBuffer *buffer)
{
    Assert(total_bytes >= buffer->memory_bytes);
    while (!dlist_is_empty(&buffer->slabs)) {
        Slab *slab = dlist_container(Slab, link, dlist_pop_head_node(&buffer->slabs));

        if (slab->data) {
            pfree(slab->data);
        } else {
            for (int32 i = 0; spill_file.file && i < get_slab_block_count(slab); i++)
                spill_file.free_blocks[spill_file.free_count++] = slab->file_blocks[i];
            pfree(slab->file_blocks);
        }
        pfree(slab);
    }
    total_bytes -= buffer->memory_bytes;
    buffer->record_count = 0;
    buffer->memory_bytes = 0;
}

static void unregister_buffer(void *argument)
{
    YzSpillBuffer *buffer = argument;

    yz_spill_buffer_clear(buffer);
    dlist_delete(&buffer->link);
}

YzSpillBuffer *yz_spill_buffer_create(void)
{
    YzSpillBuffer *buffer = palloc0(sizeof(YzSpillBuffer));

    buffer->context = CurrentMemoryContext;
    buffer->reset_callback = (MemoryContextCallback){.func = unregister_buffer, .arg = buffer};
    dlist_init(&buffer->slabs);
    dlist_push_tail(&all_buffers, &buffer->link);
    MemoryContextRegisterResetCallback(buffer->context, &buffer->reset_callback);
    return buffer;
}

void *yz_spill_buffer_append(YzSpillBuffer *buffer, size_t size)
{
    size_t record_size = sizeof(uint64) + MAXALIGN(size);
    Slab *slab =
        dlist_is_empty(&buffer->slabs) ? nullptr : dlist_tail_element(Slab, link, &buffer->slabs);

    if (slab == nullptr || slab->data == nullptr ||
        slab->capacity - slab->used_bytes < record_size) {
        size_t default_size =
            slab == nullptr ? FIRST_SLAB_SIZE : Max(buffer->memory_bytes / 4, MIN_SLAB_SIZE);

        slab = MemoryContextAllocZero(buffer->context, sizeof(Slab));
        slab->capacity = record_size > MIN_SLAB_SIZE
                             ? record_size
                             : Max(record_size, Min(default_size, MAX_SLAB_SIZE));
        slab->data = MemoryContextAllocHuge(buffer->context, slab->capacity);
        dlist_push_tail(&buffer->slabs, &slab->link);
        buffer->memory_bytes += slab->capacity;
        total_bytes += slab->capacity;
    }

    uint64 *header = (uint64 *)(slab->data + slab->used_bytes);
    *header = record_size;
    slab->used_bytes += record_size;
    buffer->record_count++;
    return header + 1;
}

void yz_spill_buffer_transfer(YzSpillBuffer *source, YzSpillBuffer *target)
{
    Assert(source != target && source->context == target->context);
    while (!dlist_is_empty(&source->slabs))
        dlist_push_tail(&target->slabs, dlist_pop_head_node(&source->slabs));
    target->record_count += source->record_count;
    target->memory_bytes += source->memory_bytes;
    source->record_count = 0;
    source->memory_bytes = 0;
}

/* Seeks to `blocks[index]`, and returns how many bytes of `slab` belong in that block. */
static size_t seek_slab_block(const Slab *slab, const int32 *blocks, int32 index)
{
    if (BufFileSeekBlock(spill_file.file, blocks[index]) != 0)
        ereport(ERROR, errcode_for_file_access(),
                errmsg("could not seek to block %d of the temporary file for write buffers",
                       blocks[index]));
    return Min(BLCKSZ, slab->used_bytes - (size_t)index * BLCKSZ);
}

static const char *read_slab(const Slab *slab)
{
    if (slab->data)
        return slab->data;

    char *data = MemoryContextAllocHuge(CurrentMemoryContext, slab->used_bytes);
    for (int32 i = 0; i < get_slab_block_count(slab); i++) {
        size_t length = seek_slab_block(slab, slab->file_blocks, i);

        BufFileReadExact(spill_file.file, data + (size_t)i * BLCKSZ, length);
    }
    return data;
}

const void **yz_spill_buffer_get_records(const YzSpillBuffer *buffer)
{
    const void **records = palloc(buffer->record_count * sizeof(void *));
    int64 count = 0;
    dlist_iter iterator;

    dlist_foreach (iterator, (dlist_head *)&buffer->slabs) {
        const Slab *slab = dlist_container(Slab, link, iterator.cur);
        const char *data = read_slab(slab);

        for (size_t offset = 0; offset < slab->used_bytes;
             offset += *(const uint64 *)(data + offset))
            records[count++] = data + offset + sizeof(uint64);
    }
    Assert(count == buffer->record_count);
    return records;
}

static void open_spill_file(void)
{
    MemoryContext old_context = MemoryContextSwitchTo(TopTransactionContext);
    ResourceOwner old_owner = CurrentResourceOwner;

    spill_file.free_blocks = palloc(0);
    CurrentResourceOwner = TopTransactionResourceOwner;
    spill_file.file = BufFileCreateTemp(false);
    CurrentResourceOwner = old_owner;
    MemoryContextSwitchTo(old_context);
}

static int32 allocate_file_block(void)
{
    if (spill_file.free_count > 0)
        return spill_file.free_blocks[--spill_file.free_count];
    if (spill_file.block_count == spill_file.free_capacity) {
        int32 capacity = Max(1024, spill_file.free_capacity * 2);

        spill_file.free_blocks = repalloc(spill_file.free_blocks, capacity * sizeof(int32));
        spill_file.free_capacity = capacity;
    }
    return spill_file.block_count++;
}

static void spill_slab(YzSpillBuffer *buffer, Slab *slab)
{
    Assert(slab->data != nullptr && spill_file.file != nullptr);

    static const char padding[BLCKSZ];
    int32 *blocks = MemoryContextAlloc(buffer->context, get_slab_block_count(slab) * sizeof(int32));

    for (int32 i = 0; i < get_slab_block_count(slab); i++) {
        blocks[i] = allocate_file_block();

        size_t length = seek_slab_block(slab, blocks, i);
        BufFileWrite(spill_file.file, slab->data + (size_t)i * BLCKSZ, length);
        BufFileWrite(spill_file.file, (char *)padding, BLCKSZ - length);
    }
    pfree(slab->data);
    slab->data = nullptr;
    slab->file_blocks = blocks;
    buffer->memory_bytes -= slab->capacity;
    total_bytes -= slab->capacity;
}

void yz_spill_buffers_enforce_limit(void)
{
    while (total_bytes > (size_t)yz_write_buffer_kb * 1024) {
        YzSpillBuffer *largest = dlist_head_element(YzSpillBuffer, link, &all_buffers);
        dlist_iter iterator;

        dlist_foreach (iterator, &all_buffers) {
            YzSpillBuffer *buffer = dlist_container(YzSpillBuffer, link, iterator.cur);

            if (buffer->memory_bytes > largest->memory_bytes)
                largest = buffer;
        }
        if (spill_file.file == nullptr)
            open_spill_file();
        dlist_foreach (iterator, &largest->slabs) {
            Slab *slab = dlist_container(Slab, link, iterator.cur);

            if (slab->data)
                spill_slab(largest, slab);
        }
    }
}

void yz_spill_buffers_release_file(bool is_transaction_end)
{
    if (spill_file.file == nullptr || (!is_transaction_end && !dlist_is_empty(&all_buffers)))
        return;
    if (!is_transaction_end) {
        BufFileClose(spill_file.file);
        pfree(spill_file.free_blocks);
    }
    spill_file = (SpillFile){};
}
