/*
 * Kernels for arithmetic on integers, floats and scaled numerics, and for casts between them.
 *
 * Each computes all rows and then checks for overflow or division by zero. If any row may have one,
 * it returns nullptr, and PostgreSQL's function computes the batch or raises the error.
 * YzFunctionCall.operation is the operator's character.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "access/transam.h"
#include "base/compat.h"
#include "catalog/pg_type.h"
#include "common/int.h"
#include "exec/expr/expr_node.h"
#include "format/decimal.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

/* Integers up to this magnitude convert to double exactly. */
static constexpr int64 MAX_EXACT_DOUBLE_INTEGER = INT64CONST(1) << DBL_MANT_DIG;

static bool is_vector_in_range(YzArena *arena, const YzVector *vector, int64 low, int64 high)
{
    int64 min;
    int64 max;

    return (yz_vector_get_bounds(vector, &min, &max) && min >= low && max <= high) ||
           yz_int64s_are_in_range(yz_vector_get_int64s(arena, vector), vector->nulls,
                                  vector->row_count, low, high);
}

static bool is_in_type_range(YzArena *arena, const YzVector *vector, const YzType *type)
{
    if (type->length != sizeof(int16) && type->length != sizeof(int32))
        return true;

    int64 high = type->length == sizeof(int16) ? PG_INT16_MAX : PG_INT32_MAX;

    return is_vector_in_range(arena, vector, -high - 1, high);
}

/* Returns false on overflow in any row, even a null one, as do the next two functions. */
YZ_KERNEL static bool add_int64s(const int64 *a, const int64 *b, uint32 row_count,
                                 int64 *restrict sums)
{
    int64 signs = 0;

    for (uint32 i = 0; i < row_count; i++) {
        sums[i] = (int64)((uint64)a[i] + (uint64)b[i]);
        signs |= (a[i] ^ sums[i]) & (b[i] ^ sums[i]);
    }
    return signs >= 0;
}

YZ_KERNEL static bool subtract_int64s(const int64 *a, const int64 *b, uint32 row_count,
                                      int64 *restrict differences)
{
    int64 signs = 0;

    for (uint32 i = 0; i < row_count; i++) {
        differences[i] = (int64)((uint64)a[i] - (uint64)b[i]);
        signs |= (a[i] ^ b[i]) & (a[i] ^ differences[i]);
    }
    return signs >= 0;
}

static bool multiply_int64s(const int64 *a, const int64 *b, uint32 row_count,
                            int64 *restrict products)
{
    bool has_overflow = false;

    for (uint32 i = 0; i < row_count; i++)
        has_overflow |= pg_mul_s64_overflow(a[i], b[i], &products[i]);
    return !has_overflow;
}

/*
 * Divides as doubles, which have SIMD division. That is exact: a quotient of two int32 values that
 * is not an integer never rounds to one.
 */
YZ_KERNEL static void divide_int32s(const int64 *a, int32 divisor, uint32 row_count,
                                    bool is_remainder, int64 *restrict results)
{
    Assert(divisor > 0);

    for (uint32 i = 0; i < row_count; i++) {
        int32 dividend = (int32)a[i];
        int32 quotient = (int32)((double)dividend / divisor);

        results[i] = is_remainder ? dividend - (quotient * divisor) : quotient;
    }
}

/* Returns false on division by zero or overflow. */
static bool divide_int64s(const int64 *a, const int64 *b, const uint8 *nulls, uint32 row_count,
                          bool is_remainder, int64 *results)
{
    for (uint32 i = 0; i < row_count; i++) {
        if (nulls != nullptr && nulls[i])
            results[i] = 0;
        else if (b[i] == 0 || (b[i] == -1 && a[i] == PG_INT64_MIN))
            return false;
        else
            results[i] = is_remainder ? a[i] % b[i] : a[i] / b[i];
    }
    return true;
}

static bool compute_int64s(int operation, const int64 *a, const int64 *b, uint32 row_count,
                           int64 *results)
{
    Assert(operation == '+' || operation == '-' || operation == '*');

    if (operation == '+')
        return add_int64s(a, b, row_count, results);
    if (operation == '-')
        return subtract_int64s(a, b, row_count, results);
    return multiply_int64s(a, b, row_count, results);
}

/*
 * Returns `vector` * `factor` + `offset` by changing only its base and step. Returns nullptr unless
 * it has frame-of-reference encoding, `factor` is positive and nothing overflows.
 */
static YzVector *try_affine_transform(YzArena *arena, const YzVector *vector, int64 factor,
                                      int64 offset)
{
    int64 min;
    int64 max;

    if (factor <= 0 || !yz_vector_get_bounds(vector, &min, &max))
        return nullptr;

    YzVector *result = yz_vector_shallow_copy(arena, vector);

    if (pg_mul_s64_overflow(vector->step, factor, &result->step) ||
        pg_mul_s64_overflow(vector->base, factor, &result->base) ||
        pg_add_s64_overflow(result->base, offset, &result->base) ||
        !yz_vector_get_bounds(result, &min, &max))
        return nullptr;
    return result;
}

