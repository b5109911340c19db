/*
 * A buffer belongs to one table, command and subtransaction, and feeds a stripe writer. It is
 * flushed when its statement ends, or earlier if this backend reads its rows.
 *
 * Row numbers are reserved in the metapage, in batches that grow with the statement. If the table
 * has indexes, other backends can find a buffered row's number there. The buffer therefore inserts
 * a reservation mark for each batch before using it, which tells a uniqueness check which
 * transaction to wait for. Without indexes, unused numbers are returned at the flush.
 *
 * When a subtransaction commits, its buffers pass to the parent; when it aborts, they are
 * discarded. A buffer that a deeper subtransaction flushes is written under that subtransaction's
 * id. It is therefore retained until that level has committed into the owner's, and is flushed
 * again if the deeper level aborts.
 */
#include "am/write/write_buffer.h"

#include "access/relation.h"
#include "access/xact.h"
#include "lib/ilist.h"
#include "storage/predicate.h"
#include "utils/memutils.h"

#include "am/base/row_number.h"
#include "am/base/settings.h"
#include "am/base/write_counter.h"
#include "am/catalog/lookup_locks.h"
#include "am/catalog/publications.h"
#include "am/catalog/row_mark.h"
#include "am/catalog/row_mark_cache.h"
#include "am/write/spill_buffer.h"
#include "am/write/stripe_writer.h"
#include "base/bitmap.h"

/*
 * A command's first rows in an indexed table go directly to the delta store, so that a short
 * statement needs no reservation mark.
 */
static constexpr int UNBUFFERED_ROW_COUNT = 8;

/* Bounds on a batch of row numbers. The minimum applies if the batch needs a reservation mark. */
static constexpr int MIN_MARKED_ROWS = 64;
static constexpr int MAX_RESERVED_ROWS = 65536;
static constexpr int BUCKET_COUNT = 1024;

struct YzWriteBuffer {
    dlist_node link;
    dlist_node bucket_link;
    Oid relid;
    int64 storage;
    CommandId cid;
    int64 original_xid;
    int level; /* of the subtransaction that owns the rows */

    /* The level of the deeper subtransaction that has flushed the rows, or 0. */
    int flushed_at_level;

    bool is_indexed;          /* so row numbers need reservation marks */
    int unbuffered_row_count; /* how many more rows bypass the buffer */
    int64 added_row_count;
    int64 next_row; /* [next_row, row_limit) is reserved and unused */
    int64 row_limit;
    YzStripeWriter *writer; /* nullptr until a row is buffered */
};

static dlist_head all_buffers = DLIST_STATIC_INIT(all_buffers);
static dlist_head buckets[BUCKET_COUNT];
static CommandId bulk_cid = InvalidCommandId;

static dlist_head *get_bucket(Oid relid)
{
    return &buckets[relid % BUCKET_COUNT];
}

static void discard_buffer(YzWriteBuffer *buffer)
{
    dlist_delete(&buffer->link);
    dlist_delete(&buffer->bucket_link);
    if (buffer->writer)
        yz_stripe_writer_free(buffer->writer);
    pfree(buffer);
}

static void write_buffered_rows(YzWriteBuffer *buffer)
{
    Assert(buffer->writer != nullptr);

    Relation rel = relation_open(buffer->relid, NoLock);

    yz_stripe_writer_finish(buffer->writer, rel);

    /* A serializable reader that started after the insertion could not see the buffered rows. */
    CheckForSerializableConflictIn(rel, nullptr, InvalidBlockNumber);

    if (!buffer->is_indexed && buffer->next_row < buffer->row_limit) {
        yz_storage_return_rows(rel, buffer->next_row, buffer->row_limit);
        buffer->row_limit = buffer->next_row;
    }
    relation_close(rel, NoLock);
}

static void flush_buffer(YzWriteBuffer *buffer)
{
    int level = GetCurrentTransactionNestLevel();

    if (buffer->flushed_at_level != 0)
        return;
    if (buffer->writer)
        write_buffered_rows(buffer);
    if (buffer->writer && level > buffer->level)
        buffer->flushed_at_level = level;
    else
        discard_buffer(buffer);
}

static YzWriteBuffer *create_buffer(Relation rel, CommandId cid, int64 original_xid, bool is_bulk)
{
    yz_check_not_published(rel);
    yz_write_counter_mark_written();
    if (rel->rd_rel->relhasindex)
        yz_lock_lookup_catalogs();

    int64 storage = yz_storage_get_or_create_id(rel);
    YzWriteBuffer *buffer = MemoryContextAlloc(TopTransactionContext, sizeof(YzWriteBuffer));
    bool is_indexed = rel->rd_rel->relhasindex;

    is_bulk = is_bulk || cid == bulk_cid || yz_delta_threshold <= UNBUFFERED_ROW_COUNT;
    *buffer =
        (YzWriteBuffer){.relid = RelationGetRelid(rel),
                        .storage = storage,
                        .cid = cid,
                        .original_xid = original_xid,
                        .level = GetCurrentTransactionNestLevel(),
                        .is_indexed = is_indexed,
                        .unbuffered_row_count = is_indexed && !is_bulk ? UNBUFFERED_ROW_COUNT : 0};
    dlist_push_tail(&all_buffers, &buffer->link);
    dlist_push_tail(get_bucket(buffer->relid), &buffer->bucket_link);

    /* Assign a transaction id now, because the flush may run in parallel mode. */
    GetCurrentTransactionId();
    return buffer;
}

