/* Constructors of vectors, conversions to plain arrays, and row selection. */
#include "postgres.h"

#include "base/compat.h"
#include "common/int.h"
#include "exec/vector/vector_ops.h"
#include "fmgr.h"
#include "format/decimal.h"

static_assert(sizeof(Datum) == sizeof(int64), "vectors hold Datums as int64 values");

YzVector *yz_vector_shallow_copy(YzArena *arena, const YzVector *vector)
{
    YzVector *copy = YZ_ARRAY(arena, YzVector, 1);

    *copy = *vector;
    return copy;
}

YzVector *yz_make_flat_vector(YzArena *arena, YzValueKind kind, uint32 row_count,
                              const void *values, const uint8 *nulls)
{
    YzVector vector = {.kind = kind,
                       .encoding = YZ_ENCODING_FRAME_OF_REFERENCE,
                       .row_count = row_count,
                       .nulls = nulls,
                       .code_width = sizeof(int64),
                       .codes = values,
                       .max_code = PG_UINT64_MAX,
                       .step = 1,
                       .scale = YZ_UNSCALED};

    return yz_vector_shallow_copy(arena, &vector);
}

YzVector *yz_make_bool_vector(YzArena *arena, uint32 row_count, const uint8 *flags,
                              const uint8 *nulls)
{
    Assert(flags != nullptr);

    YzVector *vector = yz_make_flat_vector(arena, YZ_KIND_INT, row_count, flags, nulls);

    vector->code_width = 1;
    vector->max_code = 1;
    return vector;
}

YzVector *yz_make_constant_vector(YzArena *arena, const YzType *type, uint32 row_count, Datum value,
                                  bool isnull)
{
    YzVector *vector = yz_make_flat_vector(arena, type->kind, row_count, nullptr, nullptr);
    int64 scaled;
    int scale;

    vector->code_width = 0;
    vector->max_code = 0;
    if (isnull) {
        vector->nulls = yz_mask_fill(arena, true, row_count);
    } else if (type->kind == YZ_KIND_NUMERIC && yz_numeric_to_int64(value, &scaled, &scale)) {
        vector->base = scaled;
        vector->scale = scale;
    } else {
        vector->base = (int64)value;
    }
    return vector;
}

/* Returns nullptr unless all of `datums` fit in an int64 and have the same display scale. */
static YzVector *try_scale_numerics(YzArena *arena, uint32 row_count, const Datum *datums,
                                    const uint8 *nulls)
{
    int64 *values = YZ_ZEROS(arena, int64, row_count);
    int common_scale = YZ_UNSCALED;

    for (uint32 i = 0; i < row_count; i++) {
        int scale;

        if (nulls != nullptr && nulls[i])
            continue;
        if (!yz_numeric_to_int64(datums[i], &values[i], &scale) ||
            (common_scale >= 0 && scale != common_scale))
            return nullptr;
        common_scale = scale;
    }

    YzVector *vector = yz_make_flat_vector(arena, YZ_KIND_NUMERIC, row_count, values, nulls);

    vector->scale = Max(common_scale, 0);
    return vector;
}

const YzVector *yz_vector_from_datums(YzArena *arena, const YzType *type, uint32 row_count,
                                      Datum *datums, const uint8 *nulls)
{
    const YzVector *scaled = nullptr;

    if (nulls != nullptr && yz_mask_count(nulls, row_count) == 0)
        nulls = nullptr;
    if (type->kind == YZ_KIND_NUMERIC)
        scaled = try_scale_numerics(arena, row_count, datums, nulls);
    return scaled != nullptr ? scaled
                             : yz_make_flat_vector(arena, type->kind, row_count, datums, nulls);
}

static int64 decode_code(const YzVector *vector, uint64 code)
{
    if (vector->encoding == YZ_ENCODING_VARLENA_DICTIONARY)
        return (int64)PointerGetDatum(yz_vector_get_entry(vector, code));
    return yz_vector_code_to_int64(vector, code);
}

