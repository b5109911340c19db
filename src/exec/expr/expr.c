/*
 * An expression is compiled to a tree of YzExpr. Each node takes the first form that applies:
 *
 * 1. A column reference.
 * 2. A constant: any expression without columns, evaluated once per batch.
 * 3. A conditional expression (expr_conditional.c) or an IN list (kernels/compare.c).
 * 4. A function call, through a kernel or fmgr (expr_call.c).
 * 5. PostgreSQL's interpreter, row by row.
 *
 * An expensive expression over one column is evaluated once per distinct code of that column.
 *
 * In speculative evaluation, a node that would call code that can raise an error returns nulls
 * instead and records the failure in the YzBatchContext. The caller then discards the result.
 */
#include "postgres.h"

#include "base/compat.h"
#include "exec/expr/expr_node.h"
#include "exec/vector/batch_context.h"
#include "exec/vector/perfect_hash.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"

const YzVector *yz_expr_skip_if_speculative(YzExpr *expr, YzBatch *batch)
{
    if (!yz_get_batch_context(batch->arena)->is_speculative || !expr->can_fail)
        return nullptr;
    yz_get_batch_context(batch->arena)->has_speculation_failed = true;
    return yz_make_constant_vector(batch->arena, &expr->type, batch->row_count, (Datum)0, true);
}

static const YzVector *evaluate_column(YzExpr *expr, YzBatch *batch)
{
    return yz_batch_get_column(batch, expr->single_column_index);
}

/* Evaluated for every batch, so a changed parameter needs no invalidation. */
static const YzVector *evaluate_constant(YzExpr *expr, YzBatch *batch)
{
    const YzVector *skipped = yz_expr_skip_if_speculative(expr, batch);
    bool isnull;

    if (skipped != nullptr)
        return skipped;

    Datum value = ExecEvalExprSwitchContext(expr->state, expr->context, &isnull);

    if (!isnull)
        value = yz_copy_datum(batch->arena, &expr->type, value);
    ResetExprContext(expr->context);
    return yz_make_constant_vector(batch->arena, &expr->type, batch->row_count, value, isnull);
}

/* An expression that PostgreSQL's interpreter evaluates, over a slot of just its columns. */
typedef struct InterpretedExpr {
    List *vars;
    TupleTableSlot *slot;
    ExprState *expr_state;
} InterpretedExpr;

/* Appends each Var to InterpretedExpr.vars, and replaces it by a reference to that position. */
static Node *renumber_columns(Node *node, void *argument)
{
    InterpretedExpr *interpreted = argument;

    if (node == nullptr || !IsA(node, Var))
        return expression_tree_mutator(node, renumber_columns, argument);

    Var *var = (Var *)copyObjectImpl(node);

    interpreted->vars = lappend(interpreted->vars, node);
    var->varno = INDEX_VAR;
    var->varattno = (AttrNumber)list_length(interpreted->vars);
    return (Node *)var;
}

static const YzVector *evaluate_interpreted(YzExpr *expr, YzBatch *batch)
{
    const YzVector *skipped = yz_expr_skip_if_speculative(expr, batch);

    if (skipped != nullptr)
        return skipped;

    InterpretedExpr *interpreted = expr->state;
    YzArena *arena = batch->arena;
    int column_count = list_length(interpreted->vars);
    YzRowColumn *columns = YZ_ARRAY(arena, YzRowColumn, column_count);
    Datum *results = YZ_ARRAY(arena, Datum, batch->row_count);
    uint8 *nulls = YZ_ARRAY(arena, uint8, batch->row_count);

    for (int i = 0; i < column_count; i++)
        columns[i] =
            yz_make_row_column(batch, list_nth_node(Var, interpreted->vars, i)->varattno - 1, i);
    expr->context->ecxt_scantuple = interpreted->slot;
    for (uint32 row = 0; row < batch->row_count; row++) {
        bool isnull;

        CHECK_FOR_INTERRUPTS();
        yz_store_row(interpreted->slot, columns, column_count, row);

        Datum value = ExecEvalExprSwitchContext(interpreted->expr_state, expr->context, &isnull);

        results[row] = isnull ? (Datum)0 : yz_copy_datum(arena, &expr->type, value);
        nulls[row] = isnull;
        ResetExprContext(expr->context);
    }
    return yz_vector_from_datums(arena, &expr->type, batch->row_count, results, nulls);
}

static void compile_interpreted(YzExpr *expr)
{
    InterpretedExpr *interpreted = palloc0(sizeof(InterpretedExpr));
    Node *renumbered = renumber_columns((Node *)expr->source, interpreted);

    interpreted->expr_state = ExecInitExpr((Expr *)renumbered, nullptr);
    interpreted->slot =
        MakeSingleTupleTableSlot(ExecTypeFromExprList(interpreted->vars), &TTSOpsVirtual);
    expr->evaluate = evaluate_interpreted;
    expr->state = interpreted;
    expr->is_expensive = true;
}

