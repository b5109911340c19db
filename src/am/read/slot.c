#include "am/read/slot.h"

#include "access/sysattr.h"
#include "access/xact.h"
#include "optimizer/optimizer.h"
#include "utils/memutils.h"

#include "am/base/relation_kind.h"
#include "am/base/row_number.h"
#include "base/compat.h"

/* Where the values that have not been read yet come from. */
typedef enum ValueProvider {
    PROVIDER_NONE,
    PROVIDER_READER,
    PROVIDER_LOCATION
} ValueProvider;

typedef struct LazySlot {
    VirtualTupleTableSlot virtual;
    const Bitmapset *required_columns;
    MemoryContext values_context;

    Relation rel; /* nullptr unless the slot holds a table's row */
    ValueProvider provider;
    YzReader *reader;
    uint32 batch_row;
    YzRowLocation location; /* with PROVIDER_READER, load_inserter sets its inserter */
    bool is_locked;         /* the row is the new version of one that this transaction locked */
} LazySlot;

static void init_slot(TupleTableSlot *)
{
}

static void release_slot(TupleTableSlot *base)
{
    LazySlot *slot = (LazySlot *)base;

    if (slot->values_context)
        MemoryContextDelete(slot->values_context);
    slot->values_context = nullptr;
}

static void clear_slot(TupleTableSlot *base)
{
    LazySlot *slot = (LazySlot *)base;

    TTSOpsVirtual.clear(base);
    if (slot->values_context && !slot->values_context->isReset)
        MemoryContextReset(slot->values_context);
    slot->rel = nullptr;
    slot->provider = PROVIDER_NONE;
    slot->is_locked = false;
}

/* Reads at least the first `column_count` columns, and returns how many are now valid. */
static int read_from_location(LazySlot *slot, int column_count)
{
    TupleTableSlot *base = &slot->virtual.base;
    int total_column_count = base->tts_tupleDescriptor->natts;

    /* Each fetch may cost a round trip, so read all required columns at once if they are known. */
    YzRowFetchRequest request = {.desc = base->tts_tupleDescriptor,
                                 .required_columns = slot->required_columns,
                                 .start_index = base->tts_nvalid,
                                 .end_index =
                                     slot->required_columns ? total_column_count : column_count,
                                 .values = base->tts_values,
                                 .nulls = base->tts_isnull};

    yz_row_location_fetch(slot->rel, &slot->location, &request);
    if (slot->location.kind == YZ_ROW_IN_STRIPE && yz_is_column_relation(slot->rel))
        return request.end_index;
    return total_column_count;
}

static void read_values(TupleTableSlot *base, int column_count)
{
    LazySlot *slot = (LazySlot *)base;

    if (slot->provider == PROVIDER_NONE)
        elog(ERROR, "cannot read values from an empty slot");
    if (unlikely(slot->values_context == nullptr))
        slot->values_context =
            AllocSetContextCreate(base->tts_mcxt, "yezzey row", ALLOCSET_START_SMALL_SIZES);

    MemoryContext old_context = MemoryContextSwitchTo(slot->values_context);

    if (slot->provider == PROVIDER_READER)
        yz_reader_get_row(slot->reader, slot->batch_row, slot->required_columns, base->tts_nvalid,
                          &column_count, base->tts_values, base->tts_isnull);
    else
        column_count = read_from_location(slot, column_count);
    base->tts_nvalid = (AttrNumber)column_count;
    MemoryContextSwitchTo(old_context);
}

static void load_inserter(LazySlot *slot)
{
    if (slot->provider == PROVIDER_READER)
        slot->location.inserter =
            yz_reader_get_inserter(slot->reader, slot->batch_row, &slot->location.moved);
}

static void require_table_row(const LazySlot *slot)
{
    if (slot->rel == nullptr)
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("cannot retrieve a system column in this context"));
}

YzXactInfo yz_slot_get_last_inserter(TupleTableSlot *base)
{
    Assert(base->tts_ops == &yz_slot_ops);

    LazySlot *slot = (LazySlot *)base;

    require_table_row(slot);
    load_inserter(slot);
    return slot->location.inserter;
}

YzXactInfo yz_slot_get_original_inserter(TupleTableSlot *base)
{
    const LazySlot *slot = (LazySlot *)base;
    YzXactInfo last_inserter = yz_slot_get_last_inserter(base);

    return slot->location.moved
               ? yz_row_get_original_inserter(slot->rel, yz_tid_to_row(&base->tts_tid))
               : last_inserter;
}

static TransactionId read_xmax(const LazySlot *slot)
{
    require_table_row(slot);
    if (slot->is_locked)
        return slot->location.inserter.xid;

    YzRowMark tombstone =
        yz_row_get_tombstone(slot->rel, yz_tid_to_row(&slot->virtual.base.tts_tid));
    return tombstone.xact.status == YZ_XACT_NONE ? InvalidTransactionId : tombstone.xact.xid;
}

static Datum read_system_column(TupleTableSlot *base, int column, bool *isnull)
{
    *isnull = false;
    if (column == MaxTransactionIdAttributeNumber)
        return TransactionIdGetDatum(read_xmax((LazySlot *)base));

    YzXactInfo inserter = yz_slot_get_original_inserter(base);
    if (column == MinTransactionIdAttributeNumber)
        return TransactionIdGetDatum(inserter.xid);
    return CommandIdGetDatum(inserter.cid);
}

[[maybe_unused]] static bool is_own_row(TupleTableSlot *base)
{
    return yz_slot_get_original_inserter(base).status == YZ_XACT_CURRENT;
}

static void materialize_slot(TupleTableSlot *base)
{
    LazySlot *slot = (LazySlot *)base;

    slot_getallattrs(base);
    load_inserter(slot);
    slot->provider = PROVIDER_NONE;
    TTSOpsVirtual.materialize(base);
}

