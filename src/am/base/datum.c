#include "am/base/datum.h"

#include "access/heapam.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "base/compat.h"
#include "format/vector_builder.h"

/* Vector kernels may read this far beyond the last row. */
static constexpr uint32 NULLS_PADDING_BYTES = 64;

/* A domain has the kind of its base type. */
static YzValueKind get_value_kind(const FormData_pg_attribute *attribute)
{
    Oid type = attribute->atttypid;

    if (type >= FirstGenbkiObjectId)
        type = getBaseType(type);
    if (attribute->attbyval)
        return type == FLOAT4OID   ? YZ_KIND_FLOAT4
               : type == FLOAT8OID ? YZ_KIND_FLOAT8
                                   : YZ_KIND_INT;
    if (attribute->attlen > 0)
        return YZ_KIND_FIXED;
    return type == NUMERICOID ? YZ_KIND_NUMERIC : YZ_KIND_BYTES;
}

YzBlockDesc yz_make_block_desc(const FormData_pg_attribute *attribute, uint32 row_count)
{
    YzValueKind kind = get_value_kind(attribute);

    return (YzBlockDesc){kind, row_count, kind == YZ_KIND_FIXED ? attribute->attlen : 0};
}

static void *allocate_in_context(void *context, size_t size)
{
    return MemoryContextAllocHuge(context, size);
}

YzAllocator yz_make_context_allocator(MemoryContext context)
{
    return (YzAllocator){allocate_in_context, context};
}

void yz_check_encoding(const char *error_message)
{
    if (error_message != nullptr)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("could not encode a block: %s", error_message));
}

YzPlainValues yz_values_from_datums(const FormData_pg_attribute *attribute, uint64 *datums,
                                    const uint8 *nulls, uint32 row_count)
{
    YzBlockDesc block_desc = yz_make_block_desc(attribute, row_count);
    YzPlainValues values = {block_desc.kind, row_count, block_desc.fixed_width,
                            nulls,           datums,    nullptr};

    if (block_desc.kind == YZ_KIND_FLOAT4) {
        for (uint32 row = 0; row < row_count; row++)
            datums[row] = (uint32)datums[row];
    } else if (attribute->attlen == -1) {
        uint32 *lengths = palloc0(row_count * sizeof(uint32));

        for (uint32 row = 0; row < row_count; row++) {
            if (nulls != nullptr && nulls[row])
                continue;

            Pointer value = DatumGetPointer(datums[row]);
            lengths[row] = VARSIZE_ANY_EXHDR(value);
            datums[row] = PointerGetDatum(VARDATA_ANY(value));
        }
        values.lengths = lengths;
    }
    return values;
}

void yz_make_missing_vector(TupleDesc desc, AttrNumber column, uint32 row_count,
                            YzAllocator *allocator, YzVector *vector)
{
    Assert(column >= 1 && column <= desc->natts);

    const FormData_pg_attribute *attribute = TupleDescAttr(desc, column - 1);
    bool isnull = true;
    uint64 datum = attribute->attisdropped ? 0 : getmissingattr(desc, column, &isnull);
    uint8 null_flag = isnull;

    if (!isnull && attribute->attlen == -1)
        datum = PointerGetDatum(PG_DETOAST_DATUM(datum));

    YzPlainValues plain_values = yz_values_from_datums(attribute, &datum, &null_flag, 1);
    yz_check_encoding(yz_vector_from_values(&plain_values, allocator, vector));

    uint64 code = yz_vector_get_code(vector, 0);

    /* With a code width of 0 every row has code 0, so rebase the vector on the value's code. */
    if (vector->encoding == YZ_ENCODING_FRAME_OF_REFERENCE)
        vector->base = yz_vector_code_to_int64(vector, code);
    else if (vector->encoding == YZ_ENCODING_DICTIONARY)
        vector->dictionary += code;
    else
        vector->entry_offsets += code;
    vector->code_width = 0;
    vector->max_code = 0;
    vector->row_count = row_count;
    if (isnull) {
        vector->null_count = row_count;
        vector->nulls =
            memset(allocator->allocate(allocator->context, row_count + NULLS_PADDING_BYTES), 1,
                   row_count + NULLS_PADDING_BYTES);
    }
}

Datum yz_vector_code_to_datum(const YzVector *vector, uint64 code)
{
    if (vector->encoding == YZ_ENCODING_VARLENA_DICTIONARY)
        return PointerGetDatum(yz_vector_get_entry(vector, code));

    int64 value = yz_vector_code_to_int64(vector, code);

    if (vector->scale == YZ_UNSCALED)
        return vector->kind == YZ_KIND_FLOAT4 ? Int32GetDatum((int32)value) : Int64GetDatum(value);
    if (vector->kind == YZ_KIND_FLOAT8)
        return Float8GetDatum(yz_scaled_to_double(value, vector->scale));
    if (vector->kind == YZ_KIND_FLOAT4)
        return Float4GetDatum((float4)yz_scaled_to_double(value, vector->scale));
    if (vector->kind != YZ_KIND_NUMERIC)
        return Int64GetDatum(value);

    char *numeric = palloc(VARHDRSZ + YZ_SCALED_NUMERIC_MAX_BYTES);
    SET_VARSIZE(numeric, VARHDRSZ + yz_scaled_to_numeric(value, vector->scale, numeric + VARHDRSZ));
    return PointerGetDatum(numeric);
}
