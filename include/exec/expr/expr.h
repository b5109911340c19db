/*
 * Evaluates expressions over batches. A Var refers to column varattno - 1 of the batch, whatever
 * its varno. A subexpression raises an error only for rows that would reach it in PostgreSQL's
 * executor.
 */
#ifndef YZ_EXEC_EXPR_EXPR_H
#define YZ_EXEC_EXPR_EXPR_H

#include "postgres.h"

#include "exec/vector/batch.h"
#include "nodes/execnodes.h"

typedef struct YzExpr YzExpr;

/*
 * Returns false if `expression` has a volatile function, a subplan, CURRENT OF, a system column or
 * a whole-row reference.
 */
bool yz_expr_is_batchable(Node *expression);

/* Returns false only if `expression` cannot raise an error for any row. */
bool yz_expr_can_fail(Node *expression);

/* Returns whether `expression` contains a Var. */
bool yz_expr_has_columns(Node *expression);

/* Adds the indexes of the columns that `expression` reads to `columns`, and returns that set. */
Bitmapset *yz_expr_get_columns(Node *expression, Bitmapset *columns);

/* Returns `expression` without the RelabelType nodes at its top. */
Expr *yz_expr_strip_relabel(Expr *expression);

/* Returns the column index if `expression` is only a column reference, and otherwise -1. */
int yz_expr_get_plain_column(Expr *expression);

/*
 * Compiles the batchable `expression` in the current memory context. Parameters come from
 * `context`, whose per-tuple memory may be reset during any evaluation.
 */
YzExpr *yz_expr_compile(Expr *expression, ExprContext *context);

/* Returns a list with the result of yz_expr_compile for each of `expressions`. */
List *yz_expr_compile_list(List *expressions, ExprContext *context);

/* Returns the result type of `expr`. */
const YzType *yz_expr_get_type(const YzExpr *expr);

/* Returns the value of `expr` for each row of `batch`, valid until `batch->arena` is reset. */
const YzVector *yz_expr_evaluate(YzExpr *expr, YzBatch *batch);

/* Returns an array with the result of yz_expr_evaluate on `batch` for each of `exprs`. */
const YzVector **yz_expr_evaluate_list(List *exprs, YzBatch *batch);

/* Returns the rows of `batch` that pass all of the compiled `quals`, as yz_batch_filter does. */
[[nodiscard]] YzBatch *yz_expr_filter(List *quals, YzBatch *batch);

/*
 * Returns a mask of the rows of `batch` that are in `row_mask` and for which `qual` is true. A
 * `row_mask` of nullptr means all rows.
 */
const uint8 *yz_expr_evaluate_mask(YzExpr *qual, YzBatch *batch, const uint8 *row_mask);

/*
 * Updates `*row_mask` as yz_expr_evaluate_mask does, if `qual` can be evaluated on `batch` without
 * a call that may raise an error. Otherwise returns false and does not change `*row_mask`.
 */
[[nodiscard]] bool yz_expr_try_evaluate_mask(YzExpr *qual, YzBatch *batch, const uint8 **row_mask);

/* The values of an expression for some rows of a batch. */
typedef struct YzBranchResult {
    const YzVector *values;
    const uint32 *selection; /* the index in the batch of each value; nullptr for all rows */
} YzBranchResult;

/*
 * Evaluates `expr` on `batch` to a list of YzBranchResult: one for each branch taken by a CASE or
 * COALESCE, which avoids merging numerics of different scales, and otherwise one in all. Each row
 * is non-null in at most one of them, and is null if in none.
 */
List *yz_expr_evaluate_branches(YzExpr *expr, YzBatch *batch);

#endif
