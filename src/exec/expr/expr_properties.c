/* Static analysis of expression trees, for the planner and the evaluator. */
#include "postgres.h"

#include "base/compat.h"
#include "catalog/pg_type.h"
#include "exec/expr/comparison.h"
#include "exec/expr/expr.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

static bool has_row_only_node(Node *node, void *context)
{
    if (node == nullptr)
        return false;
    if (IsA(node, Var))
        return ((Var *)node)->varattno <= 0;
    if (IsA(node, SubPlan) || IsA(node, AlternativeSubPlan) || IsA(node, CurrentOfExpr))
        return true;
    return expression_tree_walker(node, has_row_only_node, context);
}

bool yz_expr_is_batchable(Node *expression)
{
    return !has_row_only_node(expression, nullptr) && !contain_volatile_functions(expression);
}

static bool collect_columns(Node *node, void *columns)
{
    if (node == nullptr)
        return false;
    if (IsA(node, Var) && ((Var *)node)->varattno > 0)
        *(Bitmapset **)columns =
            bms_add_member(*(Bitmapset **)columns, ((Var *)node)->varattno - 1);
    return expression_tree_walker(node, collect_columns, columns);
}

Bitmapset *yz_expr_get_columns(Node *expression, Bitmapset *columns)
{
    collect_columns(expression, (void *)&columns);
    return columns;
}

bool yz_expr_has_columns(Node *expression)
{
    return contain_var_clause(expression);
}

Expr *yz_expr_strip_relabel(Expr *expression)
{
    while (IsA(expression, RelabelType))
        expression = ((RelabelType *)expression)->arg;
    return expression;
}

int yz_expr_get_plain_column(Expr *expression)
{
    Expr *stripped = yz_expr_strip_relabel(expression);

    return IsA(stripped, Var) && ((Var *)stripped)->varattno > 0 ? ((Var *)stripped)->varattno - 1
                                                                 : -1;
}

/* Returns true only if operator `opno` cannot raise an error for any value of its left operand. */
static bool is_error_free_operator(Oid opno, Oid collation, List *arguments)
{
    Oid function = get_opcode(opno);
    const Const *right = llast(arguments);

    if (type_is_collatable(exprType((const Node *)right)) && !OidIsValid(collation))
        return false;
    if (yz_get_operator_strategy(opno) != 0)
        return true;
    if (!IsA(right, Const) || right->constisnull)
        return false;
    if (function == F_INT4MOD || function == F_INT8MOD || function == F_INT2MOD)
        return right->constvalue != 0;
    if ((function == F_TEXTLIKE || function == F_TEXTNLIKE || function == F_TEXTICLIKE ||
         function == F_TEXTICNLIKE) &&
        right->consttype == TEXTOID) {
        const text *pattern = DatumGetTextPP(right->constvalue);

        return yz_equality_is_bytewise(TEXTOID, collation) &&
               memchr(VARDATA_ANY(pattern), '\\', VARSIZE_ANY_EXHDR(pattern)) == nullptr;
    }
    return false;
}

static bool is_error_free_function(const FuncExpr *call)
{
    if (call->funcid == F_LOWER_TEXT || call->funcid == F_UPPER_TEXT)
        return OidIsValid(call->inputcollid);
    return call->funcid == F_BTRIM_TEXT || call->funcid == F_TEXT_BPCHAR ||
           call->funcid == F_LEFT || call->funcid == F_RIGHT;
}

static bool can_raise_error(Node *node, void *context)
{
    if (node == nullptr)
        return false;
    switch (nodeTag(node)) {
    case T_Var:
    case T_Const:
        return false;
    case T_Param: /* a PARAM_EXEC may run an InitPlan */
        return ((Param *)node)->paramkind != PARAM_EXTERN;
    case T_OpExpr: {
        OpExpr *op = (OpExpr *)node;

        if (!is_error_free_operator(op->opno, op->inputcollid, op->args))
            return true;
        break;
    }
    case T_ScalarArrayOpExpr: {
        ScalarArrayOpExpr *op = (ScalarArrayOpExpr *)node;

        if (!is_error_free_operator(op->opno, op->inputcollid, op->args))
            return true;
        break;
    }
    case T_FuncExpr:
        if (!is_error_free_function((FuncExpr *)node))
            return true;
        break;
    case T_List:
    case T_TargetEntry:
    case T_RelabelType:
    case T_BoolExpr:
    case T_NullTest:
    case T_BooleanTest:
    case T_CoalesceExpr:
        break;
    default:
        return true;
    }
    return expression_tree_walker(node, can_raise_error, context);
}

bool yz_expr_can_fail(Node *expression)
{
    return can_raise_error(expression, nullptr);
}
