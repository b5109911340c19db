/* Copies tuples into arrays by column. A column becomes a vector only when it is read. */
#include "postgres.h"

#include "base/compat.h"
#include "exec/vector/batch_builder.h"

static constexpr int MAX_BATCH_ROWS = 1024;
static constexpr Size MAX_VARLENA_BYTES = (Size)1024 * 1024;

YzBatchBuilder *yz_batch_builder_create(TupleDesc descriptor)
{
    YzBatchBuilder *builder = palloc0(sizeof(YzBatchBuilder));

    builder->column_count = descriptor->natts;
    builder->types = palloc(sizeof(YzType) * builder->column_count);
    builder->values = palloc(sizeof(Datum *) * builder->column_count);
    builder->nulls = palloc(sizeof(uint8 *) * builder->column_count);
    builder->arena = yz_arena_create();
    for (int i = 0; i < builder->column_count; i++)
        builder->types[i] = yz_get_type(TupleDescAttr(descriptor, i)->atttypid);
    return builder;
}

void yz_batch_builder_reset(YzBatchBuilder *builder)
{
    yz_arena_reset(builder->arena);
    builder->row_count = 0;
    builder->varlena_bytes = 0;
}

bool yz_batch_builder_add(YzBatchBuilder *builder, TupleTableSlot *slot)
{
    Assert(builder->row_count < MAX_BATCH_ROWS);
    Assert(slot->tts_tupleDescriptor->natts >= builder->column_count);

    YzArena *arena = builder->arena;
    uint32 row = builder->row_count++;

    slot_getallattrs(slot);
    for (int i = 0; i < builder->column_count; i++) {
        const YzType *type = &builder->types[i];
        Datum value = (Datum)0;

        if (row == 0) {
            builder->values[i] = YZ_ARRAY(arena, Datum, MAX_BATCH_ROWS);
            builder->nulls[i] = YZ_ARRAY(arena, uint8, MAX_BATCH_ROWS);
        }
        if (!slot->tts_isnull[i]) {
            value = yz_copy_datum(arena, type, slot->tts_values[i]);
            if (type->length == -1)
                builder->varlena_bytes += VARSIZE(DatumGetPointer(value));
        }
        builder->values[i][row] = value;
        builder->nulls[i][row] = slot->tts_isnull[i];
    }
    return builder->row_count < MAX_BATCH_ROWS && builder->varlena_bytes < MAX_VARLENA_BYTES;
}

static const YzVector *load_built_column(YzBatch *batch, int column_index)
{
    YzBatchBuilder *builder = batch->load_context;

    return yz_vector_from_datums(batch->arena, &builder->types[column_index], batch->row_count,
                                 builder->values[column_index], builder->nulls[column_index]);
}

YzBatch *yz_batch_builder_finish(YzBatchBuilder *builder)
{
    if (builder->row_count == 0)
        return nullptr;

    YzBatch *batch = yz_batch_create(builder->arena, builder->row_count, builder->column_count);

    batch->load_column = load_built_column;
    batch->load_context = builder;
    return batch;
}
