/*
 * An insert adds the row to a write buffer. A speculative insert goes directly to the delta store,
 * where other backends can see its token. A delete writes a tombstone. An update writes a tombstone
 * that names the row's next version, and then inserts that version. See row_lock.c for the locking.
 */
#include "am/tableam/modify.h"

#include "pgstat.h"
#include "storage/predicate.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "am/base/row_number.h"
#include "am/base/write_counter.h"
#include "am/catalog/lookup_locks.h"
#include "am/catalog/publications.h"
#include "am/mvcc/row_lock.h"
#include "am/mvcc/visibility.h"
#include "am/read/slot.h"
#include "am/write/frozen_rewrite.h"
#include "am/write/write_buffer.h"
#include "base/fault_injection.h"

/* Reset after each row. One context is enough, because this file runs no user code. */
static MemoryContext row_context;

/*
 * A pending speculative insertion. They can nest, since an index expression may run one. If a slot
 * has been overwritten, the row is looked up instead.
 */
typedef struct Speculation {
    uint32 token;
    ItemPointerData delta_tid;
} Speculation;

static constexpr int SPECULATION_SLOT_COUNT = 64;
static Speculation speculations[SPECULATION_SLOT_COUNT];

static MemoryContext enter_row_context(void)
{
    if (row_context == nullptr)
        row_context =
            AllocSetContextCreate(TopMemoryContext, "yezzey write", ALLOCSET_DEFAULT_SIZES);
    return MemoryContextSwitchTo(row_context);
}

static void leave_row_context(MemoryContext old_context)
{
    MemoryContextSwitchTo(old_context);
    MemoryContextReset(row_context);
}

static YzRowImage *form_image(Relation rel, TupleTableSlot *slot)
{
    slot_getallattrs(slot);
    return yz_row_image_form(slot->tts_tupleDescriptor, slot->tts_values, slot->tts_isnull);
}

static void insert_rows(Relation rel, TupleTableSlot **slots, int slot_count, CommandId cid,
                        YzInsertOptions options, bool is_bulk)
{
    bool is_frozen = (options & TABLE_INSERT_FROZEN) || yz_is_frozen_rewrite(rel);

    for (int i = 0; i < slot_count; i++) {
        MemoryContext old_context = enter_row_context();
        YzRowImage *image = form_image(rel, slots[i]);
        YzWriteBuffer *buffer = yz_write_buffer_get(
            rel, cid, is_frozen ? YZ_FROZEN_ORIGINAL_XID : YZ_NO_ORIGINAL_XID, is_bulk);

        yz_slot_mark_written(slots[i], rel, yz_write_buffer_add(buffer, rel, image), cid, false);
        leave_row_context(old_context);
    }
    CheckForSerializableConflictIn(rel, nullptr, InvalidBlockNumber);
    pgstat_count_heap_insert(rel, slot_count);
}

void yz_tuple_insert(Relation rel, TupleTableSlot *slot, CommandId cid, YzInsertOptions options,
                     BulkInsertState bulk_state)
{
    insert_rows(rel, &slot, 1, cid, options, bulk_state != nullptr);
}

void yz_multi_insert(Relation rel, TupleTableSlot **slots, int slot_count, CommandId cid,
                     YzInsertOptions options, BulkInsertState)
{
    insert_rows(rel, slots, slot_count, cid, options, true);
}

void yz_finish_bulk_insert(Relation rel, YzInsertOptions)
{
    if (!rel->rd_rel->relispartition)
        yz_write_buffers_flush_table(RelationGetRelid(rel), InvalidCommandId);
}

static void prepare_to_change(Relation rel)
{
    yz_check_not_published(rel);
    yz_write_counter_mark_written();
}

void yz_tuple_insert_speculative(Relation rel, TupleTableSlot *slot, CommandId cid, YzInsertOptions,
                                 BulkInsertState, uint32 token)
{
    MemoryContext old_context = enter_row_context();

    prepare_to_change(rel);
    yz_lock_lookup_catalogs();

    YzRowImage *image = form_image(rel, slot);
    int64 storage = yz_storage_get_or_create_id(rel);
    int64 row = yz_storage_reserve_rows(rel, 1);

    speculations[token % SPECULATION_SLOT_COUNT] =
        (Speculation){token, yz_delta_insert(storage, row, YZ_NO_ORIGINAL_XID, image, cid, token)};
    yz_slot_mark_written(slot, rel, row, cid, false);
    CheckForSerializableConflictIn(rel, nullptr, InvalidBlockNumber);
    pgstat_count_heap_insert(rel, 1);
    leave_row_context(old_context);
}

void yz_tuple_complete_speculative(Relation rel, TupleTableSlot *slot, uint32 token, bool succeeded)
{
    Assert(ItemPointerIsValid(&slot->tts_tid));

    const Speculation *speculation = &speculations[token % SPECULATION_SLOT_COUNT];

    yz_delta_end_speculation(speculation->token == token
                                 ? speculation->delta_tid
                                 : yz_row_lookup(rel, yz_tid_to_row(&slot->tts_tid)).delta_tid,
                             succeeded);
    if (!succeeded)
        pgstat_count_heap_delete(rel);
}

