/*
 * Relies on RmgrTable being writable, and on the callbacks of ReorderBuffer. Core has no hook to
 * filter changes. The heap resource manager's decoding routine is the one place that has the
 * decoding context, so this file wraps it, and from there wraps the reorder buffer's callbacks.
 */
#include "base/internals/decoding_filter.h"

#include "access/heapam_xlog.h"
#include "access/xlog_internal.h"
#include "replication/decode.h"
#include "replication/logical.h"
#include "utils/memutils.h"

#include "base/compat.h"

/* Skipped changes between two chances for a walsender to send a keepalive. */
#define PROGRESS_INTERVAL 1024

static void (*next_decode)(LogicalDecodingContext *context, XLogRecordBuffer *record);
static YzDecodingFilter is_relation_hidden;
static ReorderBufferApplyChangeCB next_apply_change;
static ReorderBufferStreamChangeCB next_stream_change;

/* The files of this database whose latest speculative insertion was hidden. */
static List *hidden_files;

static void count_skipped_change(const ReorderBuffer *buffer)
{
    static uint32 skipped_count;

    if (++skipped_count % PROGRESS_INTERVAL == 0)
        OutputPluginUpdateProgress(buffer->private_data, false);
}

static void apply_change(ReorderBuffer *buffer, ReorderBufferTXN *transaction, Relation relation,
                         ReorderBufferChange *change)
{
    if (is_relation_hidden(transaction->xid, relation))
        count_skipped_change(buffer);
    else
        next_apply_change(buffer, transaction, relation, change);
}

static void stream_change(ReorderBuffer *buffer, ReorderBufferTXN *transaction, Relation relation,
                          ReorderBufferChange *change)
{
    if (is_relation_hidden(transaction->xid, relation))
        count_skipped_change(buffer);
    else
        next_stream_change(buffer, transaction, relation, change);
}

static void wrap_change_callbacks(ReorderBuffer *buffer)
{
    if (buffer->apply_change == apply_change)
        return;
    next_apply_change = buffer->apply_change;
    next_stream_change = buffer->stream_change;
    buffer->apply_change = apply_change;
    buffer->stream_change = stream_change;
}

static void set_file_hidden(const RelFileLocator *file, bool is_hidden)
{
    ListCell *cell;

    foreach (cell, hidden_files) {
        if (memcmp(lfirst(cell), file, sizeof(*file)) != 0)
            continue;
        if (!is_hidden) {
            pfree(lfirst(cell));
            hidden_files = list_delete_cell(hidden_files, cell);
        }
        return;
    }
    if (is_hidden) {
        MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

        hidden_files = lappend(hidden_files, memcpy(palloc(sizeof(*file)), file, sizeof(*file)));
        MemoryContextSwitchTo(caller);
    }
}

static bool is_file_hidden(const RelFileLocator *file)
{
    ListCell *cell;

    foreach (cell, hidden_files) {
        if (memcmp(lfirst(cell), file, sizeof(*file)) == 0)
            return true;
    }
    return false;
}

/*
 * Version 1.0 logged the confirmation of a hidden speculative insertion. The reorder buffer raises
 * an error on a confirmation without its insertion, so the slot could never pass that record.
 */
static bool is_hidden_confirmation(XLogReaderState *record)
{
    uint8 operation = XLogRecGetInfo(record) & XLOG_HEAP_OPMASK;
    uint8 flags =
        operation == XLOG_HEAP_INSERT ? ((xl_heap_insert *)XLogRecGetData(record))->flags : 0;
    RelFileLocator file;

    if (operation != XLOG_HEAP_CONFIRM && !(flags & XLH_INSERT_IS_SPECULATIVE))
        return false;
    XLogRecGetBlockTag(record, 0, &file, nullptr, nullptr);
    if (operation == XLOG_HEAP_CONFIRM)
        return is_file_hidden(&file);
    set_file_hidden(&file, !(flags & XLH_INSERT_CONTAINS_NEW_TUPLE));
    return false;
}

static void decode_heap_record(LogicalDecodingContext *context, XLogRecordBuffer *buffer)
{
    wrap_change_callbacks(context->reorder);
    if (!is_hidden_confirmation(buffer->record))
        next_decode(context, buffer);
}

void yz_set_decoding_filter(YzDecodingFilter filter)
{
    Assert(filter != nullptr && is_relation_hidden == nullptr);
    is_relation_hidden = filter;
    next_decode = RmgrTable[RM_HEAP_ID].rm_decode;
    RmgrTable[RM_HEAP_ID].rm_decode = decode_heap_record;
}