YzWriteBuffer *yz_write_buffer_get(Relation rel, CommandId cid, int64 original_xid, bool is_bulk)
{
    int level = GetCurrentTransactionNestLevel();
    dlist_mutable_iter iterator;

    dlist_foreach_modify (iterator, get_bucket(RelationGetRelid(rel))) {
        YzWriteBuffer *buffer = dlist_container(YzWriteBuffer, bucket_link, iterator.cur);

        if (buffer->relid != RelationGetRelid(rel) || buffer->level != level)
            continue;
        if (buffer->cid == cid && buffer->original_xid == original_xid)
            return buffer;

        /* Flush small buffers of other commands: a replication worker never ends a statement. */
        if (buffer->added_row_count <= UNBUFFERED_ROW_COUNT)
            flush_buffer(buffer);
    }
    return create_buffer(rel, cid, original_xid, is_bulk);
}

static void insert_reservation_marks(const YzWriteBuffer *buffer)
{
    for (int64 row = buffer->next_row; row < buffer->row_limit;) {
        YzRowMarkRecord reservation = {.kind = YZ_MARK_RESERVATION,
                                       .row_range = row / YZ_ROW_RANGE_ROWS};

        for (; row < buffer->row_limit && row / YZ_ROW_RANGE_ROWS == reservation.row_range; row++)
            yz_bitmap_set(reservation.row_bitmap, row % YZ_ROW_RANGE_ROWS);
        yz_mark_insert(buffer->storage, &reservation, buffer->cid, false);
    }
}

int64 yz_write_buffer_get_next_row(YzWriteBuffer *buffer, Relation rel)
{
    Assert(buffer->flushed_at_level == 0);
    Assert(buffer->next_row <= buffer->row_limit);
    if (buffer->next_row < buffer->row_limit)
        return buffer->next_row;

    bool should_mark = buffer->is_indexed && buffer->unbuffered_row_count == 0;
    int64 row_count =
        Min(Max(buffer->added_row_count, should_mark ? MIN_MARKED_ROWS : 1), MAX_RESERVED_ROWS);

    if (buffer->unbuffered_row_count > 0)
        row_count = 1;
    buffer->next_row = yz_storage_reserve_rows(rel, row_count);
    buffer->row_limit = buffer->next_row + row_count;
    if (should_mark)
        insert_reservation_marks(buffer);
    return buffer->next_row;
}

int64 yz_write_buffer_add(YzWriteBuffer *buffer, Relation rel, const YzRowImage *image)
{
    Assert(buffer->relid == RelationGetRelid(rel));

    int64 row = yz_write_buffer_get_next_row(buffer, rel);

    buffer->next_row++;
    buffer->added_row_count++;
    if (buffer->unbuffered_row_count > 0) {
        buffer->unbuffered_row_count--;
        yz_delta_insert(buffer->storage, row, buffer->original_xid, image, buffer->cid, 0);
        return row;
    }
    if (buffer->writer == nullptr) {
        MemoryContext old_context = MemoryContextSwitchTo(TopTransactionContext);

        buffer->writer = yz_stripe_writer_create(
            rel, &(YzWriterOptions){.cid = buffer->cid, .original_xid = buffer->original_xid});
        MemoryContextSwitchTo(old_context);
    }
    yz_stripe_writer_add(buffer->writer, rel, row, image);
    return row;
}

bool yz_write_buffers_have_row(Oid relid, int64 row, CommandId *cid)
{
    dlist_iter iterator;

    dlist_foreach (iterator, get_bucket(relid)) {
        const YzWriteBuffer *buffer = dlist_container(YzWriteBuffer, bucket_link, iterator.cur);

        if (buffer->relid == relid && buffer->writer && buffer->flushed_at_level == 0 &&
            yz_stripe_writer_has_row(buffer->writer, row)) {
            *cid = buffer->cid;
            return true;
        }
    }
    return false;
}

void yz_write_buffers_expect_bulk(CommandId cid)
{
    bulk_cid = cid;
}

bool yz_write_buffers_exist(void)
{
    return !dlist_is_empty(&all_buffers);
}

void yz_write_buffers_flush_table(Oid relid, CommandId cid)
{
    dlist_mutable_iter iterator;

    dlist_foreach_modify (iterator, get_bucket(relid)) {
        YzWriteBuffer *buffer = dlist_container(YzWriteBuffer, bucket_link, iterator.cur);

        if (buffer->relid == relid && buffer->cid < cid)
            flush_buffer(buffer);
    }
}

void yz_write_buffers_flush_since(CommandId cid)
{
    dlist_mutable_iter iterator;

    dlist_foreach_modify (iterator, &all_buffers) {
        YzWriteBuffer *buffer = dlist_container(YzWriteBuffer, link, iterator.cur);

        if (buffer->cid >= cid)
            flush_buffer(buffer);
    }
}

void yz_write_buffers_end_subtransaction(bool is_commit)
{
    int level = GetCurrentTransactionNestLevel();
    dlist_mutable_iter iterator;

    dlist_foreach_modify (iterator, &all_buffers) {
        YzWriteBuffer *buffer = dlist_container(YzWriteBuffer, link, iterator.cur);

        if (buffer->flushed_at_level == level)
            buffer->flushed_at_level = is_commit ? level - 1 : 0;
        if (buffer->level == level && is_commit)
            buffer->level--;
        if (buffer->level == level || buffer->flushed_at_level == buffer->level)
            discard_buffer(buffer);
    }
}

void yz_write_buffers_end_transaction(void)
{
    yz_spill_buffers_release_file(true);
    while (!dlist_is_empty(&all_buffers))
        discard_buffer(dlist_head_element(YzWriteBuffer, link, &all_buffers));
    bulk_cid = InvalidCommandId;
}
