/*
 * Kernels for comparisons of numbers, dates and times, and for IN lists of integers, dates and
 * times. A comparison with a constant is a range test (comparison.c); two columns are compared
 * element by element. YzFunctionCall.operation is the strategy number.
 */
#include "postgres.h"

#include "base/compat.h"
#include "catalog/pg_type.h"
#include "exec/expr/comparison.h"
#include "exec/expr/expr_node.h"
#include "exec/vector/int64_set.h"
#include "utils/array.h"
#include "utils/float.h"
#include "utils/lsyscache.h"

/* Longer IN lists use binary search. */
static constexpr int MAX_LINEAR_SEARCH_MEMBERS = 16;

/* For the constant on the right and on the left; either may be nullptr. */
typedef struct ComparisonState {
    YzComparison *forward;
    YzComparison *commuted;
} ComparisonState;

/* Bits 0, 1 and 2 are set if the strategy is true for less, equal and greater. */
static const uint8 order_bits_by_strategy[] = {
    [BTLessStrategyNumber] = 1,    [BTLessEqualStrategyNumber] = 3,    [BTEqualStrategyNumber] = 2,
    [BTGreaterStrategyNumber] = 4, [BTGreaterEqualStrategyNumber] = 6, [YZ_NOT_EQUAL_STRATEGY] = 5};

static inline uint8 is_order_accepted(uint8 order_bits, uint8 less, uint8 greater)
{
    return (less & order_bits) | (greater & (order_bits >> 2)) |
           (((less | greater) ^ 1) & (order_bits >> 1));
}

YZ_KERNEL static void compare_int64s(const int64 *a, const int64 *b, uint32 row_count,
                                     uint8 order_bits, uint8 *restrict mask)
{
    for (uint32 i = 0; i < row_count; i++)
        mask[i] = is_order_accepted(order_bits, a[i] < b[i], b[i] < a[i]);
}

/* NaN equals itself and is greater than any other value. */
static inline uint8 is_double_less(double a, double b)
{
    return (a < b) | ((isnan(b) != 0) & (isnan(a) == 0));
}

YZ_KERNEL static void compare_doubles(const double *a, const double *b, uint32 row_count,
                                      uint8 order_bits, uint8 *restrict mask)
{
    for (uint32 i = 0; i < row_count; i++)
        mask[i] =
            is_order_accepted(order_bits, is_double_less(a[i], b[i]), is_double_less(b[i], a[i]));
}

/* Returns nullptr unless `left` and `right` can be compared as doubles or as int64 values. */
static const uint8 *compare_vectors(const YzFunctionCall *call, YzArena *arena,
                                    const YzVector *left, const YzVector *right)
{
    Assert(left->row_count == right->row_count);

    Oid left_type = yz_call_get_argument(call, 0)->type.oid;
    uint8 order_bits = order_bits_by_strategy[call->operation];
    uint8 *mask = YZ_ARRAY(arena, uint8, left->row_count);
    const int64 *a = nullptr;
    const int64 *b = nullptr;

    if (yz_type_is_float(left_type)) {
        compare_doubles(yz_vector_get_doubles(arena, left), yz_vector_get_doubles(arena, right),
                        left->row_count, order_bits, mask);
        return mask;
    }
    if (yz_types_compare_as_int64(left_type, yz_call_get_argument(call, 1)->type.oid)) {
        a = yz_vector_get_int64s(arena, left);
        b = yz_vector_get_int64s(arena, right);
    } else if (yz_vector_is_scaled(left) && yz_vector_is_scaled(right)) {
        a = yz_vector_rescale(arena, left, Max(left->scale, right->scale));
        b = yz_vector_rescale(arena, right, Max(left->scale, right->scale));
    }
    if (a == nullptr || b == nullptr)
        return nullptr;
    compare_int64s(a, b, left->row_count, order_bits, mask);
    return mask;
}

static const YzVector *evaluate_comparison(YzFunctionCall *call, YzArena *arena,
                                           const YzVector *const *arguments)
{
    const ComparisonState *state = call->state;
    const YzVector *left = arguments[0];
    const YzVector *right = arguments[1];
    const uint8 *mask = nullptr;

    if (yz_vector_is_constant(right) && state->forward != nullptr)
        mask = yz_comparison_evaluate(state->forward, arena, left,
                                      yz_vector_get_non_null_datum(arena, right, 0));
    else if (yz_vector_is_constant(left) && state->commuted != nullptr)
        mask = yz_comparison_evaluate(state->commuted, arena, right,
                                      yz_vector_get_non_null_datum(arena, left, 0));
    if (mask == nullptr)
        mask = compare_vectors(call, arena, left, right);
    if (mask == nullptr)
        return nullptr;
    return yz_make_bool_vector(arena, left->row_count, mask,
                               yz_mask_or(arena, left->nulls, right->nulls, left->row_count));
}

void yz_choose_comparison_kernel(YzFunctionCall *call)
{
    int strategy = yz_get_operator_strategy(call->opno);
    Oid type = yz_call_get_argument(call, 0)->type.oid;

    if (strategy == 0 ||
        !(yz_type_sorts_as_int64(type) || yz_type_is_float(type) || type == NUMERICOID))
        return;

    ComparisonState *state = palloc(sizeof(ComparisonState));

    state->forward = yz_comparison_create(call->opno, call->collation);
    state->commuted = yz_comparison_create(get_commutator(call->opno), call->collation);
    call->kernel = evaluate_comparison;
    call->operation = strategy;
    call->state = state;
}

