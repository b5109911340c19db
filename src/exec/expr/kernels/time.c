/*
 * Kernels for date_trunc, extract, date_part and casts between dates and timestamps.
 *
 * A timestamptz is first shifted to local time by the UTC offsets in the batch's range. Hours and
 * minutes are then integer arithmetic. Any longer unit depends only on the local day, so
 * PostgreSQL's function is called once per day and its result kept in a direct-mapped cache.
 */
#include "postgres.h"

#include "base/compat.h"
#include "catalog/pg_type.h"
#include "exec/expr/expr_node.h"
#include "parser/scansup.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"

static constexpr int DAY_CACHE_SIZE = 8192;
static constexpr int MAX_OFFSET_PERIODS = 256;

/* About the years 100 to 9000. Other values, including infinities, fall back on PostgreSQL. */
static constexpr int MIN_DAY = -690000;
static constexpr int MAX_DAY = 2500000;

static constexpr int64 UNIX_EPOCH_OFFSET =
    (int64)(POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY;

typedef struct DayCacheEntry {
    int64 day_key; /* days since MIN_DAY - 2, so that 0 marks an empty entry */
    int64 result;
} DayCacheEntry;

typedef struct TimeKernelState {
    Oid input_type;
    bool is_truncation;
    int64 unit_us;      /* a minute, an hour, or a day for any longer unit */
    pg_tz *cached_zone; /* the time zone that day_cache is valid for */
    DayCacheEntry *day_cache;
} TimeKernelState;

static int64 floor_divide(int64 dividend, int64 divisor)
{
    return (dividend / divisor) - (dividend % divisor < 0);
}

/*
 * Adds the session time zone's UTC offset to each of `instants`, which range from `min` to `max`.
 * Returns nullptr if the offset changes too often in that range.
 */
static const int64 *convert_to_local_times(YzArena *arena, const int64 *instants, uint32 row_count,
                                           int64 min, int64 max)
{
    Assert(min <= max);

    int64 starts[MAX_OFFSET_PERIODS];
    int64 offsets[MAX_OFFSET_PERIODS];
    pg_time_t cursor = floor_divide(min, USECS_PER_SEC) + UNIX_EPOCH_OFFSET;
    int period_count = 0;

    for (int64 start = min; start <= max; period_count++) {
        long offset_before;
        long offset_after;
        int is_dst;
        pg_time_t boundary;
        int found = pg_next_dst_boundary(&cursor, &offset_before, &is_dst, &boundary, &offset_after,
                                         &is_dst, session_timezone);

        if (found < 0 || period_count == MAX_OFFSET_PERIODS)
            return nullptr;
        starts[period_count] = start;
        offsets[period_count] = offset_before * USECS_PER_SEC;
        start = found ? (boundary - UNIX_EPOCH_OFFSET) * USECS_PER_SEC : PG_INT64_MAX;
        cursor = boundary;
    }
    if (period_count == 0 || (period_count == 1 && offsets[0] == 0))
        return instants;

    int64 *local_times = YZ_ARRAY(arena, int64, row_count);

    for (uint32 i = 0; i < row_count; i++) {
        int period = 0;

        /* A branchless binary search for the last period that starts at or before the instant. */
        for (int search_size = period_count; search_size > 1; search_size -= search_size / 2)
            period += instants[i] >= starts[period + (search_size / 2)] ? search_size / 2 : 0;
        local_times[i] = instants[i] + offsets[period];
    }
    return local_times;
}

/* Calls PostgreSQL's function on `value`. Returns false if the result has no int64 form. */
static bool call_function(YzFunctionCall *call, Datum unit, int64 value, int64 *int64_result)
{
    FunctionCallInfo fcinfo = call->fcinfo;
    int scale;

    fcinfo->args[0] = (NullableDatum){unit, false};
    fcinfo->args[fcinfo->nargs - 1] = (NullableDatum){(Datum)value, false};
    fcinfo->isnull = false;

    Datum result = FunctionCallInvoke(fcinfo);

    if (fcinfo->isnull)
        return false;
    if (call->result_type->by_value) {
        *int64_result = (int64)result;
        return true;
    }

    return yz_numeric_to_int64(result, int64_result, &scale) && scale == 0;
}

/* Fills `results` from the day cache, and fills its misses. Returns false if call_function does. */
static bool evaluate_by_day(YzFunctionCall *call, Datum unit, const YzVector *vector,
                            const int64 *values, const int64 *local_times, int64 *results)
{
    TimeKernelState *state = call->state;
    const bool is_date = state->input_type == DATEOID;

    if (state->day_cache == nullptr)
        state->day_cache = MemoryContextAlloc(GetMemoryChunkContext(state),
                                              sizeof(DayCacheEntry) * DAY_CACHE_SIZE);
    if (state->cached_zone != session_timezone)
        memset(state->day_cache, 0, sizeof(DayCacheEntry) * DAY_CACHE_SIZE);
    state->cached_zone = session_timezone;

    for (uint32 i = 0; i < vector->row_count; i++) {
        int64 day =
            (is_date ? local_times[i] : floor_divide(local_times[i], USECS_PER_DAY)) - MIN_DAY + 2;
        DayCacheEntry *entry = &state->day_cache[(uint64)day % DAY_CACHE_SIZE];

        if (unlikely(entry->day_key != day) && !yz_vector_is_null(vector, i)) {
            entry->day_key = 0;
            if (!call_function(call, unit, values[i], &entry->result))
                return false;
            entry->day_key = day;
        }
        results[i] = entry->result;
    }
    return true;
}

static pg_attribute_always_inline void
evaluate_hour_or_minute(const TimeKernelState *state, int64 unit_us, int64 units_per_cycle,
                        const int64 *values, const int64 *local_times, uint32 row_count,
                        int64 *restrict results)
{
    for (uint32 i = 0; i < row_count; i++) {
        uint64 elapsed = (uint64)local_times[i] - (uint64)((MIN_DAY - 1) * USECS_PER_DAY);

        results[i] = (int64)(state->is_truncation ? values[i] - (elapsed % unit_us)
                                                  : elapsed / unit_us % units_per_cycle);
    }
}

static const YzVector *evaluate_time_function(YzFunctionCall *call, YzArena *arena,
                                              const YzVector *const *arguments)
{
    const TimeKernelState *state = call->state;
    const YzVector *vector = arguments[call->fcinfo->nargs - 1];
    const int64 *values = yz_vector_get_int64s(arena, vector);
    const int64 *local_times = values;
    const int64 day_length = state->input_type == DATEOID ? 1 : USECS_PER_DAY;
    int64 *results = YZ_ARRAY(arena, int64, vector->row_count);
    int64 min;
    int64 max;

    if (!yz_int64s_get_min_max(values, vector->nulls, vector->row_count, &min, &max) ||
        min < MIN_DAY * day_length || max > MAX_DAY * day_length)
        return nullptr;
    if (state->input_type == TIMESTAMPTZOID)
        local_times = convert_to_local_times(arena, values, vector->row_count, min, max);
    if (local_times == nullptr)
        return nullptr;

    /* With a constant divisor, the compiler replaces each division by a multiplication. */
    if (state->unit_us == USECS_PER_HOUR)
        evaluate_hour_or_minute(state, USECS_PER_HOUR, HOURS_PER_DAY, values, local_times,
                                vector->row_count, results);
    else if (state->unit_us == USECS_PER_MINUTE)
        evaluate_hour_or_minute(state, USECS_PER_MINUTE, MINS_PER_HOUR, values, local_times,
                                vector->row_count, results);
    else if (!evaluate_by_day(call, yz_vector_get_non_null_datum(arena, arguments[0], 0), vector,
                              values, local_times, results))
        return nullptr;

    YzVector *result = yz_make_flat_vector(arena, call->result_type->kind, vector->row_count,
                                           results, vector->nulls);

    if (result->kind == YZ_KIND_NUMERIC ||
        (result->kind == YZ_KIND_FLOAT8 && state->unit_us != USECS_PER_DAY))
        result->scale = 0;
    return result;
}

/* Returns TimeKernelState.unit_us for the unit name `argument`, or 0 if it has no kernel. */
static int64 get_unit_us(const YzExpr *argument, Oid input_type)
{
    const Const *constant = (const Const *)argument->source;
    int unit;

    if (!IsA(constant, Const) || constant->constisnull)
        return 0;

    char *name = TextDatumGetCString(constant->constvalue);

    name = downcase_truncate_identifier(name, (int)strlen(name), false);
    if (DecodeUnits(0, name, &unit) != UNITS && DecodeSpecial(0, name, &unit) != UNITS)
        return 0;
    switch (unit) {
    case DTK_MINUTE:
        return input_type == DATEOID ? 0 : USECS_PER_MINUTE;
    case DTK_HOUR:
        return input_type == DATEOID ? 0 : USECS_PER_HOUR;
    case DTK_DAY:
    case DTK_DOW:
    case DTK_ISODOW:
    case DTK_DOY:
    case DTK_WEEK:
    case DTK_MONTH:
    case DTK_QUARTER:
    case DTK_YEAR:
    case DTK_ISOYEAR:
    case DTK_DECADE:
    case DTK_CENTURY:
        return USECS_PER_DAY;
    default:
        return 0;
    }
}

void yz_choose_time_kernel(YzFunctionCall *call)
{
    TimeKernelState state = {.input_type = ((YzExpr *)llast(call->arguments))->type.oid};

    switch (call->function) {
    case F_DATE_TIMESTAMP:
    case F_DATE_TIMESTAMPTZ:
    case F_TIMESTAMP_DATE:
    case F_TIMESTAMPTZ_DATE:
        state.unit_us = USECS_PER_DAY;
        break;
    case F_DATE_TRUNC_TEXT_TIMESTAMP:
    case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
    case F_EXTRACT_TEXT_DATE:
    case F_EXTRACT_TEXT_TIMESTAMP:
    case F_EXTRACT_TEXT_TIMESTAMPTZ:
    case F_DATE_PART_TEXT_TIMESTAMP:
    case F_DATE_PART_TEXT_TIMESTAMPTZ:
        state.is_truncation = call->result_type->oid == state.input_type;
        state.unit_us = get_unit_us(yz_call_get_argument(call, 0), state.input_type);
        break;
    default:
        return;
    }
    if (state.unit_us == 0)
        return;
    call->kernel = evaluate_time_function;
    call->is_kernel_expensive = state.input_type == DATEOID; /* evaluate once per distinct date */
    call->state = memcpy(palloc(sizeof(TimeKernelState)), &state, sizeof(TimeKernelState));
}
