/*
 * Kernels that round scaled numerics, cast them to narrower types, or change their sign. For
 * rounding, YzFunctionCall.operation is a RoundingMode.
 */
#include "postgres.h"

#include "base/compat.h"
#include "catalog/pg_type.h"
#include "exec/expr/expr_node.h"
#include "utils/fmgroids.h"

/* A numeric's typmod, less VARHDRSZ, has the scale in these low bits and the precision above. */
static constexpr int TYPMOD_SCALE_BITS = 16;

typedef enum RoundingMode {
    ROUND_HALF_AWAY_FROM_ZERO,
    ROUND_TOWARD_ZERO,
    ROUND_DOWN,
    ROUND_UP
} RoundingMode;

/* Returns the values of `vector` at `scale`, or nullptr on overflow. */
static const int64 *round_to_scale(YzArena *arena, const YzVector *vector, int scale,
                                   RoundingMode mode)
{
    Assert(yz_vector_is_scaled(vector));

    if (scale >= vector->scale)
        return yz_vector_rescale(arena, vector, scale);

    const int64 unit = (int64)yz_double_powers_of_ten[vector->scale - scale];
    const int64 *values = yz_vector_get_int64s(arena, vector);
    int64 *restrict rounded = YZ_ARRAY(arena, int64, vector->row_count);

    /*
     * The remainders at which a quotient is rounded up and down. A threshold of `unit` means never.
     */
    const int64 up_threshold = mode == ROUND_HALF_AWAY_FROM_ZERO ? unit / 2
                               : mode == ROUND_UP                ? 1
                                                                 : unit;
    const int64 down_threshold = mode == ROUND_HALF_AWAY_FROM_ZERO ? -unit / 2
                                 : mode == ROUND_DOWN              ? -1
                                                                   : -unit;

    for (uint32 i = 0; i < vector->row_count; i++)
        rounded[i] = (values[i] / unit) + (values[i] % unit >= up_threshold) -
                     (values[i] % unit <= down_threshold);
    return rounded;
}

static const YzVector *evaluate_rounding(YzFunctionCall *call, YzArena *arena,
                                         const YzVector *const *arguments)
{
    const YzVector *vector = arguments[0];
    const bool has_scale = call->fcinfo->nargs > 1;

    if (!yz_vector_is_scaled(vector) || (has_scale && !yz_vector_is_constant(arguments[1])))
        return nullptr;

    int64 scale = has_scale ? yz_vector_code_to_int64(arguments[1], 0) : 0;
    int64 max_magnitude = call->result_type->oid == INT4OID ? PG_INT32_MAX : PG_INT64_MAX;

    if (call->function == F_NUMERIC_NUMERIC_INT4 && scale >= VARHDRSZ) {
        const int64 precision = (scale - VARHDRSZ) >> TYPMOD_SCALE_BITS;

        scale = (scale - VARHDRSZ) & (int64)yz_make_low_mask(TYPMOD_SCALE_BITS);
        max_magnitude = (int64)yz_double_powers_of_ten[Min(precision, YZ_MAX_SCALE)] - 1;
    } else if (call->function == F_NUMERIC_NUMERIC_INT4) {
        return nullptr;
    }

    const int64 *values = scale >= 0 && scale <= YZ_MAX_SCALE
                              ? round_to_scale(arena, vector, (int)scale, call->operation)
                              : nullptr;

    if (values == nullptr || !yz_int64s_are_in_range(values, vector->nulls, vector->row_count,
                                                     -max_magnitude, max_magnitude))
        return nullptr;

    YzVector *result = yz_make_flat_vector(arena, call->result_type->kind, vector->row_count,
                                           values, vector->nulls);

    result->scale = result->kind == YZ_KIND_NUMERIC ? (int)scale : YZ_UNSCALED;
    return result;
}

static const YzVector *evaluate_negation_or_abs(YzFunctionCall *call, YzArena *arena,
                                                const YzVector *const *arguments)
{
    const YzVector *vector = arguments[0];

    if (!yz_vector_is_scaled(vector))
        return nullptr;

    const bool is_negation = call->function == F_NUMERIC_UMINUS;
    const int64 *values = yz_vector_get_int64s(arena, vector);
    int64 *restrict results = YZ_ARRAY(arena, int64, vector->row_count);
    YzVector *result =
        yz_make_flat_vector(arena, YZ_KIND_NUMERIC, vector->row_count, results, vector->nulls);

    for (uint32 i = 0; i < vector->row_count; i++)
        results[i] = is_negation || values[i] < 0 ? (int64)(0 - (uint64)values[i]) : values[i];
    result->scale = vector->scale;
    return yz_int64s_are_in_range(values, vector->nulls, vector->row_count, -PG_INT64_MAX,
                                  PG_INT64_MAX)
               ? result
               : nullptr;
}

void yz_choose_rounding_kernel(YzFunctionCall *call)
{
    switch (call->function) {
    case F_NUMERIC_UMINUS:
    case F_ABS_NUMERIC:
        call->kernel = evaluate_negation_or_abs;
        return;
    case F_ROUND_NUMERIC_INT4:
    case F_NUMERIC_NUMERIC_INT4:
    case F_INT4_NUMERIC:
    case F_INT8_NUMERIC:
        call->operation = ROUND_HALF_AWAY_FROM_ZERO;
        break;
    case F_TRUNC_NUMERIC_INT4:
        call->operation = ROUND_TOWARD_ZERO;
        break;
    case F_FLOOR_NUMERIC:
        call->operation = ROUND_DOWN;
        break;
    case F_CEIL_NUMERIC:
    case F_CEILING_NUMERIC:
        call->operation = ROUND_UP;
        break;
    default:
        return;
    }
    call->kernel = evaluate_rounding;
}
