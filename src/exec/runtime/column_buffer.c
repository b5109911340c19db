/*
 * Each column is an array of int64 values and an array of null flags. Scaled values stay scaled
 * while all batches have the same scale. The first read of a column re-encodes it with narrow codes
 * where possible, and every read gathers from that vector.
 */
#include "postgres.h"

#include "base/compat.h"
#include "exec/runtime/column_buffer.h"
#include "utils/memutils.h"

static constexpr int INITIAL_CAPACITY = 64;

/* With more distinct values than this, few codes would repeat within a batch. */
static constexpr int MAX_DICTIONARY_SIZE = 8192;

typedef struct BufferedColumn {
    int64 *values; /* Datums if `scale` is YZ_UNSCALED, and otherwise scaled integers */
    uint8 *nulls;
    int scale;
} BufferedColumn;

struct YzColumnBuffer {
    const YzType *types;
    int column_count;
    MemoryContext context;
    YzArena *arena; /* pass-by-reference values, and encoded columns */
    BufferedColumn *columns;
    uint32 row_count;
    Size capacity;     /* in rows */
    YzBatch *all_rows; /* created by the first read */
};

YzColumnBuffer *yz_column_buffer_create(const YzType *types, int column_count)
{
    YzColumnBuffer *buffer = palloc0(sizeof(YzColumnBuffer));

    buffer->types = types;
    buffer->column_count = column_count;
    buffer->context =
        AllocSetContextCreate(CurrentMemoryContext, "yezzey rows", ALLOCSET_DEFAULT_SIZES);
    yz_column_buffer_reset(buffer);
    return buffer;
}

void yz_column_buffer_reset(YzColumnBuffer *buffer)
{
    MemoryContextReset(buffer->context);

    MemoryContext old_context = MemoryContextSwitchTo(buffer->context);

    buffer->arena = yz_arena_create();
    buffer->columns = palloc(sizeof(BufferedColumn) * buffer->column_count);
    buffer->row_count = 0;
    buffer->capacity = INITIAL_CAPACITY;
    buffer->all_rows = nullptr;
    for (int i = 0; i < buffer->column_count; i++)
        buffer->columns[i] = (BufferedColumn){palloc(sizeof(int64) * INITIAL_CAPACITY),
                                              palloc(INITIAL_CAPACITY), YZ_UNSCALED};
    MemoryContextSwitchTo(old_context);
}

uint32 yz_column_buffer_get_row_count(const YzColumnBuffer *buffer)
{
    return buffer->row_count;
}

Size yz_column_buffer_get_memory_bytes(const YzColumnBuffer *buffer)
{
    /* Capacity that was never written is not resident. */
    return MemoryContextMemAllocated(buffer->context, true) -
           ((sizeof(int64) + 1) * buffer->column_count * (buffer->capacity - buffer->row_count));
}

static void reserve_rows(YzColumnBuffer *buffer, uint32 added_count)
{
    Assert(buffer->all_rows == nullptr);

    if ((Size)buffer->row_count + added_count <= buffer->capacity)
        return;
    if (buffer->row_count > PG_INT32_MAX)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("number of rows in a hash table (%u) exceeds the maximum of %d",
                       buffer->row_count, PG_INT32_MAX),
                errhint("Reduce work_mem, or set yezzey.enable_vector to off."));
    buffer->capacity = ((Size)buffer->row_count + added_count) * 2;
    for (int i = 0; i < buffer->column_count; i++) {
        BufferedColumn *column = &buffer->columns[i];

        column->values = repalloc_huge(column->values, sizeof(int64) * buffer->capacity);
        column->nulls = repalloc_huge(column->nulls, buffer->capacity);
    }
}

static void convert_to_datums(YzColumnBuffer *buffer, BufferedColumn *column, YzValueKind kind)
{
    Assert(column->scale >= 0);

    for (uint32 i = 0; i < buffer->row_count; i++)
        column->values[i] =
            (int64)yz_scaled_to_datum(buffer->arena, kind, column->values[i], column->scale);
    column->scale = YZ_UNSCALED;
}

static void append_vector(YzColumnBuffer *buffer, int column_index, YzArena *arena,
                          const YzVector *vector)
{
    const YzType *type = &buffer->types[column_index];
    const int scale = yz_vector_is_scaled(vector) ? vector->scale : YZ_UNSCALED;
    BufferedColumn *column = &buffer->columns[column_index];
    int64 *values = column->values + buffer->row_count;
    uint8 *nulls = column->nulls + buffer->row_count;

    if (buffer->row_count == 0)
        column->scale = scale;
    else if (column->scale != YZ_UNSCALED && column->scale != scale)
        convert_to_datums(buffer, column, type->kind);

    if (vector->nulls != nullptr)
        memcpy(nulls, vector->nulls, vector->row_count);
    else
        memset(nulls, false, vector->row_count);
    if (column->scale != YZ_UNSCALED) {
        memcpy(values, yz_vector_get_int64s(arena, vector), sizeof(int64) * vector->row_count);
        return;
    }
    memcpy(values, yz_vector_get_datums(arena, vector), sizeof(int64) * vector->row_count);
    if (type->by_value)
        return;

    /* Rows with one code share a copy. */
    Datum *copies = vector->max_code < vector->row_count
                        ? YZ_ZEROS(arena, Datum, vector->max_code + 1)
                        : nullptr;

    for (uint32 i = 0; i < vector->row_count; i++) {
        Datum unshared_copy = (Datum)0;
        Datum *copy = copies != nullptr ? &copies[yz_vector_get_code(vector, i)] : &unshared_copy;

        if (*copy == (Datum)0 && !nulls[i])
            *copy = yz_copy_datum(buffer->arena, type, (Datum)values[i]);
        values[i] = (int64)*copy;
    }
}

