/*
 * Function and operator calls. A call first tries its kernel, if it has one. Otherwise it calls the
 * function through fmgr: once per combination of argument codes if a perfect hash applies, and else
 * once per run of rows with equal arguments.
 */
#include "postgres.h"

#include "base/compat.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_proc.h"
#include "exec/expr/expr_node.h"
#include "exec/vector/perfect_hash.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

static bool has_previous_arguments(const YzRowColumn *columns, int column_count, uint32 row_index)
{
    for (int i = 0; i < column_count; i++) {
        if (columns[i].values[row_index] != columns[i].values[row_index - 1] ||
            (columns[i].nulls != nullptr &&
             columns[i].nulls[row_index] != columns[i].nulls[row_index - 1]))
            return false;
    }
    return true;
}

/* Returns false if the function is strict and an argument is null. */
static bool set_arguments(FunctionCallInfo fcinfo, const YzRowColumn *columns, uint32 row_index)
{
    bool has_null = false;

    for (int i = 0; i < fcinfo->nargs; i++) {
        fcinfo->args[i].value = columns[i].values[row_index];
        fcinfo->args[i].isnull = columns[i].nulls != nullptr && columns[i].nulls[row_index];
        has_null |= fcinfo->args[i].isnull;
    }
    return !has_null || !fcinfo->flinfo->fn_strict;
}

/* Calls the function once for each run of rows with the same arguments. */
static const YzVector *call_through_fmgr(YzExpr *expr, YzArena *arena,
                                         const YzVector *const *arguments, uint32 row_count)
{
    FunctionCallInfo fcinfo = ((YzFunctionCall *)expr->state)->fcinfo;
    YzRowColumn *columns = YZ_ARRAY(arena, YzRowColumn, fcinfo->nargs);
    Datum *results = YZ_ARRAY(arena, Datum, row_count);
    uint8 *nulls = YZ_ARRAY(arena, uint8, row_count);

    for (int i = 0; i < fcinfo->nargs; i++)
        columns[i] =
            (YzRowColumn){i, yz_vector_get_datums(arena, arguments[i]), arguments[i]->nulls};

    MemoryContext old_context = MemoryContextSwitchTo(expr->context->ecxt_per_tuple_memory);

    for (uint32 row = 0; row < row_count; row++) {
        if (row > 0 && has_previous_arguments(columns, fcinfo->nargs, row)) {
            results[row] = results[row - 1];
            nulls[row] = nulls[row - 1];
            continue;
        }
        CHECK_FOR_INTERRUPTS();
        fcinfo->isnull = !set_arguments(fcinfo, columns, row);

        Datum value = fcinfo->isnull ? (Datum)0 : FunctionCallInvoke(fcinfo);

        nulls[row] = fcinfo->isnull;
        results[row] = fcinfo->isnull ? (Datum)0 : yz_copy_datum(arena, &expr->type, value);
        if (!CurrentMemoryContext->isReset)
            ResetExprContext(expr->context);
    }
    MemoryContextSwitchTo(old_context);
    return yz_vector_from_datums(arena, &expr->type, row_count, results, nulls);
}

static const YzVector *evaluate_call(YzExpr *expr, YzBatch *batch)
{
    YzFunctionCall *call = expr->state;
    YzArena *arena = batch->arena;
    const YzVector **arguments = yz_expr_evaluate_list(expr->arguments, batch);
    const YzVector *result =
        call->kernel != nullptr ? call->kernel(call, arena, arguments) : nullptr;

    if (result == nullptr)
        result = yz_expr_skip_if_speculative(expr, batch);
    if (result != nullptr)
        return result;
    for (int i = 0; i < call->fcinfo->nargs; i++)
        arguments[i] = yz_vector_narrow(arena, arguments[i]);

    const YzPerfectHash *perfect_hash =
        yz_perfect_hash_create(arena, arguments, call->fcinfo->nargs, batch->row_count);

    if (perfect_hash == nullptr || perfect_hash->used_bucket_count == batch->row_count)
        return call_through_fmgr(expr, arena, arguments, batch->row_count);
    return yz_perfect_hash_expand(
        arena, perfect_hash,
        call_through_fmgr(expr, arena, perfect_hash->values, perfect_hash->used_bucket_count));
}

bool yz_compile_call(YzExpr *expr)
{
    YzFunctionCall call = {.result_type = &expr->type};
    List *arguments;

    if (IsA(expr->source, FuncExpr)) {
        FuncExpr *function = (FuncExpr *)expr->source;

        call.function = function->funcid;
        call.collation = function->inputcollid;
        arguments = function->args;
    } else if (IsA(expr->source, OpExpr)) {
        OpExpr *op = (OpExpr *)expr->source;

        call.function = get_opcode(op->opno);
        call.opno = op->opno;
        call.collation = op->inputcollid;
        arguments = op->args;
    } else {
        return false;
    }

    FmgrInfo *function = palloc(sizeof(FmgrInfo));

    fmgr_info(call.function, function);
    fmgr_info_set_expr((Node *)expr->source, function);

    /* The interpreter counts calls for track_functions, and raises the permission error. */
    if (pgstat_track_functions > function->fn_stats ||
        object_aclcheck(ProcedureRelationId, call.function, GetUserId(), ACL_EXECUTE) !=
            ACLCHECK_OK)
        return false;

    call.arguments = expr->arguments = yz_expr_compile_list(arguments, expr->context);
    call.fcinfo = palloc0(SizeForFunctionCallInfo(list_length(arguments)));
    InitFunctionCallInfoData(*call.fcinfo, function, list_length(arguments), call.collation,
                             nullptr, nullptr);
    yz_choose_comparison_kernel(&call);
    yz_choose_arithmetic_kernel(&call);
    yz_choose_rounding_kernel(&call);
    yz_choose_time_kernel(&call);
    yz_choose_text_kernel(&call);
    expr->is_expensive = call.kernel == nullptr || call.is_kernel_expensive;
    expr->state = memcpy(palloc(sizeof(YzFunctionCall)), &call, sizeof(YzFunctionCall));
    expr->evaluate = evaluate_call;
    return true;
}
