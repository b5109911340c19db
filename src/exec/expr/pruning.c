/*
 * Each qual is compiled to a tree of predicates: AND and OR over null tests and comparisons of a
 * column with an operand that reads no column. Anything else is PREDICATE_UNSUPPORTED, which gives
 * YZ_MATCH_SOME. Operands are evaluated on first use and cached until the pruner is reset.
 */
#include "postgres.h"

#include "base/compat.h"
#include "catalog/pg_operator.h"
#include "exec/expr/expr.h"
#include "exec/expr/pruning.h"
#include "exec/vector/int64_set.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

/* Comparing more values one by one takes longer than reading the block. */
static constexpr int MAX_COMPARED_VALUES = 256;

typedef enum PredicateKind {
    PREDICATE_UNSUPPORTED,
    PREDICATE_AND,
    PREDICATE_OR,
    PREDICATE_IS_NULL,
    PREDICATE_IS_NOT_NULL,
    PREDICATE_COMPARE,
    PREDICATE_COMPARE_ANY
} PredicateKind;

typedef struct Predicate {
    PredicateKind kind;
    List *children;
    AttrNumber attribute;
    YzComparison *comparison;
    ExprState *operand;

    /* The operand's non-null Datums, valid while `generation` equals the pruner's. */
    uint64 generation;
    YzInt64Set operand_values;
} Predicate;

struct YzPruner {
    List *predicates; /* one per qual */
    ExprContext *context;
    YzArena *operand_arena; /* reset with the pruner */
    YzArena *block_arena;   /* reset for each block */
    uint64 generation;
};

/*
 * As with an index, the operand of a top-level qual is evaluated before any row needs it. A nested
 * one might never be reached, so it must not be able to fail.
 */
static bool can_evaluate_early(Expr *expression, bool is_top_level)
{
    return !yz_expr_has_columns((Node *)expression) && yz_expr_is_batchable((Node *)expression) &&
           (is_top_level || !yz_expr_can_fail((Node *)expression));
}

/* Makes `predicate` a comparison of `column` with `operand`, if they and `opno` are supported. */
static void compile_comparison(Predicate *predicate, PredicateKind kind, Oid opno, Oid collation,
                               Expr *column, Expr *operand, bool is_top_level)
{
    if (yz_expr_get_plain_column(column) < 0 || !can_evaluate_early(operand, is_top_level))
        return;
    predicate->comparison = yz_comparison_create(opno, collation);
    if (predicate->comparison == nullptr)
        return;
    predicate->kind = kind;
    predicate->attribute = (AttrNumber)(yz_expr_get_plain_column(column) + 1);
    predicate->operand = ExecInitExpr(operand, nullptr);
}

static Predicate *compile_predicate(Expr *qual, bool is_top_level)
{
    Predicate *predicate = palloc0(sizeof(Predicate));
    ListCell *cell;

    check_stack_depth();
    if (is_andclause(qual) || is_orclause(qual)) {
        predicate->kind = is_andclause(qual) ? PREDICATE_AND : PREDICATE_OR;
        foreach (cell, ((BoolExpr *)qual)->args)
            predicate->children =
                lappend(predicate->children, compile_predicate(lfirst(cell), false));
    } else if (IsA(qual, NullTest) && !((NullTest *)qual)->argisrow) {
        NullTest *null_test = (NullTest *)qual;

        predicate->attribute = (AttrNumber)(yz_expr_get_plain_column(null_test->arg) + 1);
        if (predicate->attribute > 0)
            predicate->kind =
                null_test->nulltesttype == IS_NULL ? PREDICATE_IS_NULL : PREDICATE_IS_NOT_NULL;
    } else if (is_opclause(qual) && list_length(((OpExpr *)qual)->args) == 2) {
        OpExpr *op = (OpExpr *)qual;

        compile_comparison(predicate, PREDICATE_COMPARE, op->opno, op->inputcollid,
                           linitial(op->args), lsecond(op->args), is_top_level);
        compile_comparison(predicate, PREDICATE_COMPARE, get_commutator(op->opno), op->inputcollid,
                           lsecond(op->args), linitial(op->args), is_top_level);
    } else if (IsA(qual, ScalarArrayOpExpr) && ((ScalarArrayOpExpr *)qual)->useOr) {
        ScalarArrayOpExpr *op = (ScalarArrayOpExpr *)qual;

        compile_comparison(predicate, PREDICATE_COMPARE_ANY, op->opno, op->inputcollid,
                           linitial(op->args), lsecond(op->args), is_top_level);
    } else if (IsA(qual, Var) || is_notclause(qual)) {
        bool expected = IsA(qual, Var);

        compile_comparison(predicate, PREDICATE_COMPARE, BooleanEqualOperator, InvalidOid,
                           expected ? qual : get_notclausearg(qual),
                           (Expr *)makeBoolConst(expected, false), is_top_level);
    }
    return predicate;
}

YzPruner *yz_pruner_create(List *quals, ExprContext *context)
{
    YzPruner *pruner = palloc0(sizeof(YzPruner));
    ListCell *cell;

    foreach (cell, quals)
        pruner->predicates = lappend(pruner->predicates, compile_predicate(lfirst(cell), true));
    pruner->context = context;
    pruner->operand_arena = yz_arena_create();
    pruner->block_arena = yz_arena_create();
    pruner->generation = 1;
    return pruner;
}