/* Returns true if the row does not exist, or was inserted by command `cid` or a later one. */
static bool is_invisible(const YzRowLocation *location, CommandId cid)
{
    return location->kind == YZ_ROW_NOT_FOUND ||
           (location->inserter.status == YZ_XACT_CURRENT && !location->moved &&
            location->inserter.cid >= cid);
}

[[noreturn]] static void report_invisible_row(Relation rel, const ItemPointerData *tid)
{
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("attempted to modify invisible row (%u,%u) of table \"%s\"",
                   ItemPointerGetBlockNumberNoCheck(tid), ItemPointerGetOffsetNumberNoCheck(tid),
                   RelationGetRelationName(rel)));
}

static YzRowLocation find_row_to_change(Relation rel, ItemPointer tid, CommandId cid)
{
    if (IsInParallelMode())
        ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
                errmsg("cannot modify rows of table \"%s\" during a parallel operation",
                       RelationGetRelationName(rel)));
    prepare_to_change(rel);

    YzRowLocation location = yz_row_lookup(rel, yz_tid_to_row(tid));

    if (is_invisible(&location, cid))
        report_invisible_row(rel, tid);
    return location;
}

/* Locks the row of `request` and adds a tombstone of `kind`, unless `crosscheck` cannot see it. */
static TM_Result write_tombstone(YzRowLockRequest *request, YzRowMarkKind kind, int64 next_version,
                                 Snapshot crosscheck, TM_FailureData *failure)
{
    Assert(yz_mark_is_tombstone(kind));

    ItemPointerData tid = yz_row_to_tid(request->row);
    TM_Result result = yz_row_lock_acquire(request, failure);
    YzRowLocation location;

    if (result == TM_Invisible)
        report_invisible_row(request->rel, &tid);
    if (result != TM_Ok)
        return result == TM_WouldBlock ? TM_BeingModified : result;
    yz_inject_fault("before-tombstone-insert");
    if (crosscheck != InvalidSnapshot &&
        !yz_row_is_visible(request->rel, request->row, crosscheck, &location, nullptr))
        result = TM_Updated;
    else
        yz_row_lock_add_mark(request, kind, next_version);
    yz_row_lock_release(request);

    /* A reader whose predicate lock comes after this check will find the tombstone. */
    if (result == TM_Ok)
        CheckForSerializableConflictIn(request->rel, &tid, ItemPointerGetBlockNumber(&tid));
    return result;
}

TM_Result yz_tuple_delete(Relation rel, ItemPointer tid, CommandId cid, YZ_DELETE_PARAMETERS)
{
    MemoryContext old_context = enter_row_context();
    YzRowLockRequest request = {.rel = rel,
                                .row = find_row_to_change(rel, tid, cid).row,
                                .cid = cid,
                                .mode = LockTupleExclusive,
                                .wait_policy = wait ? LockWaitBlock : LockWaitSkip,
                                .operation = XLTW_Delete};
    TM_Result result = write_tombstone(
        &request, yz_is_changing_partition() ? YZ_MARK_CHANGED_PARTITION : YZ_MARK_DELETED,
        YZ_NO_ROW, crosscheck, failure);

    if (result == TM_Ok)
        pgstat_count_heap_delete(rel);
    leave_row_context(old_context);
    return result;
}

/* Returns true if `new_slot` changes a column that a foreign key could reference. */
static bool is_key_changed(Relation rel, YzRowLocation *old_location,
                           const TupleTableSlot *new_slot)
{
    Bitmapset *varattnos = RelationGetIndexAttrBitmap(rel, INDEX_ATTR_BITMAP_KEY);
    Bitmapset *key_columns = yz_columns_from_varattnos(varattnos);
    TupleDesc desc = RelationGetDescr(rel);

    if (key_columns == nullptr)
        return false;

    YzRowFetchRequest request = {.desc = desc,
                                 .required_columns = key_columns,
                                 .end_index = bms_prev_member(key_columns, -1),
                                 .values = palloc(desc->natts * sizeof(Datum)),
                                 .nulls = palloc(desc->natts)};

    yz_row_location_fetch(rel, old_location, &request);
    for (int column = -1; (column = bms_next_member(key_columns, column)) >= 0;) {
        const FormData_pg_attribute *attribute = TupleDescAttr(desc, column - 1);

        if (request.nulls[column - 1] != new_slot->tts_isnull[column - 1])
            return true;
        if (!request.nulls[column - 1] &&
            !datum_image_eq(request.values[column - 1], new_slot->tts_values[column - 1],
                            attribute->attbyval, attribute->attlen))
            return true;
    }
    return false;
}

