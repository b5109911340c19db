/*
 * AND, OR, NOT, CASE, COALESCE, and null and boolean tests.
 *
 * Short-circuit evaluation uses a mask of the rows that are still undecided. An argument that can
 * fail or is expensive is evaluated on a batch of just those rows; any other on all rows, which
 * avoids the gather. CASE and COALESCE produce one YzBranchResult per branch, and merge them into a
 * vector.
 */
#include "postgres.h"

#include "base/compat.h"
#include "catalog/pg_type.h"
#include "exec/expr/expr_node.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

/* A cheap argument that cannot fail runs on all rows, unless at most 1 in this many needs it. */
static constexpr int SPARSE_RATIO = 8;

/* Expands `mask`, which has a flag per row of `subset`, to the `row_count` rows of its parent. */
static uint8 *scatter_mask(YzArena *arena, const uint8 *mask, const YzBatch *subset,
                           uint32 row_count)
{
    Assert(subset->row_count <= row_count);

    uint8 *scattered = yz_mask_fill(arena, false, row_count);

    for (uint32 i = 0; i < subset->row_count; i++)
        scattered[yz_batch_get_selection(subset)[i]] = mask[i];
    return scattered;
}

/*
 * Evaluates the boolean `expr` for the rows in `row_mask`, or for all if that is nullptr. Other
 * rows are undefined in the result. Returns nullptr if `row_mask` is empty.
 */
static const YzVector *evaluate_masked(YzExpr *expr, YzBatch *batch, const uint8 *row_mask)
{
    YzArena *arena = batch->arena;
    uint32 selected_count =
        row_mask != nullptr ? yz_mask_count(row_mask, batch->row_count) : batch->row_count;

    if (selected_count == 0)
        return nullptr;
    if (selected_count == batch->row_count || (!expr->can_fail && !expr->is_expensive &&
                                               selected_count > batch->row_count / SPARSE_RATIO))
        return yz_expr_evaluate(expr, batch);

    YzBatch *subset = yz_batch_filter(batch, row_mask);
    const YzVector *subset_result = yz_expr_evaluate(expr, subset);

    return yz_make_bool_vector(
        arena, batch->row_count,
        scatter_mask(arena, yz_vector_get_true_mask(arena, subset_result), subset,
                     batch->row_count),
        subset_result->nulls != nullptr
            ? scatter_mask(arena, subset_result->nulls, subset, batch->row_count)
            : nullptr);
}

const uint8 *yz_expr_evaluate_mask(YzExpr *qual, YzBatch *batch, const uint8 *row_mask)
{
    const YzVector *result = evaluate_masked(qual, batch, row_mask);

    if (result == nullptr)
        return row_mask;

    const uint8 *true_mask = yz_vector_get_true_mask(batch->arena, result);

    return row_mask != nullptr ? yz_mask_and(batch->arena, row_mask, true_mask, batch->row_count)
                               : true_mask;
}

/* Unlike AND, a list of quals also short-circuits on null. */
YzBatch *yz_expr_filter(List *quals, YzBatch *batch)
{
    const uint8 *row_mask = nullptr;
    ListCell *cell;

    foreach (cell, quals)
        row_mask = yz_expr_evaluate_mask(lfirst(cell), batch, row_mask);
    return row_mask != nullptr ? yz_batch_filter(batch, row_mask) : batch;
}

static const YzVector *evaluate_and_or(YzExpr *expr, YzBatch *batch)
{
    YzArena *arena = batch->arena;
    const uint32 row_count = batch->row_count;
    const bool is_or = is_orclause(expr->source);
    const uint8 *undecided = nullptr;
    const uint8 *has_null = nullptr;
    ListCell *cell;

    foreach (cell, expr->arguments) {
        const YzVector *result = evaluate_masked(lfirst(cell), batch, undecided);

        if (result == nullptr)
            break;

        const uint8 *true_mask = yz_vector_get_true_mask(arena, result);
        const uint8 *still_undecided = is_or
                                           ? yz_mask_not(arena, true_mask, row_count)
                                           : yz_mask_or(arena, true_mask, result->nulls, row_count);

        undecided = undecided != nullptr ? yz_mask_and(arena, undecided, still_undecided, row_count)
                                         : still_undecided;
        has_null = yz_mask_or(arena, has_null, result->nulls, row_count);
    }
    return yz_make_bool_vector(
        arena, row_count, is_or ? yz_mask_not(arena, undecided, row_count) : undecided,
        has_null != nullptr ? yz_mask_and(arena, has_null, undecided, row_count) : nullptr);
}