void yz_column_buffer_append(YzColumnBuffer *buffer, YzBatch *batch)
{
    Assert(batch->column_count >= buffer->column_count);

    reserve_rows(buffer, batch->row_count);
    for (int i = 0; i < buffer->column_count; i++)
        append_vector(buffer, i, batch->arena, yz_batch_get_column(batch, i));
    buffer->row_count += batch->row_count;
}

void yz_column_buffer_append_nulls(YzColumnBuffer *buffer)
{
    reserve_rows(buffer, 1);
    for (int i = 0; i < buffer->column_count; i++) {
        buffer->columns[i].values[buffer->row_count] = 0;
        buffer->columns[i].nulls[buffer->row_count] = true;
    }
    buffer->row_count++;
}

/*
 * Returns `flat` with a dictionary of its distinct values, so that later operators process each
 * once per batch, or unchanged if there are more than MAX_DICTIONARY_SIZE.
 */
static const YzVector *encode_dictionary(YzColumnBuffer *buffer, const YzType *type,
                                         const YzVector *flat)
{
    MemoryContext temp_context =
        AllocSetContextCreate(buffer->context, "yezzey dictionary", ALLOCSET_DEFAULT_SIZES);
    MemoryContext old_context = MemoryContextSwitchTo(temp_context);
    YzHashKeyDesc key = {*type, InvalidOid, InvalidOid};
    YzHashTable *distinct_table = yz_hash_table_create(&key, 1);
    YzArena *arena = yz_arena_create();
    uint16 *codes = YZ_ARRAY(buffer->arena, uint16, flat->row_count);
    int64 *dictionary = YZ_ARRAY(buffer->arena, int64, Min(flat->row_count, MAX_DICTIONARY_SIZE));
    uint32 first_row = 0;

    for (; first_row < flat->row_count; first_row += YZ_BLOCK_MAX_ROWS) {
        yz_arena_reset(arena);

        const YzVector *slice = yz_vector_slice(
            arena, flat, first_row, Min(YZ_BLOCK_MAX_ROWS, flat->row_count - first_row));
        YzGroupIds groups =
            yz_hash_table_lookup(distinct_table, arena, &slice, slice->row_count, true);
        const uint32 *key_ids = yz_group_ids_get_by_row(arena, &groups);

        if (yz_hash_table_get_key_count(distinct_table) > MAX_DICTIONARY_SIZE)
            break;
        for (uint32 i = 0; i < slice->row_count; i++) {
            codes[first_row + i] = key_ids[i];
            dictionary[key_ids[i]] = ((const int64 *)slice->codes)[i];
        }
    }

    YzVector *encoded = yz_vector_shallow_copy(buffer->arena, flat);

    if (first_row >= flat->row_count) {
        encoded->encoding = YZ_ENCODING_DICTIONARY;
        encoded->dictionary = dictionary;
        encoded->codes = codes;
        encoded->code_width = sizeof(uint16);
        encoded->max_code = yz_hash_table_get_key_count(distinct_table) - 1;
    }
    MemoryContextSwitchTo(old_context);
    MemoryContextDelete(temp_context);
    return encoded;
}

static const YzVector *load_buffered_column(YzBatch *batch, int column_index)
{
    YzColumnBuffer *buffer = batch->load_context;
    const BufferedColumn *column = &buffer->columns[column_index];
    const YzType *type = &buffer->types[column_index];
    YzVector *flat = yz_make_flat_vector(
        buffer->arena, type->kind, buffer->row_count, column->values,
        memchr(column->nulls, true, buffer->row_count) != nullptr ? column->nulls : nullptr);

    flat->scale = column->scale;
    if (!type->by_value && column->scale == YZ_UNSCALED)
        return encode_dictionary(buffer, type, flat);
    return yz_vector_narrow(buffer->arena, flat);
}

YzBatch *yz_column_buffer_select(YzColumnBuffer *buffer, YzArena *arena, const uint32 *selection,
                                 uint32 selected_count)
{
    if (buffer->all_rows == nullptr) {
        buffer->all_rows = yz_batch_create(buffer->arena, buffer->row_count, buffer->column_count);
        buffer->all_rows->load_column = load_buffered_column;
        buffer->all_rows->load_context = buffer;
    }
    return yz_batch_select(arena, buffer->all_rows, selection, selected_count);
}

YzBatch *yz_column_buffer_read(YzColumnBuffer *buffer, YzArena *arena, uint32 first_row)
{
    if (first_row >= buffer->row_count)
        return nullptr;

    uint32 row_count = Min(YZ_BLOCK_MAX_ROWS, buffer->row_count - first_row);
    uint32 *selection = YZ_ARRAY(arena, uint32, row_count);

    for (uint32 i = 0; i < row_count; i++)
        selection[i] = first_row + i;
    return yz_column_buffer_select(buffer, arena, selection, row_count);
}

static const YzVector *load_expanded_column(YzBatch *batch, int column_index)
{
    return yz_perfect_hash_expand(batch->arena, batch->load_context,
                                  yz_batch_get_column(batch->parent, column_index));
}

YzBatch *yz_column_buffer_lookup(YzColumnBuffer *buffer, YzArena *arena, const YzGroupIds *groups)
{
    if (groups->perfect_hash == nullptr)
        return yz_column_buffer_select(buffer, arena, groups->group_id_by_row, groups->row_count);

    YzBatch *batch = yz_batch_create(arena, groups->row_count, buffer->column_count);

    batch->load_column = load_expanded_column;
    batch->parent = yz_column_buffer_select(buffer, arena, groups->group_id_by_bucket,
                                            groups->perfect_hash->used_bucket_count);
    batch->load_context = unconstify(YzPerfectHash *, groups->perfect_hash);
    return batch;
}