YzExpr *yz_expr_compile(Expr *expression, ExprContext *context)
{
    YzExpr *expr = palloc0(sizeof(YzExpr));
    Bitmapset *columns = yz_expr_get_columns((Node *)expression, nullptr);
    ListCell *cell;

    check_stack_depth();
    expr->source = yz_expr_strip_relabel(expression);
    expr->context = context;
    expr->type = yz_get_type(exprType((Node *)expression));
    expr->can_fail = yz_expr_can_fail((Node *)expression);
    if (!bms_get_singleton_member(columns, &expr->single_column_index))
        expr->single_column_index = -1;

    if (IsA(expr->source, Var)) {
        expr->evaluate = evaluate_column;
    } else if (bms_is_empty(columns)) {
        expr->evaluate = evaluate_constant;
        expr->state = ExecInitExpr(expression, nullptr);
    } else if (!yz_compile_conditional(expr) && !yz_compile_in_list(expr) &&
               !yz_compile_call(expr)) {
        compile_interpreted(expr);
    }
    foreach (cell, expr->arguments)
        expr->is_expensive |= ((YzExpr *)lfirst(cell))->is_expensive;
    return expr;
}

List *yz_expr_compile_list(List *expressions, ExprContext *context)
{
    List *compiled = NIL;
    ListCell *cell;

    foreach (cell, expressions)
        compiled = lappend(compiled, yz_expr_compile(lfirst(cell), context));
    return compiled;
}

const YzType *yz_expr_get_type(const YzExpr *expr)
{
    return &expr->type;
}

/* Evaluates `expr` once for each code that occurs in its only column, if there are few codes. */
static const YzVector *evaluate_per_code(YzExpr *expr, YzBatch *batch)
{
    Assert(expr->single_column_index >= 0);

    const YzVector *column = yz_batch_get_column(batch, expr->single_column_index);
    const YzPerfectHash *perfect_hash = nullptr;

    /* A column with as many codes as rows has no duplicates. */
    if (column->max_code + 1 != batch->row_count)
        perfect_hash = yz_perfect_hash_create(batch->arena, &column, 1, batch->row_count);
    if (perfect_hash == nullptr)
        return expr->evaluate(expr, batch);

    YzBatch *distinct_batch =
        yz_batch_create(batch->arena, perfect_hash->used_bucket_count, batch->column_count);

    distinct_batch->columns[expr->single_column_index] = perfect_hash->values[0];
    distinct_batch->is_distinct = true;
    return yz_perfect_hash_expand(batch->arena, perfect_hash, expr->evaluate(expr, distinct_batch));
}

const YzVector *yz_expr_evaluate(YzExpr *expr, YzBatch *batch)
{
    MemoryContext old_context = MemoryContextSwitchTo(batch->arena->context);
    const YzVector *result;

    check_stack_depth();
    if (expr->is_expensive && expr->single_column_index >= 0 && !batch->is_distinct)
        result = evaluate_per_code(expr, batch);
    else
        result = expr->evaluate(expr, batch);
    MemoryContextSwitchTo(old_context);
    Assert(result->row_count == batch->row_count);
    return result;
}

bool yz_expr_try_evaluate_mask(YzExpr *qual, YzBatch *batch, const uint8 **row_mask)
{
    YzBatchContext *batch_context = yz_get_batch_context(batch->arena);
    ListCell *cell;

    Assert(!batch_context->is_speculative);

    /*
     * Every row evaluates the operands of a top-level operator, so a constant operand that fails
     * would also fail on PostgreSQL's first row. It need not end the speculation.
     */
    foreach (cell, IsA(qual->source, OpExpr) || IsA(qual->source, ScalarArrayOpExpr)
                       ? qual->arguments
                       : NIL) {
        YzExpr *operand = lfirst(cell);

        operand->can_fail &= operand->evaluate != evaluate_constant;
    }
    batch_context->is_speculative = true;
    batch_context->has_speculation_failed = false;

    const uint8 *new_mask = yz_expr_evaluate_mask(qual, batch, *row_mask);

    batch_context->is_speculative = false;
    *row_mask = batch_context->has_speculation_failed ? *row_mask : new_mask;
    return !batch_context->has_speculation_failed;
}

const YzVector **yz_expr_evaluate_list(List *exprs, YzBatch *batch)
{
    const YzVector **vectors = YZ_ARRAY(batch->arena, const YzVector *, list_length(exprs));

    for (int i = 0; i < list_length(exprs); i++)
        vectors[i] = yz_expr_evaluate(list_nth(exprs, i), batch);
    return vectors;
}

List *yz_expr_evaluate_branches(YzExpr *expr, YzBatch *batch)
{
    MemoryContext old_context = MemoryContextSwitchTo(batch->arena->context);
    List *branches;

    if (expr->evaluate_branches != nullptr) {
        branches = expr->evaluate_branches(expr, batch);
    } else {
        YzBranchResult *only_branch = YZ_ZEROS(batch->arena, YzBranchResult, 1);

        only_branch->values = yz_expr_evaluate(expr, batch);
        branches = list_make1(only_branch);
    }
    MemoryContextSwitchTo(old_context);
    return branches;
}