void yz_pruner_reset(YzPruner *pruner)
{
    yz_arena_reset(pruner->operand_arena);
    pruner->generation++;
}

static bool is_int64_in_list(const Predicate *predicate)
{
    return predicate->kind == PREDICATE_COMPARE_ANY &&
           predicate->comparison->strategy == BTEqualStrategyNumber &&
           yz_types_compare_as_int64(predicate->comparison->column_type.oid,
                                     predicate->comparison->value_type.oid);
}

static void evaluate_operand(YzPruner *pruner, Predicate *predicate)
{
    const YzType *type = &predicate->comparison->value_type;
    bool isnull;
    Datum operand = ExecEvalExprSwitchContext(predicate->operand, pruner->context, &isnull);
    Datum *elements = &operand;
    bool *nulls = &isnull;
    int element_count = 1;

    if (predicate->kind == PREDICATE_COMPARE_ANY && !isnull) {
        ArrayType *array = DatumGetArrayTypeP(operand);
        int16 length;
        bool by_value;
        char alignment;

        get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &alignment);
        deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, alignment, &elements,
                          &nulls, &element_count);
    }
    predicate->operand_values =
        (YzInt64Set){YZ_ARRAY(pruner->operand_arena, int64, element_count), 0};
    for (int i = 0; i < element_count; i++) {
        if (!nulls[i])
            predicate->operand_values.values[predicate->operand_values.count++] =
                (int64)yz_copy_datum(pruner->operand_arena, type, elements[i]);
    }
    if (is_int64_in_list(predicate))
        yz_int64_set_sort(&predicate->operand_values);
    predicate->generation = pruner->generation;
}

static YzPruneResult check_comparison(YzPruner *pruner, Predicate *predicate, const YzBlock *block)
{
    Assert(predicate->comparison != nullptr);

    YzPruneResult result = YZ_MATCH_NONE;

    if (predicate->generation != pruner->generation)
        evaluate_operand(pruner, predicate);
    if (predicate->operand_values.count > MAX_COMPARED_VALUES)
        return !is_int64_in_list(predicate) ||
                       yz_int64_set_may_match_block(&predicate->operand_values, block,
                                                    predicate->attribute)
                   ? YZ_MATCH_SOME
                   : YZ_MATCH_NONE;
    for (Size i = 0; i < predicate->operand_values.count && result == YZ_MATCH_NONE; i++)
        result = yz_comparison_check_block(predicate->comparison, pruner->block_arena, block,
                                           predicate->attribute,
                                           (Datum)predicate->operand_values.values[i]);
    return result;
}

static YzPruneResult check_null_test(const Predicate *predicate, const YzBlock *block)
{
    const YzBlockStats *stats = yz_block_get_stats(block, predicate->attribute);

    if (stats == nullptr ||
        (stats->null_count > 0 && stats->null_count < yz_block_get_row_count(block)))
        return YZ_MATCH_SOME;
    return (stats->null_count > 0) == (predicate->kind == PREDICATE_IS_NULL) ? YZ_MATCH_ALL
                                                                             : YZ_MATCH_NONE;
}

static YzPruneResult check_predicate(YzPruner *pruner, Predicate *predicate, const YzBlock *block)
{
    YzPruneResult result = predicate->kind == PREDICATE_AND ? YZ_MATCH_ALL : YZ_MATCH_NONE;
    ListCell *cell;

    switch (predicate->kind) {
    case PREDICATE_AND:
    case PREDICATE_OR:
        foreach (cell, predicate->children) {
            YzPruneResult child_result = check_predicate(pruner, lfirst(cell), block);

            result = predicate->kind == PREDICATE_AND ? Min(result, child_result)
                                                      : Max(result, child_result);
        }
        return result;
    case PREDICATE_IS_NULL:
    case PREDICATE_IS_NOT_NULL:
        return check_null_test(predicate, block);
    case PREDICATE_COMPARE:
    case PREDICATE_COMPARE_ANY:
        return check_comparison(pruner, predicate, block);
    default:
        return YZ_MATCH_SOME;
    }
}

YzPruneResult yz_pruner_check_block(YzPruner *pruner, const YzBlock *block, bool *always_true)
{
    Assert(block != nullptr);

    YzPruneResult result = YZ_MATCH_ALL;
    ListCell *cell;

    if (pruner->predicates == NIL)
        return result;
    yz_arena_reset(pruner->block_arena);

    MemoryContext old_context = MemoryContextSwitchTo(pruner->block_arena->context);

    foreach (cell, pruner->predicates) {
        YzPruneResult qual_result =
            result == YZ_MATCH_NONE ? YZ_MATCH_NONE : check_predicate(pruner, lfirst(cell), block);

        if (always_true != nullptr)
            always_true[foreach_current_index(cell)] = qual_result == YZ_MATCH_ALL;
        result = Min(result, qual_result);
    }
    MemoryContextSwitchTo(old_context);
    return result;
}