static const YzVector *evaluate_not(YzExpr *expr, YzBatch *batch)
{
    YzArena *arena = batch->arena;
    const YzVector *argument = yz_expr_evaluate(linitial(expr->arguments), batch);

    return yz_make_bool_vector(
        arena, batch->row_count,
        yz_mask_not(arena, yz_vector_get_true_mask(arena, argument), batch->row_count),
        argument->nulls);
}

static const YzVector *evaluate_null_or_boolean_test(YzExpr *expr, YzBatch *batch)
{
    YzArena *arena = batch->arena;
    const YzVector *argument = yz_expr_evaluate(linitial(expr->arguments), batch);
    const uint8 *mask = argument->nulls;
    BoolTestType test;

    if (IsA(expr->source, NullTest))
        test = ((NullTest *)expr->source)->nulltesttype == IS_NULL ? IS_UNKNOWN : IS_NOT_UNKNOWN;
    else
        test = ((BooleanTest *)expr->source)->booltesttype;

    if (test == IS_TRUE || test == IS_NOT_TRUE)
        mask = yz_vector_get_true_mask(arena, argument);
    else if (test == IS_FALSE || test == IS_NOT_FALSE)
        mask = yz_mask_or(arena, yz_vector_get_true_mask(arena, argument), mask, batch->row_count);
    else if (mask == nullptr)
        mask = yz_mask_fill(arena, false, batch->row_count);
    if (test == IS_NOT_TRUE || test == IS_FALSE || test == IS_NOT_UNKNOWN)
        mask = yz_mask_not(arena, mask, batch->row_count);
    return yz_make_bool_vector(arena, batch->row_count, mask, nullptr);
}

/* Evaluates `expr` for the rows in `row_mask`, or all if nullptr, and appends it to `branches`. */
static List *append_branch(List *branches, YzExpr *expr, YzBatch *batch, const uint8 *row_mask)
{
    YzBatch *subset = row_mask != nullptr ? yz_batch_filter(batch, row_mask) : batch;

    if (subset == nullptr)
        return branches;

    YzBranchResult *branch = YZ_ARRAY(batch->arena, YzBranchResult, 1);

    branch->values = yz_expr_evaluate(expr, subset);
    branch->selection = yz_batch_get_selection_within(subset, batch);
    return lappend(branches, branch);
}

/* The arguments of `expr` are pairs of condition and result, and then the default. */
static List *evaluate_case_branches(YzExpr *expr, YzBatch *batch)
{
    YzArena *arena = batch->arena;
    const uint8 *undecided = yz_mask_fill(arena, true, batch->row_count);
    List *branches = NIL;

    for (int i = 0; i + 1 < list_length(expr->arguments); i += 2) {
        const YzVector *condition = evaluate_masked(list_nth(expr->arguments, i), batch, undecided);

        if (condition == nullptr)
            return branches;

        const uint8 *true_mask = yz_vector_get_true_mask(arena, condition);

        branches = append_branch(branches, list_nth(expr->arguments, i + 1), batch,
                                 yz_mask_and(arena, undecided, true_mask, batch->row_count));
        undecided = yz_mask_and(arena, undecided, yz_mask_not(arena, true_mask, batch->row_count),
                                batch->row_count);
    }
    return append_branch(branches, llast(expr->arguments), batch, undecided);
}