YZ_KERNEL static void decode_codes(const YzVector *vector, int64 *restrict values)
{
    const uint32 row_count = vector->row_count;
    const uint64 base = vector->base;
    const uint64 step = vector->step;
    const int64 *dictionary = vector->dictionary;

    if (vector->code_width == 0) {
        int64 value = decode_code(vector, 0);

        for (uint32 i = 0; i < row_count; i++)
            values[i] = value;
    } else if (vector->encoding == YZ_ENCODING_VARLENA_DICTIONARY) {
        YZ_FOR_CODE_WIDTH(vector,
                          for (uint32 i = 0; i < row_count; i++) values[i] =
                              (int64)PointerGetDatum(yz_vector_get_entry(vector, codes[i])));
    } else if (vector->encoding == YZ_ENCODING_DICTIONARY) {
        YZ_FOR_CODE_WIDTH(vector,
                          for (uint32 i = 0; i < row_count; i++) values[i] = dictionary[codes[i]]);
    } else if (step == 1) {
        YZ_FOR_CODE_WIDTH(vector, for (uint32 i = 0; i < row_count; i++) values[i] =
                                      (int64)(base + codes[i]));
    } else {
        YZ_FOR_CODE_WIDTH(vector, for (uint32 i = 0; i < row_count; i++) values[i] =
                                      (int64)(base + (codes[i] * step)));
    }
}

const int64 *yz_vector_get_int64s(YzArena *arena, const YzVector *vector)
{
    if (vector->encoding == YZ_ENCODING_FRAME_OF_REFERENCE && vector->code_width == sizeof(int64) &&
        vector->base == 0 && vector->step == 1)
        return vector->codes;

    int64 *values = YZ_ARRAY(arena, int64, vector->row_count);

    decode_codes(vector, values);
    return values;
}

bool yz_vector_get_bounds(const YzVector *vector, int64 *min, int64 *max)
{
    int64 span;

    if (vector->encoding != YZ_ENCODING_FRAME_OF_REFERENCE || vector->max_code > PG_INT64_MAX ||
        (vector->step <= 0 && vector->max_code > 0))
        return false;
    *min = vector->base;
    return !pg_mul_s64_overflow((int64)vector->max_code, vector->step, &span) &&
           !pg_add_s64_overflow(vector->base, span, max);
}

/* Requires values that fit in an int32: without AVX-512, only those have a SIMD conversion. */
YZ_KERNEL static void unscale_int32s(const YzVector *vector, double *restrict doubles)
{
    const uint32 row_count = vector->row_count;
    const uint32 base = (uint32)vector->base;
    const uint32 step = (uint32)vector->step;
    const double divisor = yz_double_powers_of_ten[vector->scale];

    YZ_FOR_CODE_WIDTH(vector, for (uint32 i = 0; i < row_count; i++) doubles[i] =
                                  (double)(int32)(base + ((uint32)codes[i] * step)) / divisor);
}

static void unscale_dictionary(YzArena *arena, const YzVector *vector, double *doubles)
{
    double *dictionary = YZ_ARRAY(arena, double, vector->max_code + 1);
    YzVector unscaled = *vector;

    for (uint64 code = 0; code <= vector->max_code; code++)
        dictionary[code] =
            yz_scaled_to_double(yz_vector_code_to_int64(vector, code), vector->scale);
    unscaled.encoding = YZ_ENCODING_DICTIONARY;
    unscaled.dictionary = (const int64 *)dictionary;
    decode_codes(&unscaled, (int64 *)doubles);
}

static void unscale_to_doubles(YzArena *arena, const YzVector *vector, double *doubles)
{
    Assert(yz_vector_is_scaled(vector));

    int64 min;
    int64 max;

    if (vector->code_width > 0 && yz_vector_get_bounds(vector, &min, &max) && min >= PG_INT32_MIN &&
        max <= PG_INT32_MAX) {
        unscale_int32s(vector, doubles);
    } else if (vector->max_code < vector->row_count) {
        unscale_dictionary(arena, vector, doubles);
    } else {
        const int64 *values = yz_vector_get_int64s(arena, vector);

        for (uint32 i = 0; i < vector->row_count; i++)
            doubles[i] = yz_scaled_to_double(values[i], vector->scale);
    }
}