/* Applies `operation` without reading any row, if an operand is constant. Otherwise nullptr. */
static YzVector *try_apply_constant(YzArena *arena, int operation, const YzVector *left,
                                    const YzVector *right)
{
    if (operation != '-' && yz_vector_is_constant(left) && !yz_vector_is_constant(right))
        return try_apply_constant(arena, operation, right, left);
    if (!yz_vector_is_constant(right))
        return nullptr;

    int64 constant = yz_vector_code_to_int64(right, 0);

    if (operation == '*')
        return try_affine_transform(arena, left, constant, 0);
    if (constant == PG_INT64_MIN)
        return nullptr;
    return try_affine_transform(arena, left, 1, operation == '+' ? constant : -constant);
}

static const YzVector *evaluate_integer_division(YzFunctionCall *call, YzArena *arena,
                                                 const YzVector *const *arguments)
{
    const YzVector *left = arguments[0];
    const YzVector *right = arguments[1];
    const uint8 *nulls = yz_mask_or(arena, left->nulls, right->nulls, left->row_count);
    int64 *results = YZ_ARRAY(arena, int64, left->row_count);
    int64 divisor = yz_vector_is_constant(right) ? yz_vector_code_to_int64(right, 0) : 0;
    YzVector *result = yz_make_flat_vector(arena, YZ_KIND_INT, left->row_count, results, nulls);

    if (divisor > 0 && divisor <= PG_INT32_MAX &&
        is_vector_in_range(arena, left, PG_INT32_MIN, PG_INT32_MAX)) {
        divide_int32s(yz_vector_get_int64s(arena, left), (int32)divisor, left->row_count,
                      call->operation == '%', results);
        return result;
    }
    if (!divide_int64s(yz_vector_get_int64s(arena, left), yz_vector_get_int64s(arena, right), nulls,
                       left->row_count, call->operation == '%', results))
        return nullptr;
    return is_in_type_range(arena, result, call->result_type) ? result : nullptr;
}

static const YzVector *evaluate_integer_arithmetic(YzFunctionCall *call, YzArena *arena,
                                                   const YzVector *const *arguments)
{
    const YzVector *left = arguments[0];
    const YzVector *right = arguments[1];
    const YzVector *result = try_apply_constant(arena, call->operation, left, right);

    if (result == nullptr) {
        int64 *values = YZ_ARRAY(arena, int64, left->row_count);

        if (!compute_int64s(call->operation, yz_vector_get_int64s(arena, left),
                            yz_vector_get_int64s(arena, right), left->row_count, values))
            return nullptr;
        result = yz_make_flat_vector(arena, YZ_KIND_INT, left->row_count, values,
                                     yz_mask_or(arena, left->nulls, right->nulls, left->row_count));
    }
    return is_in_type_range(arena, result, call->result_type) ? result : nullptr;
}

/* Returns nullptr on overflow. */
static const int64 *get_values_at_scale(YzArena *arena, const YzVector *vector, int scale)
{
    Assert(scale >= vector->scale);

    int64 factor = (int64)yz_double_powers_of_ten[scale - vector->scale];
    const YzVector *rescaled =
        factor > 1 ? try_affine_transform(arena, vector, factor, 0) : nullptr;

    return rescaled != nullptr ? yz_vector_get_int64s(arena, rescaled)
                               : yz_vector_rescale(arena, vector, scale);
}

/* A sum has the larger display scale of its terms, and a product their sum. */
static const YzVector *evaluate_numeric_arithmetic(YzFunctionCall *call, YzArena *arena,
                                                   const YzVector *const *arguments)
{
    const YzVector *left = arguments[0];
    const YzVector *right = arguments[1];
    bool is_product = call->operation == '*';
    int scale = is_product ? left->scale + right->scale : Max(left->scale, right->scale);

    if (!yz_vector_is_scaled(left) || !yz_vector_is_scaled(right) || scale > YZ_MAX_SCALE)
        return nullptr;

    const int64 *a = get_values_at_scale(arena, left, is_product ? left->scale : scale);
    const int64 *b = get_values_at_scale(arena, right, is_product ? right->scale : scale);
    int64 *values = YZ_ARRAY(arena, int64, left->row_count);

    if (a == nullptr || b == nullptr ||
        !compute_int64s(call->operation, a, b, left->row_count, values))
        return nullptr;

    YzVector *result =
        yz_make_flat_vector(arena, YZ_KIND_NUMERIC, left->row_count, values,
                            yz_mask_or(arena, left->nulls, right->nulls, left->row_count));

    result->scale = scale;
    return result;
}

YZ_KERNEL static void compute_doubles(int operation, const double *a, const double *b,
                                      uint32 row_count, double *restrict results)
{
    for (uint32 i = 0; operation == '+' && i < row_count; i++)
        results[i] = a[i] + b[i];
    for (uint32 i = 0; operation == '-' && i < row_count; i++)
        results[i] = a[i] - b[i];
    for (uint32 i = 0; operation == '*' && i < row_count; i++)
        results[i] = a[i] * b[i];
    for (uint32 i = 0; operation == '/' && i < row_count; i++)
        results[i] = a[i] / b[i];
}