/* Each branch covers the null rows of the previous one. */
static List *evaluate_coalesce_branches(YzExpr *expr, YzBatch *batch)
{
    const uint8 *undecided = nullptr;
    List *branches = NIL;
    ListCell *cell;

    foreach (cell, expr->arguments) {
        branches = append_branch(branches, lfirst(cell), batch, undecided);

        const YzBranchResult *branch = llast(branches);
        const YzVector *values = branch->values;

        if (values->nulls == nullptr || yz_mask_count(values->nulls, values->row_count) == 0)
            break;

        YzBatch subset = {.row_count = values->row_count, .selection = branch->selection};

        undecided = branch->selection == nullptr
                        ? values->nulls
                        : scatter_mask(batch->arena, values->nulls, &subset, batch->row_count);
    }
    return branches;
}

static bool is_all_null(const YzVector *vector)
{
    return vector->nulls != nullptr &&
           yz_mask_count(vector->nulls, vector->row_count) == vector->row_count;
}

/* Returns the scale that all `branches` have, or YZ_UNSCALED. */
static int find_common_scale(List *branches)
{
    int scale = YZ_UNSCALED;
    ListCell *cell;

    foreach (cell, branches) {
        const YzVector *values = ((YzBranchResult *)lfirst(cell))->values;

        if (is_all_null(values))
            continue;
        if (!yz_vector_is_scaled(values) || (scale >= 0 && values->scale != scale))
            return YZ_UNSCALED;
        scale = values->scale;
    }
    return scale;
}

static const uint8 *merge_nulls(YzArena *arena, List *branches, uint32 row_count)
{
    uint8 *nulls = nullptr;
    ListCell *cell;

    foreach (cell, branches) {
        const YzBranchResult *branch = lfirst(cell);

        if (nulls == nullptr && branch->values->nulls == nullptr)
            continue;
        if (nulls == nullptr)
            nulls = yz_mask_fill(arena, false, row_count);
        for (uint32 i = 0; i < branch->values->row_count; i++)
            nulls[branch->selection != nullptr ? branch->selection[i] : i] =
                yz_vector_is_null(branch->values, i);
    }
    return nulls != nullptr && yz_mask_count(nulls, row_count) > 0 ? nulls : nullptr;
}

/*
 * Concatenates the dictionaries of `branches`, so that the result is cheap to group by. Returns
 * nullptr if they have too many codes.
 */
static YzVector *try_merge_as_dictionary(YzArena *arena, List *branches, uint32 row_count,
                                         int scale)
{
    uint64 code_count = 0;
    ListCell *cell;

    foreach (cell, branches)
        code_count += Min(((YzBranchResult *)lfirst(cell))->values->max_code, row_count) + 1;
    if (code_count > row_count / 4)
        return nullptr;

    int64 *dictionary = YZ_ARRAY(arena, int64, code_count);
    uint16 *codes = YZ_ARRAY(arena, uint16, row_count);
    uint16 *all_codes = YZ_ARRAY(arena, uint16, code_count);
    YzVector *merged = yz_make_flat_vector(arena, YZ_KIND_INT, row_count, codes, nullptr);
    uint32 first_code = 0;

    for (uint32 code = 0; code < code_count; code++)
        all_codes[code] = code;
    foreach (cell, branches) {
        const YzBranchResult *branch = lfirst(cell);
        YzVector domain = *branch->values;

        domain.row_count = domain.max_code + 1;
        domain.codes = all_codes;
        domain.code_width = sizeof(uint16);
        memcpy(dictionary + first_code,
               scale >= 0 ? yz_vector_get_int64s(arena, &domain)
                          : (const int64 *)yz_vector_get_datums(arena, &domain),
               sizeof(int64) * domain.row_count);
        for (uint32 i = 0; i < branch->values->row_count; i++)
            codes[branch->selection != nullptr ? branch->selection[i] : i] =
                first_code + yz_vector_get_code(branch->values, i);
        first_code += domain.row_count;
    }
    merged->encoding = YZ_ENCODING_DICTIONARY;
    merged->dictionary = dictionary;
    merged->code_width = sizeof(uint16);
    merged->max_code = code_count - 1;
    return merged;
}