const double *yz_vector_get_doubles(YzArena *arena, const YzVector *vector)
{
    Assert(vector->kind == YZ_KIND_FLOAT4 || vector->kind == YZ_KIND_FLOAT8);

    if (vector->kind == YZ_KIND_FLOAT8 && !yz_vector_is_scaled(vector))
        return (const double *)yz_vector_get_int64s(arena, vector);

    double *doubles = YZ_ARRAY(arena, double, vector->row_count);

    if (!yz_vector_is_scaled(vector)) {
        const int64 *values = yz_vector_get_int64s(arena, vector);

        for (uint32 i = 0; i < vector->row_count; i++)
            doubles[i] = DatumGetFloat4((Datum)values[i]);
        return doubles;
    }
    unscale_to_doubles(arena, vector, doubles);
    if (vector->kind == YZ_KIND_FLOAT4) {
        for (uint32 i = 0; i < vector->row_count; i++)
            doubles[i] = (float)doubles[i];
    }
    return doubles;
}

Datum yz_scaled_to_datum(YzArena *arena, YzValueKind kind, int64 scaled, int scale)
{
    if (kind == YZ_KIND_FLOAT8)
        return Float8GetDatum(yz_scaled_to_double(scaled, scale));
    if (kind == YZ_KIND_FLOAT4)
        return Float4GetDatum((float)yz_scaled_to_double(scaled, scale));

    return yz_int64_to_numeric(scaled, scale, yz_arena_alloc(arena, YZ_INT64_NUMERIC_SIZE));
}

const Datum *yz_vector_get_datums(YzArena *arena, const YzVector *vector)
{
    if (!yz_vector_is_scaled(vector))
        return (const Datum *)yz_vector_get_int64s(arena, vector);
    if (vector->kind == YZ_KIND_FLOAT8)
        return (const Datum *)yz_vector_get_doubles(arena, vector);

    if (vector->max_code < vector->row_count / 2) {
        int64 *dictionary = YZ_ARRAY(arena, int64, vector->max_code + 1);
        YzVector unscaled = *vector;

        for (uint64 code = 0; code <= vector->max_code; code++)
            dictionary[code] = (int64)yz_scaled_to_datum(
                arena, vector->kind, yz_vector_code_to_int64(vector, code), vector->scale);
        unscaled.encoding = YZ_ENCODING_DICTIONARY;
        unscaled.dictionary = dictionary;
        return (const Datum *)yz_vector_get_int64s(arena, &unscaled);
    }

    const int64 *values = yz_vector_get_int64s(arena, vector);
    Datum *datums = YZ_ARRAY(arena, Datum, vector->row_count);

    for (uint32 i = 0; i < vector->row_count; i++)
        datums[i] = yz_scaled_to_datum(arena, vector->kind, values[i], vector->scale);
    return datums;
}

Datum yz_vector_get_non_null_datum(YzArena *arena, const YzVector *vector, uint32 row_index)
{
    Assert(row_index < vector->row_count);

    int64 value = decode_code(vector, yz_vector_get_code(vector, row_index));

    return yz_vector_is_scaled(vector)
               ? yz_scaled_to_datum(arena, vector->kind, value, vector->scale)
               : (Datum)value;
}

const int64 *yz_vector_rescale(YzArena *arena, const YzVector *vector, int scale)
{
    Assert(yz_vector_is_scaled(vector));
    Assert(scale >= vector->scale && scale <= YZ_MAX_SCALE);

    const int64 *values = yz_vector_get_int64s(arena, vector);

    if (scale == vector->scale)
        return values;

    int64 factor = (int64)yz_double_powers_of_ten[scale - vector->scale];
    int64 *rescaled = YZ_ARRAY(arena, int64, vector->row_count);
    bool has_overflow = false;

    for (uint32 i = 0; i < vector->row_count; i++)
        has_overflow |= pg_mul_s64_overflow(values[i], factor, &rescaled[i]);
    return has_overflow ? nullptr : rescaled;
}

