#include "am/base/row_image.h"

#include "access/detoast.h"

#include "am/base/datum.h"
#include "base/compat.h"

static constexpr int MAX_VALUES_PER_BLOCK = 2 * 1024 * 1024;

/* Returns true if the non-null `value` cannot be stored in an image as it is. */
static bool should_rewrite_value(const FormData_pg_attribute *attribute, Datum value)
{
    Pointer pointer = DatumGetPointer(value);

    return attribute->attisdropped || (attribute->attlen == -1 && (VARATT_IS_EXTERNAL(pointer) ||
                                                                   VARATT_IS_COMPRESSED(pointer)));
}

YzRowImage *yz_row_image_form(TupleDesc desc, const Datum *values, const bool *nulls)
{
    Datum *plain_values = (Datum *)values;
    bool *plain_nulls = (bool *)nulls;

    for (int i = 0; i < desc->natts; i++) {
        const FormData_pg_attribute *attribute = TupleDescAttr(desc, i);

        if (nulls[i] || !should_rewrite_value(attribute, values[i]))
            continue;
        if (plain_values == values) {
            plain_values =
                memcpy(palloc(desc->natts * sizeof(Datum)), values, desc->natts * sizeof(Datum));
            plain_nulls = memcpy(palloc(desc->natts), nulls, desc->natts);
        }
        if (attribute->attisdropped)
            plain_nulls[i] = true;
        else
            plain_values[i] = PointerGetDatum(PG_DETOAST_DATUM(values[i]));
    }

    MinimalTuple tuple = yz_form_minimal_tuple(desc, plain_values, plain_nulls);
    uint32 length = tuple->t_len;

    SET_VARSIZE(tuple, length);
    return (YzRowImage *)tuple;
}

void yz_row_image_deform(const YzRowImage *image, TupleDesc desc, Datum *values, bool *nulls)
{
    HeapTupleData tuple = {.t_len = VARSIZE(image) + MINIMAL_TUPLE_OFFSET,
                           .t_data = (HeapTupleHeader)((char *)image - MINIMAL_TUPLE_OFFSET)};

    heap_deform_tuple(&tuple, desc, values, nulls);
}

YzTransposedRows yz_transpose_rows(const YzRowImage *const *images, uint32 row_count,
                                   TupleDesc desc, const AttrNumber *columns, int column_count)
{
    Assert(column_count == 0 || columns[column_count - 1] <= desc->natts);

    /* A stride that is a power of two would put every column in the same cache set. */
    size_t stride = TYPEALIGN(128, row_count) + 72;
    uint64 *restrict datums = palloc(stride * column_count * sizeof(uint64));
    uint8 *restrict nulls = palloc(stride * column_count);
    TupleTableSlot *slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
    const Datum *row_values = slot->tts_values;
    const bool *row_nulls = slot->tts_isnull;

    for (uint32 row = 0; row < row_count && column_count > 0; row++) {
        ExecStoreMinimalTuple((MinimalTuple)images[row], slot, false);
        slot_getsomeattrs(slot, columns[column_count - 1]);
        for (int i = 0; i < column_count; i++) {
            datums[i * stride + row] = row_values[columns[i] - 1];
            nulls[i * stride + row] = row_nulls[columns[i] - 1];
        }
    }
    ExecDropSingleTupleTableSlot(slot);
    return (YzTransposedRows){desc, row_count, columns, column_count, stride, datums, nulls};
}

YzPlainValues yz_transposed_get_values(const YzTransposedRows *transposed, int index)
{
    Assert(index >= 0 && index < transposed->column_count);

    size_t start = index * transposed->stride;
    const uint8 *nulls = transposed->nulls + start;

    return yz_values_from_datums(
        TupleDescAttr(transposed->desc, transposed->columns[index] - 1), transposed->datums + start,
        memchr(nulls, 1, transposed->row_count) ? nulls : nullptr, transposed->row_count);
}

uint32 yz_get_rows_per_block(TupleDesc desc)
{
    return Min(YZ_BLOCK_MAX_ROWS, MAX_VALUES_PER_BLOCK / Max(desc->natts, 1));
}