TM_Result yz_tuple_update(Relation rel, ItemPointer tid, TupleTableSlot *slot, CommandId cid,
                          YZ_UPDATE_SNAPSHOT_PARAMETERS, Snapshot crosscheck, bool wait,
                          TM_FailureData *failure, LockTupleMode *mode,
                          TU_UpdateIndexes *update_indexes)
{
    MemoryContext old_context = enter_row_context();
    YzRowImage *image = form_image(rel, slot);
    YzRowLocation old_location = find_row_to_change(rel, tid, cid);
    bool has_key_change = is_key_changed(rel, &old_location, slot);

    *mode = has_key_change ? LockTupleExclusive : LockTupleNoKeyExclusive;

    YzWriteBuffer *buffer = yz_write_buffer_get(rel, cid, YZ_NO_ORIGINAL_XID, false);
    YzRowLockRequest request = {.rel = rel,
                                .row = old_location.row,
                                .cid = cid,
                                .mode = *mode,
                                .wait_policy = wait ? LockWaitBlock : LockWaitSkip,
                                .operation = XLTW_Update};
    TM_Result result =
        write_tombstone(&request, has_key_change ? YZ_MARK_KEY_UPDATED : YZ_MARK_UPDATED,
                        yz_write_buffer_get_next_row(buffer, rel), crosscheck, failure);

    if (result == TM_Ok) {
        yz_slot_mark_written(slot, rel, yz_write_buffer_add(buffer, rel, image), cid,
                             request.own_mode != YZ_NOT_LOCKED);
        CheckForSerializableConflictIn(rel, nullptr, InvalidBlockNumber);
        yz_count_update(rel);
    }
    *update_indexes = result == TM_Ok ? TU_All : TU_None;
    leave_row_context(old_context);
    return result;
}

static TM_Result lock_one_version(YzRowLockRequest *request, TM_FailureData *failure)
{
    TM_Result result = yz_row_lock_acquire(request, failure);

    if (result != TM_Ok)
        return result;
    if (request->own_mode < (int)request->mode)
        yz_row_lock_add_mark(request, (YzRowMarkKind)request->mode, YZ_NO_ROW);
    yz_row_lock_release(request);
    return TM_Ok;
}

/* FOR KEY SHARE is compatible with non-key updates, but must then lock the later versions too. */
static TM_Result lock_version_chain(YzRowLockRequest request, uint8 flags, TM_FailureData *failure)
{
    TM_Result result = lock_one_version(&request, failure);
    YzRowMark first_tombstone = request.tombstone;

    if (result != TM_Ok || !(flags & TUPLE_LOCK_FLAG_LOCK_UPDATE_IN_PROGRESS))
        return result;
    while (result == TM_Ok && request.tombstone.next_version != YZ_NO_ROW) {
        request.row = request.tombstone.next_version;
        request.operation = XLTW_LockUpdated;
        result = lock_one_version(&request, failure);
    }
    if (result == TM_Ok || result == TM_SelfModified || result == TM_Invisible)
        return TM_Ok;
    failure->ctid = yz_row_to_tid(first_tombstone.next_version);
    failure->xmax = first_tombstone.xact.xid;
    return result;
}

/*
 * Sets `failure->cmax` to this transaction's last command, possibly a trigger's, that updated `row`
 * or a later version. Returns TM_Deleted if the last version was deleted.
 */
static TM_Result follow_own_changes(Relation rel, int64 row, TM_FailureData *failure)
{
    for (;;) {
        YzRowMark tombstone = yz_row_get_tombstone(rel, row);

        if (tombstone.xact.status != YZ_XACT_CURRENT)
            return TM_SelfModified;
        if (tombstone.next_version == YZ_NO_ROW)
            return TM_Deleted;
        failure->cmax = tombstone.xact.cid;
        row = tombstone.next_version;
    }
}

TM_Result yz_tuple_lock(Relation rel, ItemPointer tid, Snapshot, TupleTableSlot *slot,
                        CommandId cid, LockTupleMode mode, LockWaitPolicy wait, uint8 flags,
                        TM_FailureData *failure)
{
    MemoryContext old_context = enter_row_context();
    YzRowLockRequest request = {.rel = rel,
                                .row = yz_tid_to_row(tid),
                                .cid = cid,
                                .mode = mode,
                                .wait_policy = wait,
                                .operation = XLTW_Lock};
    YzRowLocation location = yz_row_lookup(rel, request.row);
    TM_Result result = TM_Invisible;

    failure->traversed = false;
    while (!is_invisible(&location, cid)) {
        result = lock_version_chain(request, flags, failure);
        if (result != TM_Updated || !(flags & TUPLE_LOCK_FLAG_FIND_LAST_VERSION))
            break;
        if (ItemPointerIndicatesMovedPartitions(&failure->ctid))
            ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                    errmsg("tuple to be locked was already moved to another partition due to "
                           "concurrent update"));
        failure->traversed = true;
        *tid = failure->ctid;
        request.row = yz_tid_to_row(tid);
        location = yz_row_lookup(rel, request.row);
        result = TM_Deleted;
    }
    if (result == TM_SelfModified && failure->traversed)
        result = follow_own_changes(rel, request.row, failure);
    leave_row_context(old_context);
    if (location.kind == YZ_ROW_NOT_FOUND)
        return TM_Deleted;
    yz_slot_store_location(slot, rel, &location);
    return result;
}
