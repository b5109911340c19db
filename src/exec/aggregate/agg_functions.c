/* Looks up and calls the support functions of an aggregate. */
#include "postgres.h"

#include "access/htup_details.h"
#include "base/compat.h"
#include "base/internals/aggregate_context.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "exec/aggregate/aggregate_kernel.h"
#include "miscadmin.h"
#include "parser/parse_agg.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

static HeapTuple find_aggregate(const Aggref *aggref)
{
    HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggref->aggfnoid));

    if (!HeapTupleIsValid(tuple))
        elog(ERROR, "cache lookup failed for aggregate %u", aggref->aggfnoid);
    return tuple;
}

void yz_agg_functions_identify(YzAggFunctions *functions, const Aggref *aggref)
{
    HeapTuple tuple = find_aggregate(aggref);

    functions->transition_oid = ((Form_pg_aggregate)GETSTRUCT(tuple))->aggtransfn;
    functions->sort_operator = ((Form_pg_aggregate)GETSTRUCT(tuple))->aggsortop;
    ReleaseSysCache(tuple);
}

/* Returns nullptr if `function` is InvalidOid. */
static FunctionCallInfo prepare_call(Oid function, Expr *expression, int argument_count,
                                     Oid collation, Node *context)
{
    if (!OidIsValid(function))
        return nullptr;

    FunctionCallInfo fcinfo = palloc0(SizeForFunctionCallInfo(argument_count));
    FmgrInfo *flinfo = palloc(sizeof(FmgrInfo));

    fmgr_info(function, flinfo);
    fmgr_info_set_expr((Node *)expression, flinfo);
    InitFunctionCallInfoData(*fcinfo, flinfo, argument_count, collation, context, nullptr);
    return fcinfo;
}

static NullableDatum read_initial_state(HeapTuple tuple, Oid type)
{
    NullableDatum initial;
    Oid input_function;
    Oid io_parameter;

    initial.value = SysCacheGetAttr(AGGFNOID, tuple, Anum_pg_aggregate_agginitval, &initial.isnull);
    if (!initial.isnull) {
        getTypeInputInfo(type, &input_function, &io_parameter);
        initial.value = OidInputFunctionCall(input_function, TextDatumGetCString(initial.value),
                                             io_parameter, -1);
    }
    return initial;
}

void yz_agg_functions_prepare(YzAggFunctions *functions, const Aggref *aggref,
                              ExprContext *state_context)
{
    AclResult acl_result =
        object_aclcheck(ProcedureRelationId, aggref->aggfnoid, GetUserId(), ACL_EXECUTE);

    if (acl_result != ACLCHECK_OK)
        aclcheck_error(acl_result, OBJECT_AGGREGATE, get_func_name(aggref->aggfnoid));

    HeapTuple tuple = find_aggregate(aggref);
    Form_pg_aggregate form = (Form_pg_aggregate)GETSTRUCT(tuple);
    Oid types[FUNC_MAX_ARGS];
    int argument_count = get_aggregate_argtypes(unconstify(Aggref *, aggref), types);
    Oid state_type =
        resolve_aggregate_transtype(aggref->aggfnoid, form->aggtranstype, types, argument_count);
    int final_argument_count = form->aggfinalextra ? argument_count + 1 : 1;
    Oid collation = aggref->inputcollid;
    Expr *transition_expr;
    Expr *final_expr = nullptr;
    Node *context = yz_make_aggregate_context(state_context);

    build_aggregate_transfn_expr(types, argument_count, 0, aggref->aggvariadic, state_type,
                                 collation, form->aggtransfn, InvalidOid, &transition_expr,
                                 nullptr);
    if (OidIsValid(form->aggfinalfn))
        build_aggregate_finalfn_expr(types, final_argument_count, state_type, aggref->aggtype,
                                     collation, form->aggfinalfn, &final_expr);

    yz_agg_functions_identify(functions, aggref);
    functions->state_type = yz_get_type(state_type);
    functions->initial_state = read_initial_state(tuple, state_type);
    functions->transition =
        prepare_call(form->aggtransfn, transition_expr, argument_count + 1, collation, context);
    functions->combine = prepare_call(form->aggcombinefn, nullptr, 2, collation, context);
    functions->serialize = prepare_call(form->aggserialfn, nullptr, 1, InvalidOid, context);
    functions->deserialize = prepare_call(form->aggdeserialfn, nullptr, 2, InvalidOid, context);
    functions->finalize =
        prepare_call(form->aggfinalfn, final_expr, final_argument_count, collation, context);
    ReleaseSysCache(tuple);
}

/*
 * Calls a function of `state`, or returns `state` if `fcinfo` is nullptr. Further arguments are
 * dummies: null, or 0 if the function is strict.
 */
static Datum call_on_state(FunctionCallInfo fcinfo, Datum state, bool *isnull)
{
    if (fcinfo == nullptr || (*isnull && fcinfo->flinfo->fn_strict))
        return state;
    fcinfo->args[0] = (NullableDatum){state, *isnull};
    for (int i = 1; i < fcinfo->nargs; i++)
        fcinfo->args[i] = (NullableDatum){(Datum)0, !fcinfo->flinfo->fn_strict};
    fcinfo->isnull = false;

    Datum result = FunctionCallInvoke(fcinfo);

    *isnull = fcinfo->isnull;
    return result;
}

Datum yz_agg_functions_advance_state(FunctionCallInfo fcinfo, Datum state, Datum input)
{
    Assert(fcinfo != nullptr && fcinfo->nargs == 2);

    fcinfo->args[0] = (NullableDatum){state, state == (Datum)0};
    fcinfo->args[1] = (NullableDatum){input, false};
    fcinfo->isnull = false;
    return FunctionCallInvoke(fcinfo);
}

Datum yz_agg_functions_get_result(const YzAggregate *aggregate, Datum state, bool *isnull)
{
    const YzAggFunctions *functions = &aggregate->functions;

    return call_on_state(aggregate->is_partial ? functions->serialize : functions->finalize, state,
                         isnull);
}

Datum yz_agg_functions_finalize_serialized(YzAggregate *aggregate, Datum serialized,
                                           Datum extra_state, bool *isnull)
{
    const YzAggFunctions *functions = &aggregate->functions;

    if (aggregate->is_partial && extra_state == (Datum)0)
        return serialized;

    Datum state = call_on_state(functions->deserialize, serialized, isnull);

    if (extra_state != (Datum)0)
        state = yz_agg_functions_advance_state(functions->combine, extra_state, state);
    return yz_agg_functions_get_result(aggregate, state, isnull);
}
