/* The internals of the expression evaluator, shared by its files and its kernels. */
#ifndef YZ_EXEC_EXPR_EXPR_NODE_H
#define YZ_EXEC_EXPR_EXPR_NODE_H

#include "postgres.h"

#include "exec/expr/expr.h"

struct YzExpr {
    const YzVector *(*evaluate)(YzExpr *expr, YzBatch *batch);
    List *(*evaluate_branches)(YzExpr *expr, YzBatch *batch); /* optional */
    Expr *source; /* without RelabelType nodes at the top */
    ExprContext *context;
    YzType type;
    List *arguments; /* of YzExpr */
    void *state;     /* private to `evaluate` */

    bool can_fail;           /* may raise an error for some row */
    bool is_expensive;       /* costs a function call or a string comparison per row */
    int single_column_index; /* if it reads exactly one column; otherwise -1 */
};

/*
 * Call before evaluating `expr` through PostgreSQL. If the evaluation of `batch` is speculative and
 * `expr` can fail, records that and returns a vector of nulls to use instead. Otherwise returns
 * nullptr.
 */
const YzVector *yz_expr_skip_if_speculative(YzExpr *expr, YzBatch *batch);

/*
 * If `expr->source` is a supported AND, OR, NOT, CASE, COALESCE, null test or boolean test,
 * compiles `expr` and returns true.
 */
bool yz_compile_conditional(YzExpr *expr);

/*
 * If `expr->source` is a function or operator call that need not go through the interpreter,
 * compiles `expr` and returns true.
 */
bool yz_compile_call(YzExpr *expr);

typedef struct YzFunctionCall YzFunctionCall;

/*
 * Computes the strict function of `call` for all rows of `arguments`, with the result in `arena`.
 * Returns nullptr to fall back on PostgreSQL's function for this batch. A kernel raises no errors:
 * it falls back instead.
 */
typedef const YzVector *(*YzKernel)(YzFunctionCall *call, YzArena *arena,
                                    const YzVector *const *arguments);

struct YzFunctionCall {
    Oid function;
    Oid opno; /* or InvalidOid */
    Oid collation;
    List *arguments; /* of YzExpr */
    const YzType *result_type;
    FunctionCallInfo fcinfo;

    YzKernel kernel; /* or nullptr */
    bool is_kernel_expensive;
    int operation; /* chosen with the kernel, which defines its meaning */
    void *state;   /* private to the kernel */
};

/* Returns argument `index` of `call`, counted from 0. */
static inline YzExpr *yz_call_get_argument(const YzFunctionCall *call, int index)
{
    return list_nth(call->arguments, index);
}

/* Sets `call->kernel` if `call` is a comparison of numbers, dates or times. */
void yz_choose_comparison_kernel(YzFunctionCall *call);

/* Sets `call->kernel` if `call` is a supported arithmetic operator or cast between numbers. */
void yz_choose_arithmetic_kernel(YzFunctionCall *call);

/* Sets `call->kernel` if `call` rounds, narrows, negates or takes the magnitude of a numeric. */
void yz_choose_rounding_kernel(YzFunctionCall *call);

/* Sets `call->kernel` if `call` is a supported date_trunc, extract, date_part or date cast. */
void yz_choose_time_kernel(YzFunctionCall *call);

/* Sets `call->kernel` if `call` is a supported string equality, LIKE or length function. */
void yz_choose_text_kernel(YzFunctionCall *call);

/*
 * If `expr->source` is "value = ANY (array)" or "value <> ALL (array)" over integers, dates or
 * times, and the array reads no column, compiles `expr` and returns true.
 */
bool yz_compile_in_list(YzExpr *expr);

/* Returns whether the encoding of `vector` shows that all its rows have one non-null value. */
static inline bool yz_vector_is_constant(const YzVector *vector)
{
    return vector->code_width == 0 && vector->nulls == nullptr;
}

#endif
