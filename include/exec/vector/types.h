/* PostgreSQL types, and the representation of their values in vectors. */
#ifndef YZ_EXEC_VECTOR_TYPES_H
#define YZ_EXEC_VECTOR_TYPES_H

#include "postgres.h"

#include "base/arena.h"
#include "format/decimal.h"
#include "format/vector.h"

typedef struct YzType {
    Oid oid; /* never a domain */
    int16 length;
    bool by_value;
    YzValueKind kind;
} YzType;

/* Returns the description of type `oid`, or of its base type if it is a domain. */
YzType yz_get_type(Oid oid);

/* Returns whether values of `type` have the order of their Datums, taken as signed integers. */
bool yz_type_sorts_as_int64(Oid type);

/* Returns whether values of types `left` and `right` compare as their Datums, taken as signed. */
bool yz_types_compare_as_int64(Oid left, Oid right);

/* Returns whether `type` is int2, int4 or int8. */
bool yz_type_is_integer(Oid type);

/* Returns whether `type` is float4 or float8. */
bool yz_type_is_float(Oid type);

/*
 * Returns the non-null `value` as vectors hold it: sign-extended if `type` is passed by value, and
 * otherwise copied into `arena`. A varlena is detoasted and has a 4-byte header.
 */
Datum yz_copy_datum(YzArena *arena, const YzType *type, Datum value);

/*
 * Converts the numeric `value`, from yz_copy_datum, to `*scaled` / 10^`*scale`. Returns false if it
 * has no such representation.
 */
[[nodiscard]] bool yz_numeric_to_int64(Datum value, int64 *scaled, int *scale);

/* The buffer size that yz_int64_to_numeric requires. */
constexpr int YZ_INT64_NUMERIC_SIZE = VARHDRSZ + YZ_SCALED_NUMERIC_MAX_BYTES;

/* Writes the numeric `scaled` / 10^`scale` to `buffer`, of YZ_INT64_NUMERIC_SIZE bytes. */
Datum yz_int64_to_numeric(int64 scaled, int scale, void *buffer);

#endif