YZ_KERNEL static void mask_equal_rows(const int64 *values, uint32 row_count, int64 member,
                                      uint8 *restrict mask)
{
    for (uint32 i = 0; i < row_count; i++)
        mask[i] |= values[i] == member;
}

/* Returns a mask of the rows of `vector` whose value is in `members`. */
static uint8 *make_membership_mask(YzArena *arena, const YzVector *vector,
                                   const YzInt64Set *members)
{
    uint8 *mask = yz_mask_fill(arena, false, vector->row_count);
    int64 min;
    int64 max;

    /* With few codes, build a table by code and decode nothing. */
    if (vector->code_width > 0 && vector->max_code < (uint64)vector->row_count * 8 &&
        vector->step > 0 && yz_vector_get_bounds(vector, &min, &max)) {
        uint8 *is_member_by_code = yz_mask_fill(arena, false, vector->max_code + 1);
        const uint32 row_count = vector->row_count;

        for (Size i = 0; i < members->count; i++) {
            int64 value = members->values[i];

            if (value >= min && value <= max && (value - min) % vector->step == 0)
                is_member_by_code[(value - min) / vector->step] = 1;
        }
        YZ_FOR_CODE_WIDTH(vector, for (uint32 i = 0; i < row_count; i++) mask[i] =
                                      is_member_by_code[codes[i]]);
        return mask;
    }

    const int64 *values = yz_vector_get_int64s(arena, vector);

    if (members->count <= MAX_LINEAR_SEARCH_MEMBERS) {
        for (Size i = 0; i < members->count; i++)
            mask_equal_rows(values, vector->row_count, members->values[i], mask);
    } else {
        for (uint32 i = 0; i < vector->row_count; i++)
            mask[i] = yz_int64_set_overlaps(members, values[i], values[i]);
    }
    return mask;
}

/* The sorted non-null elements of the latest array, cached until the array changes. */
typedef struct InListState {
    YzArena *arena;
    ArrayType *array;
    YzInt64Set members;
} InListState;

static void load_members(InListState *state, ArrayType *array)
{
    if (state->array != nullptr && VARSIZE(state->array) == VARSIZE(array) &&
        memcmp(state->array, array, VARSIZE(array)) == 0)
        return;

    ArrayIterator iterator = array_create_iterator(array, 0, nullptr);
    YzInt64Set *members = &state->members;
    Datum element;
    bool isnull;

    yz_arena_reset(state->arena);
    state->array = memcpy(yz_arena_alloc(state->arena, VARSIZE(array)), array, VARSIZE(array));
    *members = (YzInt64Set){
        YZ_ARRAY(state->arena, int64, ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array))), 0};
    while (array_iterate(iterator, &element, &isnull)) {
        if (!isnull)
            members->values[members->count++] = (int64)element;
    }
    yz_int64_set_sort(members);
}

static const YzVector *evaluate_in_list(YzExpr *expr, YzBatch *batch)
{
    YzArena *arena = batch->arena;
    InListState *state = expr->state;
    const YzVector **arguments = yz_expr_evaluate_list(expr->arguments, batch);
    const uint8 *nulls = arguments[0]->nulls;

    if (arguments[1]->nulls != nullptr)
        return yz_make_constant_vector(arena, &expr->type, batch->row_count, (Datum)0, true);

    ArrayType *array = DatumGetArrayTypeP(yz_vector_get_non_null_datum(arena, arguments[1], 0));
    Size element_count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));

    load_members(state, array);

    const uint8 *found = make_membership_mask(arena, arguments[0], &state->members);
    const uint8 *missing = yz_mask_not(arena, found, batch->row_count);

    /* An empty array gives a non-null result; a null element makes each non-match null. */
    if (element_count == 0)
        nulls = nullptr;
    else if (state->members.count < element_count)
        nulls = yz_mask_or(arena, nulls, missing, batch->row_count);
    return yz_make_bool_vector(arena, batch->row_count,
                               ((ScalarArrayOpExpr *)expr->source)->useOr ? found : missing, nulls);
}

bool yz_compile_in_list(YzExpr *expr)
{
    ScalarArrayOpExpr *op = (ScalarArrayOpExpr *)expr->source;
    Oid left;
    Oid right;

    if (!IsA(op, ScalarArrayOpExpr) || yz_expr_has_columns(lsecond(op->args)) ||
        yz_get_operator_strategy(op->opno) !=
            (op->useOr ? BTEqualStrategyNumber : YZ_NOT_EQUAL_STRATEGY))
        return false;
    op_input_types(op->opno, &left, &right);
    if (!yz_types_compare_as_int64(left, right))
        return false;
    expr->arguments = yz_expr_compile_list(op->args, expr->context);
    expr->state = palloc0(sizeof(InListState));
    ((InListState *)expr->state)->arena = yz_arena_create();
    expr->evaluate = evaluate_in_list;
    return true;
}