YZ_KERNEL bool yz_int64s_get_min_max(const int64 *values, const uint8 *nulls, uint32 row_count,
                                     int64 *min, int64 *max)
{
    int64 low = PG_INT64_MAX;
    int64 high = PG_INT64_MIN;

    if (nulls == nullptr) {
        for (uint32 i = 0; i < row_count; i++) {
            low = Min(low, values[i]);
            high = Max(high, values[i]);
        }
    } else {
        for (uint32 i = 0; i < row_count; i++) {
            int64 min_candidate = nulls[i] ? PG_INT64_MAX : values[i];
            int64 max_candidate = nulls[i] ? PG_INT64_MIN : values[i];

            low = Min(low, min_candidate);
            high = Max(high, max_candidate);
        }
    }
    *min = low;
    *max = high;
    return low <= high;
}

bool yz_int64s_are_in_range(const int64 *values, const uint8 *nulls, uint32 row_count, int64 low,
                            int64 high)
{
    int64 min;
    int64 max;

    return !yz_int64s_get_min_max(values, nulls, row_count, &min, &max) ||
           (min >= low && max <= high);
}

YzVector *yz_vector_gather(YzArena *arena, const YzVector *vector, const uint32 *selection,
                           uint32 selected_count)
{
    Assert(selection != nullptr);

    YzVector *result = yz_vector_shallow_copy(arena, vector);

    result->row_count = selected_count;
    if (vector->code_width > 0) {
        YZ_FOR_CODE_WIDTH(vector, {
            Code *restrict gathered = YZ_ARRAY(arena, Code, selected_count);

            for (uint32 i = 0; i < selected_count; i++)
                gathered[i] = codes[selection[i]];
            result->codes = gathered;
        });
    }
    if (vector->nulls != nullptr) {
        const uint8 *nulls = vector->nulls;
        uint8 *restrict gathered = YZ_ARRAY(arena, uint8, selected_count);

        for (uint32 i = 0; i < selected_count; i++)
            gathered[i] = nulls[selection[i]];
        result->nulls = memchr(gathered, 1, selected_count) != nullptr ? gathered : nullptr;
    }
    return result;
}

YzVector *yz_vector_slice(YzArena *arena, const YzVector *vector, uint32 first_row,
                          uint32 row_count)
{
    Assert(first_row <= vector->row_count && row_count <= vector->row_count - first_row);

    YzVector *slice = yz_vector_shallow_copy(arena, vector);

    slice->row_count = row_count;
    if (vector->code_width > 0)
        slice->codes = (const char *)vector->codes + ((Size)first_row * vector->code_width);
    if (vector->nulls != nullptr)
        slice->nulls = vector->nulls + first_row;
    return slice;
}

const uint8 *yz_vector_get_true_mask(YzArena *arena, const YzVector *booleans)
{
    Assert(booleans->kind == YZ_KIND_INT);

    const uint32 row_count = booleans->row_count;
    const uint8 *nulls = booleans->nulls;
    const uint8 *flags = booleans->codes;

    if (booleans->encoding != YZ_ENCODING_FRAME_OF_REFERENCE || booleans->code_width != 1 ||
        booleans->base != 0 || booleans->step != 1) {
        const int64 *values = yz_vector_get_int64s(arena, booleans);
        uint8 *restrict nonzero = YZ_ARRAY(arena, uint8, row_count);

        for (uint32 i = 0; i < row_count; i++)
            nonzero[i] = (uint8)values[i] != 0;
        flags = nonzero;
    }
    if (nulls == nullptr)
        return flags;

    uint8 *restrict true_mask = YZ_ARRAY(arena, uint8, row_count);

    for (uint32 i = 0; i < row_count; i++)
        true_mask[i] = flags[i] & (nulls[i] ^ 1);
    return true_mask;
}