static void copy_slot(TupleTableSlot *base, TupleTableSlot *source_base)
{
    LazySlot *slot = (LazySlot *)base;
    LazySlot *source = (LazySlot *)source_base;

    /* The source may point into this slot's values, which therefore stay until it is cleared. */
    TTSOpsVirtual.copyslot(base, source_base);
    slot->provider = PROVIDER_NONE;
    slot->rel = nullptr;
    if (source_base->tts_ops == &yz_slot_ops) {
        load_inserter(source);
        base->tts_tid = source_base->tts_tid;
        slot->rel = source->rel;
        slot->location = source->location;
        slot->is_locked = source->is_locked;
    }
}

static HeapTuple copy_as_heap_tuple(TupleTableSlot *base)
{
    LazySlot *slot = (LazySlot *)base;

    slot_getallattrs(base);

    HeapTuple tuple =
        heap_form_tuple(base->tts_tupleDescriptor, base->tts_values, base->tts_isnull);

    /* Some server versions form a composite datum header, which overlays xmin and xmax. */
    tuple->t_data->t_infomask &= ~HEAP_XMAX_COMMITTED;
    tuple->t_data->t_infomask |= HEAP_XMAX_INVALID;
    tuple->t_self = base->tts_tid;
    tuple->t_tableOid = base->tts_tableOid;
    if (slot->rel) {
        load_inserter(slot);
        HeapTupleHeaderSetXmin(tuple->t_data, slot->location.moved ? FrozenTransactionId
                                                                   : slot->location.inserter.xid);
        HeapTupleHeaderSetXmax(tuple->t_data, InvalidTransactionId);
        HeapTupleHeaderSetCmin(tuple->t_data, slot->location.inserter.cid);
    }
    return tuple;
}

static MinimalTuple copy_as_minimal_tuple(TupleTableSlot *base YZ_MINIMAL_TUPLE_PARAMETER)
{
    slot_getallattrs(base);
    return TTSOpsVirtual.copy_minimal_tuple(base YZ_MINIMAL_TUPLE_ARGUMENT);
}

const TupleTableSlotOps yz_slot_ops = {.base_slot_size = sizeof(LazySlot),
                                       .init = init_slot,
                                       .release = release_slot,
                                       .clear = clear_slot,
                                       .getsomeattrs = read_values,
                                       .getsysattr = read_system_column,
                                       .materialize = materialize_slot,
                                       .copyslot = copy_slot,
                                       .copy_heap_tuple = copy_as_heap_tuple,
                                       .copy_minimal_tuple = copy_as_minimal_tuple,
                                       YZ_SLOT_OWNERSHIP_CALLBACK(is_own_row)};

void yz_slot_set_required_columns(TupleTableSlot *slot, const Bitmapset *columns)
{
    Assert(slot->tts_ops == &yz_slot_ops);
    ((LazySlot *)slot)->required_columns = columns;
}

const Bitmapset *yz_slot_get_required_columns(const TupleTableSlot *slot)
{
    return slot->tts_ops == &yz_slot_ops ? ((const LazySlot *)slot)->required_columns : nullptr;
}

Bitmapset *yz_get_used_columns(Node *expressions, Index varno)
{
    Bitmapset *varattnos = nullptr;

    pull_varattnos(expressions, varno, &varattnos);
    return yz_columns_from_varattnos(varattnos);
}

Bitmapset *yz_columns_from_varattnos(const Bitmapset *varattnos)
{
    Bitmapset *columns = nullptr;

    for (int member = -1; (member = bms_next_member(varattnos, member)) >= 0;) {
        int column = member + FirstLowInvalidHeapAttributeNumber;

        if (column == InvalidAttrNumber)
            return nullptr;
        if (column > 0)
            columns = bms_add_member(columns, column);
    }
    return columns;
}

static LazySlot *begin_store(TupleTableSlot *base, Relation rel, ItemPointerData tid,
                             ValueProvider provider)
{
    LazySlot *slot = (LazySlot *)base;

    if (unlikely(base->tts_ops != &yz_slot_ops))
        elog(ERROR, "cannot store a row of table \"%s\" in a slot of another type",
             RelationGetRelationName(rel));
    clear_slot(base);
    base->tts_flags &= ~TTS_FLAG_EMPTY;
    base->tts_tid = tid;
    base->tts_tableOid = RelationGetRelid(rel);
    slot->rel = rel;
    slot->provider = provider;
    return slot;
}

void yz_slot_store_batch_row(TupleTableSlot *base, Relation rel, YzReader *reader, uint32 row)
{
    LazySlot *slot = begin_store(base, rel, yz_reader_get_tid(reader, row), PROVIDER_READER);

    slot->reader = reader;
    slot->batch_row = row;
}

void yz_slot_store_location(TupleTableSlot *base, Relation rel, const YzRowLocation *location)
{
    Assert(location->kind != YZ_ROW_NOT_FOUND);
    begin_store(base, rel, yz_row_to_tid(location->row), PROVIDER_LOCATION)->location = *location;
}

void yz_slot_mark_written(TupleTableSlot *base, Relation rel, int64 row, CommandId cid,
                          bool is_locked)
{
    LazySlot *slot = (LazySlot *)base;

    base->tts_tid = yz_row_to_tid(row);
    base->tts_tableOid = RelationGetRelid(rel);
    if (base->tts_ops != &yz_slot_ops)
        return;
    slot->rel = rel;
    slot->provider = PROVIDER_NONE;
    slot->location.inserter = (YzXactInfo){YZ_XACT_CURRENT, GetCurrentTransactionId(), cid};
    slot->location.moved = false;
    slot->is_locked = is_locked;
}