static YzVector *merge_as_flat_vector(YzArena *arena, List *branches, uint32 row_count, int scale)
{
    int64 *merged = YZ_ARRAY(arena, int64, row_count);
    ListCell *cell;

    foreach (cell, branches) {
        const YzBranchResult *branch = lfirst(cell);
        const int64 *values = scale >= 0
                                  ? yz_vector_get_int64s(arena, branch->values)
                                  : (const int64 *)yz_vector_get_datums(arena, branch->values);

        for (uint32 i = 0; i < branch->values->row_count; i++)
            merged[branch->selection != nullptr ? branch->selection[i] : i] = values[i];
    }
    return yz_make_flat_vector(arena, YZ_KIND_INT, row_count, merged, nullptr);
}

static const YzVector *evaluate_and_merge_branches(YzExpr *expr, YzBatch *batch)
{
    List *branches = expr->evaluate_branches(expr, batch);

    if (list_length(branches) == 1)
        return ((YzBranchResult *)linitial(branches))->values;

    int scale = find_common_scale(branches);
    YzVector *merged = try_merge_as_dictionary(batch->arena, branches, batch->row_count, scale);

    if (merged == nullptr)
        merged = merge_as_flat_vector(batch->arena, branches, batch->row_count, scale);
    merged->kind = expr->type.kind;
    merged->scale = scale;
    merged->nulls = merge_nulls(batch->arena, branches, batch->row_count);
    return merged;
}

/*
 * Replaces each CaseTestExpr by `case_argument`. Does not descend into other node types, in which a
 * CaseTestExpr may have another meaning.
 */
static Node *replace_case_test(Node *node, void *case_argument)
{
    if (node != nullptr && IsA(node, CaseTestExpr))
        return case_argument;
    if (node != nullptr && (IsA(node, OpExpr) || IsA(node, FuncExpr) || IsA(node, RelabelType) ||
                            IsA(node, BoolExpr) || IsA(node, List)))
        return expression_tree_mutator(node, replace_case_test, case_argument);
    return node;
}

static bool has_case_test(Node *node, void *context)
{
    return node != nullptr &&
           (IsA(node, CaseTestExpr) || expression_tree_walker(node, has_case_test, context));
}

/* Returns the arguments for evaluate_case_branches, or NIL if `expression` is not supported. */
static List *get_case_arguments(CaseExpr *expression)
{
    List *arguments = NIL;
    ListCell *cell;

    foreach (cell, expression->args) {
        CaseWhen *when = lfirst(cell);
        Node *condition = (Node *)when->expr;

        if (expression->arg != nullptr) {
            condition = replace_case_test(condition, expression->arg);
            if (has_case_test(condition, nullptr))
                return NIL;
        }
        arguments = lappend(lappend(arguments, condition), when->result);
    }
    return lappend(arguments, expression->defresult);
}

bool yz_compile_conditional(YzExpr *expr)
{
    Expr *source = expr->source;
    List *arguments = NIL;

    if (IsA(source, BoolExpr)) {
        arguments = ((BoolExpr *)source)->args;
        expr->evaluate = is_notclause(source) ? evaluate_not : evaluate_and_or;
    } else if (IsA(source, NullTest) && !((NullTest *)source)->argisrow) {
        arguments = list_make1(((NullTest *)source)->arg);
        expr->evaluate = evaluate_null_or_boolean_test;
    } else if (IsA(source, BooleanTest)) {
        arguments = list_make1(((BooleanTest *)source)->arg);
        expr->evaluate = evaluate_null_or_boolean_test;
    } else if (IsA(source, CoalesceExpr)) {
        arguments = ((CoalesceExpr *)source)->args;
        expr->evaluate = evaluate_and_merge_branches;
        expr->evaluate_branches = evaluate_coalesce_branches;
    } else if (IsA(source, CaseExpr)) {
        arguments = get_case_arguments((CaseExpr *)source);
        expr->evaluate = evaluate_and_merge_branches;
        expr->evaluate_branches = arguments != NIL ? evaluate_case_branches : nullptr;
    }
    expr->arguments = yz_expr_compile_list(arguments, expr->context);
    return arguments != NIL;
}
