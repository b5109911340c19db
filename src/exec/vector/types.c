/* Type properties, and conversions of single values to their representation in vectors. */
#include "postgres.h"

#include "base/compat.h"
#include "catalog/pg_type.h"
#include "exec/vector/types.h"
#include "fmgr.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

YzType yz_get_type(Oid oid)
{
    YzType type = {.oid = getBaseType(oid)};

    get_typlenbyval(type.oid, &type.length, &type.by_value);
    if (type.oid == FLOAT4OID)
        type.kind = YZ_KIND_FLOAT4;
    else if (type.oid == FLOAT8OID)
        type.kind = YZ_KIND_FLOAT8;
    else if (type.oid == NUMERICOID)
        type.kind = YZ_KIND_NUMERIC;
    else if (type.by_value)
        type.kind = YZ_KIND_INT;
    else
        type.kind = type.length > 0 ? YZ_KIND_FIXED : YZ_KIND_BYTES;
    return type;
}

bool yz_type_is_integer(Oid type)
{
    return type == INT2OID || type == INT4OID || type == INT8OID;
}

bool yz_type_is_float(Oid type)
{
    return type == FLOAT4OID || type == FLOAT8OID;
}

bool yz_type_sorts_as_int64(Oid type)
{
    return yz_type_is_integer(type) || type == DATEOID || type == TIMEOID || type == TIMESTAMPOID ||
           type == TIMESTAMPTZOID || type == BOOLOID || type == MONEYOID;
}

bool yz_types_compare_as_int64(Oid left, Oid right)
{
    return (yz_type_is_integer(left) && yz_type_is_integer(right)) ||
           (left == right && yz_type_sorts_as_int64(left));
}

Datum yz_copy_datum(YzArena *arena, const YzType *type, Datum value)
{
    if (type->by_value) {
        int unused_bits = 64 - (BITS_PER_BYTE * type->length);

        return (Datum)((int64)(value << unused_bits) >> unused_bits);
    }
    if (type->length != -1) {
        Size size = datumGetSize(value, false, type->length);

        return PointerGetDatum(memcpy(yz_arena_alloc(arena, size), DatumGetPointer(value), size));
    }

    struct varlena *detoasted = PG_DETOAST_DATUM_PACKED(value);
    Size length = VARSIZE_ANY_EXHDR(detoasted);
    char *copy = yz_arena_alloc(arena, VARHDRSZ + length);

    SET_VARSIZE(copy, VARHDRSZ + length);
    memcpy(VARDATA(copy), VARDATA_ANY(detoasted), length);
    if (PointerGetDatum(detoasted) != value)
        pfree(detoasted);
    return PointerGetDatum(copy);
}

bool yz_numeric_to_int64(Datum value, int64 *scaled, int *scale)
{
    Assert(VARATT_IS_4B_U(DatumGetPointer(value)));

    const char *numeric = DatumGetPointer(value);

    return yz_numeric_to_scaled(VARDATA(numeric), VARSIZE(numeric) - VARHDRSZ, scaled, scale);
}

Datum yz_int64_to_numeric(int64 scaled, int scale, void *buffer)
{
    Assert(scale >= 0 && scale <= YZ_MAX_SCALE);

    Size length = yz_scaled_to_numeric(scaled, scale, VARDATA(buffer));

    SET_VARSIZE(buffer, VARHDRSZ + length);
    return PointerGetDatum(buffer);
}
