/*
 * Relies on the transition states of numeric.c and float.c. Their only public constructors take one
 * row at a time, whereas the kernels have the totals of many.
 */
#include "base/internals/aggregate_states.h"

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"

#include "base/compat.h"

/* The base of a numeric's digits, and the sign field of a negative one, in numeric_send's format.
 */
static constexpr int NUMERIC_BASE = 10000;
static constexpr int NUMERIC_NEGATIVE = 0x4000;

typedef struct NumericFields {
    int digit_count;
    int weight; /* the exponent of the first digit */
    int sign;
    int scale;
    StringInfoData digits; /* the cursor is at the first digit */
} NumericFields;

Datum yz_make_int_avg_state(int64 count, int64 sum)
{
    Datum fields[] = {Int64GetDatum(count), Int64GetDatum(sum)};

    return PointerGetDatum(
        construct_array(fields, lengthof(fields), INT8OID, sizeof(int64), true, TYPALIGN_DOUBLE));
}

Datum yz_make_float_accum_state(double count, double sum, double deviation)
{
    Datum fields[] = {Float8GetDatum(count), Float8GetDatum(sum), Float8GetDatum(deviation)};

    return PointerGetDatum(construct_array(fields, lengthof(fields), FLOAT8OID, sizeof(double),
                                           true, TYPALIGN_DOUBLE));
}

static NumericFields get_numeric_fields(Datum value)
{
    bytea *message = DatumGetByteaP(DirectFunctionCall1(numeric_send, value));
    NumericFields fields = {
        .digits = {.data = VARDATA(message), .len = (int)(VARSIZE(message) - VARHDRSZ)}};

    fields.digit_count = (int)pq_getmsgint(&fields.digits, sizeof(int16));
    fields.weight = (int16)pq_getmsgint(&fields.digits, sizeof(int16));
    fields.sign = (int)pq_getmsgint(&fields.digits, sizeof(int16));
    fields.scale = (int)pq_getmsgint(&fields.digits, sizeof(int16));
    Assert(fields.sign == 0 || fields.sign == NUMERIC_NEGATIVE);
    return fields;
}

/* The format of numericvar_serialize. */
static void append_as_numeric(StringInfo buffer, Datum value)
{
    const NumericFields fields = get_numeric_fields(value);

    pq_sendint32(buffer, fields.digit_count);
    pq_sendint32(buffer, fields.weight);
    pq_sendint32(buffer, fields.sign);
    pq_sendint32(buffer, fields.scale);
    pq_sendbytes(buffer, fields.digits.data + fields.digits.cursor,
                 fields.digits.len - fields.digits.cursor);
}

/* The format of int128_serialize. `value` is an integer that fits. */
static void append_as_int128(StringInfo buffer, Datum value)
{
    NumericFields fields = get_numeric_fields(value);
    uint128 bits = 0;

    Assert(fields.scale == 0);
    for (int i = 0; i <= fields.weight; i++) {
        bits *= NUMERIC_BASE;
        if (i < fields.digit_count)
            bits += pq_getmsgint(&fields.digits, sizeof(int16));
    }
    if (fields.sign == NUMERIC_NEGATIVE)
        bits = -bits;
    pq_sendint64(buffer, (uint64)(bits >> 64));
    pq_sendint64(buffer, (uint64)bits);
}

Datum yz_serialize_numeric_state(Oid serial_function, int64 count, Datum sum, Datum sum_of_squares)
{
    const bool is_integer_state =
        serial_function == F_INT8_AVG_SERIALIZE || serial_function == F_NUMERIC_POLY_SERIALIZE;
    const bool has_squares =
        serial_function == F_NUMERIC_SERIALIZE || serial_function == F_NUMERIC_POLY_SERIALIZE;
    void (*append_total)(StringInfo, Datum) =
        is_integer_state && YZ_SERIALIZES_INT128 ? append_as_int128 : append_as_numeric;
    StringInfoData buffer;

    Assert(is_integer_state || has_squares || serial_function == F_NUMERIC_AVG_SERIALIZE);
    Assert(has_squares == (sum_of_squares != (Datum)0));

    pq_begintypsend(&buffer);
    pq_sendint64(&buffer, count);
    append_total(&buffer, sum);
    if (has_squares)
        append_total(&buffer, sum_of_squares);
    if (!is_integer_state) {
        /* The largest scale and its count, for moving window frames; then NaNs and infinities. */
        pq_sendint32(&buffer, 0);
        for (int i = 0; i < 4; i++)
            pq_sendint64(&buffer, 0);
    }
    return PointerGetDatum(pq_endtypsend(&buffer));
}
