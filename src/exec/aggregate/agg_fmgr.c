/*
 * Aggregates without a kernel, which call their transition function through fmgr for each row, with
 * the semantics of nodeAgg.c. Also the pseudo-aggregate that keeps the first value of each group.
 */
#include "postgres.h"

#include "base/compat.h"
#include "exec/aggregate/agg_fmgr.h"
#include "executor/executor.h"
#include "utils/datum.h"

/* Converts the scaled integer in `state` to a numeric Datum. */
static void unscale_state(YzAggregate *aggregate, YzDatumState *state)
{
    Assert(state->is_scaled);

    void *buffer =
        MemoryContextAlloc(aggregate->state_context->ecxt_per_tuple_memory, YZ_INT64_NUMERIC_SIZE);

    *state =
        (YzDatumState){yz_int64_to_numeric((int64)state->value, state->scale, buffer), true, false};
}

/* Sets `state` to `value`, which is copied to the state context, and frees the previous value. */
static void replace_state(YzAggregate *aggregate, const YzType *type, YzDatumState *state,
                          Datum value, bool isnull)
{
    bool had_value = state->is_initialized && !state->isnull;

    if (!type->by_value && (!had_value || isnull || value != state->value)) {
        MemoryContext old_context =
            MemoryContextSwitchTo(aggregate->state_context->ecxt_per_tuple_memory);

        value = isnull ? (Datum)0 : datumCopy(value, false, type->length);
        MemoryContextSwitchTo(old_context);
        if (had_value)
            pfree(DatumGetPointer(state->value));
    }
    *state = (YzDatumState){value, true, isnull};
}

/* Calls the transition function on `state` and the inputs that are already in its arguments. */
static void advance_state(YzAggregate *aggregate, YzDatumState *state)
{
    const YzAggFunctions *functions = &aggregate->functions;
    FunctionCallInfo fcinfo = functions->transition;
    const bool is_strict = fcinfo->flinfo->fn_strict;

    for (int i = 1; is_strict && i < fcinfo->nargs; i++) {
        if (fcinfo->args[i].isnull)
            return;
    }
    if (!state->is_initialized) {
        /* A strict function without an initial state starts from its first input. */
        bool is_from_input = is_strict && functions->initial_state.isnull;
        NullableDatum initial = is_from_input ? fcinfo->args[1] : functions->initial_state;

        replace_state(aggregate, &functions->state_type, state, initial.value, initial.isnull);
        if (is_from_input)
            return;
    }
    if (is_strict && state->isnull)
        return;
    if (state->is_scaled)
        unscale_state(aggregate, state);
    fcinfo->args[0] = (NullableDatum){state->value, state->isnull};
    fcinfo->isnull = false;

    Datum value = FunctionCallInvoke(fcinfo);

    replace_state(aggregate, &functions->state_type, state, value, fcinfo->isnull);
}

void yz_fmgr_aggregate_update(YzAggregate *aggregate, YzArena *arena, YzGroupIds *groups,
                              const YzVector *const *arguments)
{
    Assert(aggregate->state_size == sizeof(YzDatumState));

    FunctionCallInfo fcinfo = aggregate->functions.transition;
    const uint32 *group_id_by_row = yz_group_ids_get_by_row(arena, groups);
    const int argument_count = fcinfo->nargs - 1;
    const Datum **values = YZ_ARRAY(arena, const Datum *, argument_count);

    for (int i = 0; i < argument_count; i++)
        values[i] = yz_vector_get_datums(arena, arguments[i]);

    MemoryContext old_context =
        MemoryContextSwitchTo(aggregate->expr_context->ecxt_per_tuple_memory);

    for (uint32 row = 0; row < groups->row_count; row++) {
        for (int i = 0; i < argument_count; i++)
            fcinfo->args[i + 1] =
                (NullableDatum){values[i][row], yz_vector_is_null(arguments[i], row)};
        advance_state(aggregate, yz_aggregate_get_state(aggregate, group_id_by_row[row]));
        if (!CurrentMemoryContext->isReset)
            ResetExprContext(aggregate->expr_context);
    }
    MemoryContextSwitchTo(old_context);
}

Datum yz_fmgr_aggregate_get_result(YzAggregate *aggregate, void *state_pointer, bool *isnull)
{
    const YzAggFunctions *functions = &aggregate->functions;
    YzDatumState *state = state_pointer;

    if (!state->is_initialized)
        replace_state(aggregate, &functions->state_type, state, functions->initial_state.value,
                      functions->initial_state.isnull);
    if (state->is_scaled)
        unscale_state(aggregate, state);
    *isnull = state->isnull;
    return yz_agg_functions_get_result(aggregate, state->value, isnull);
}

void yz_choose_fmgr_aggregate(YzAggregate *aggregate)
{
    aggregate->update = yz_fmgr_aggregate_update;
    aggregate->get_result = yz_fmgr_aggregate_get_result;
    aggregate->state_size = sizeof(YzDatumState);
    aggregate->should_skip_nulls = false;
}

static void update_first_value(YzAggregate *aggregate, YzArena *arena, YzGroupIds *groups,
                               const YzVector *const *arguments)
{
    const uint32 *group_id_by_row = yz_group_ids_get_by_row(arena, groups);

    for (uint32 row = 0; row < groups->row_count; row++) {
        YzDatumState *state = yz_aggregate_get_state(aggregate, group_id_by_row[row]);
        bool isnull = yz_vector_is_null(arguments[0], row);

        if (!state->is_initialized)
            replace_state(
                aggregate, &aggregate->input_type, state,
                isnull ? (Datum)0 : yz_vector_get_non_null_datum(arena, arguments[0], row), isnull);
    }
}

static Datum get_first_value(YzAggregate *, void *argument, bool *isnull)
{
    const YzDatumState *state = argument;

    *isnull = !state->is_initialized || state->isnull;
    return state->value;
}

void yz_choose_first_value(YzAggregate *aggregate)
{
    aggregate->update = update_first_value;
    aggregate->get_result = get_first_value;
    aggregate->state_size = sizeof(YzDatumState);
}