/* Returns whether PostgreSQL might report overflow, underflow or division by zero for a row. */
YZ_KERNEL static bool has_possible_float_error(const double *a, const double *b,
                                               const double *results, const uint8 *nulls,
                                               uint32 row_count, int64 can_underflow)
{
    int64 has_error = 0;

    for (uint32 i = 0; i < row_count; i++) {
        int64 is_underflow = (int64)(results[i] == 0) & (a[i] != 0) & (b[i] != 0) & can_underflow;

        has_error |= (is_underflow | !(fabs(results[i]) <= DBL_MAX)) & (nulls[i] ^ 1);
    }
    return has_error != 0;
}

static const YzVector *evaluate_float_arithmetic(YzFunctionCall *call, YzArena *arena,
                                                 const YzVector *const *arguments)
{
    const uint32 row_count = arguments[0]->row_count;
    const double *a = yz_vector_get_doubles(arena, arguments[0]);
    const double *b = yz_vector_get_doubles(arena, arguments[1]);
    const uint8 *nulls = yz_mask_or(arena, arguments[0]->nulls, arguments[1]->nulls, row_count);
    double *results = YZ_ARRAY(arena, double, row_count);

    compute_doubles(call->operation, a, b, row_count, results);
    if (has_possible_float_error(a, b, results,
                                 nulls != nullptr ? nulls : yz_mask_fill(arena, false, row_count),
                                 row_count, call->operation == '*' || call->operation == '/'))
        return nullptr;
    return yz_make_flat_vector(arena, YZ_KIND_FLOAT8, row_count, results, nulls);
}

static const YzVector *evaluate_integer_cast(YzFunctionCall *call, YzArena *arena,
                                             const YzVector *const *arguments)
{
    return is_in_type_range(arena, arguments[0], call->result_type) ? arguments[0] : nullptr;
}

/* A cast of an integer or a scaled numeric to numeric or float8 keeps its int64 values. */
static const YzVector *evaluate_scaled_cast(YzFunctionCall *call, YzArena *arena,
                                            const YzVector *const *arguments)
{
    const YzVector *argument = arguments[0];

    if (argument->kind == YZ_KIND_NUMERIC && !yz_vector_is_scaled(argument))
        return nullptr;
    if (call->result_type->kind == YZ_KIND_FLOAT8 &&
        !is_vector_in_range(arena, argument, -MAX_EXACT_DOUBLE_INTEGER, MAX_EXACT_DOUBLE_INTEGER))
        return nullptr;

    YzVector *result = yz_vector_shallow_copy(arena, argument);

    result->scale = yz_vector_is_scaled(argument) ? argument->scale : 0;
    result->kind = call->result_type->kind;
    return result;
}

static const YzVector *evaluate_float_widening(YzFunctionCall *call, YzArena *arena,
                                               const YzVector *const *arguments)
{
    return yz_make_flat_vector(arena, call->result_type->kind, arguments[0]->row_count,
                               yz_vector_get_doubles(arena, arguments[0]), arguments[0]->nulls);
}

static YzKernel find_cast_kernel(Oid function)
{
    switch (function) {
    case F_INT2_INT4:
    case F_INT2_INT8:
    case F_INT4_INT2:
    case F_INT4_INT8:
    case F_INT8_INT2:
    case F_INT8_INT4:
    case F_INT4_BOOL:
        return evaluate_integer_cast;
    case F_NUMERIC_INT2:
    case F_NUMERIC_INT4:
    case F_NUMERIC_INT8:
    case F_FLOAT8_INT2:
    case F_FLOAT8_INT4:
    case F_FLOAT8_INT8:
    case F_FLOAT8_NUMERIC:
        return evaluate_scaled_cast;
    case F_FLOAT8_FLOAT4:
        return evaluate_float_widening;
    default:
        return nullptr;
    }
}

static YzKernel find_operator_kernel(int operation, Oid left, Oid right, Oid result)
{
    if (yz_type_is_integer(left) && yz_type_is_integer(right))
        return operation == '/' || operation == '%' ? evaluate_integer_division
                                                    : evaluate_integer_arithmetic;
    if (yz_type_is_float(left) && yz_type_is_float(right) && result == FLOAT8OID)
        return evaluate_float_arithmetic;
    if (left == NUMERICOID && right == NUMERICOID && operation != '/' && operation != '%')
        return evaluate_numeric_arithmetic;
    return nullptr;
}

void yz_choose_arithmetic_kernel(YzFunctionCall *call)
{
    if (find_cast_kernel(call->function) != nullptr) {
        call->kernel = find_cast_kernel(call->function);
        return;
    }
    if (!OidIsValid(call->opno) || call->opno >= FirstGenbkiObjectId ||
        list_length(call->arguments) != 2)
        return;

    const char *name = get_opname(call->opno);

    if (strlen(name) != 1 || strchr("+-*/%", name[0]) == nullptr)
        return;
    call->operation = (unsigned char)name[0];
    call->kernel =
        find_operator_kernel(call->operation, yz_call_get_argument(call, 0)->type.oid,
                             yz_call_get_argument(call, 1)->type.oid, call->result_type->oid);
}
