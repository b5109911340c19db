/* The internals of YzAggregate, shared by the files that implement aggregate functions. */
#ifndef YZ_EXEC_AGGREGATE_AGGREGATE_KERNEL_H
#define YZ_EXEC_AGGREGATE_AGGREGATE_KERNEL_H

#include "postgres.h"

#include "exec/aggregate/aggregate.h"
#include "exec/runtime/spill.h"

/* An aggregate's support functions from pg_aggregate, prepared for calls. */
typedef struct YzAggFunctions {
    Oid transition_oid;
    Oid sort_operator; /* valid for min, max, bool_and and bool_or */
    YzType state_type;
    NullableDatum initial_state;
    FunctionCallInfo transition;
    FunctionCallInfo serialize; /* these four may be nullptr */
    FunctionCallInfo combine;
    FunctionCallInfo deserialize;
    FunctionCallInfo finalize;
} YzAggFunctions;

struct YzAggregate {
    const Aggref *aggref; /* nullptr for the first value of a column */
    bool is_partial;      /* returns transition states instead of final values */
    bool is_state_shared;
    YzType input_type; /* of the first argument */
    YzType result_type;
    List *arguments;         /* of YzExpr */
    List *filter;            /* the compiled FILTER clause, or NIL */
    int input_column_index;  /* if the first argument is a plain column; otherwise -1 */
    bool has_constant_input; /* the first argument is a non-null constant */
    ExprContext *expr_context;
    ExprContext *state_context; /* its per-tuple memory holds the states */
    YzAggFunctions functions;

    /* Set by the kernel. Both functions run in a short-lived memory context. */
    void (*update)(YzAggregate *aggregate, YzArena *arena, YzGroupIds *groups,
                   const YzVector *const *arguments);
    Datum (*get_result)(YzAggregate *aggregate, void *state, bool *isnull);
    Size state_size;           /* a new state is all zeros */
    bool should_skip_nulls;    /* null inputs are removed before `update` */
    bool is_order_insensitive; /* the result does not depend on the order of rows */
    bool should_sum_squares;
    bool is_max;

    char *states;    /* state_size bytes per group */
    uint32 capacity; /* in groups */

    /* For DISTINCT: the (group id, value) pairs seen so far. */
    YzHashTable *distinct_table;
    int first_key_index; /* 1 omits the group id from the key, if there is one group */
    YzSpill *spill;      /* the pairs that distinct_table had no memory for */
    Size memory_limit;   /* of distinct_table, in bytes */
};

/* Each bucket has this many accumulators, to break the dependency chain between additions. */
constexpr int YZ_ACCUMULATOR_COUNT = 4;

/*
 * Expands a statement for each row of `perfect_hash`, with `row` as the row's index and
 * `accumulator_index` as an index into an array of YZ_ACCUMULATOR_COUNT accumulators per bucket.
 * Requires more than one bucket.
 */
#define YZ_FOR_EACH_ROW_ACCUMULATOR(perfect_hash, ...)                                             \
    do {                                                                                           \
        const uint16 *restrict bucket_by_row = (perfect_hash)->bucket_by_row;                      \
        const uint32 hashed_row_count = (perfect_hash)->row_count;                                 \
        uint32 first_row = 0;                                                                      \
                                                                                                   \
        for (; first_row + YZ_ACCUMULATOR_COUNT <= hashed_row_count;                               \
             first_row += YZ_ACCUMULATOR_COUNT) {                                                  \
            for (Size accumulator = 0; accumulator < YZ_ACCUMULATOR_COUNT; accumulator++) {        \
                const Size row = first_row + accumulator;                                          \
                const Size accumulator_index =                                                     \
                    ((Size)bucket_by_row[row] * YZ_ACCUMULATOR_COUNT) + accumulator;               \
                __VA_ARGS__;                                                                       \
            }                                                                                      \
        }                                                                                          \
        for (Size row = first_row; row < hashed_row_count; row++) {                                \
            const Size accumulator_index = (Size)bucket_by_row[row] * YZ_ACCUMULATOR_COUNT;        \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

/* Returns whether it is faster to aggregate by the buckets of `groups` first, and then by group. */
static inline bool yz_should_preaggregate(const YzGroupIds *groups)
{
    return groups->perfect_hash != nullptr &&
           groups->perfect_hash->bucket_count <= groups->row_count / 8 && groups->row_count >= 256;
}

/* Returns the state of group `group_id` in `aggregate`. */
static inline void *yz_aggregate_get_state(const YzAggregate *aggregate, uint32 group_id)
{
    return aggregate->states + (aggregate->state_size * group_id);
}

/*
 * If `aggregate` is a sum, average or variance of integers or numerics, sets its kernel and returns
 * true.
 */
bool yz_choose_numeric_sum(YzAggregate *aggregate);

/* If `aggregate` is a sum, average or variance of floats, sets its kernel and returns true. */
bool yz_choose_float_sum(YzAggregate *aggregate);

/* If `aggregate` has a sort operator, as min and max do, sets its kernel and returns true. */
bool yz_choose_min_max(YzAggregate *aggregate);

/* Makes `aggregate` call its transition function for each row. */
void yz_choose_fmgr_aggregate(YzAggregate *aggregate);

/* Makes `aggregate` keep the first value of each group. */
void yz_choose_first_value(YzAggregate *aggregate);

/* Sets only `transition_oid` and `sort_operator` of `functions`, for `aggref`. */
void yz_agg_functions_identify(YzAggFunctions *functions, const Aggref *aggref);

/*
 * Fills all of `functions` for `aggref`. They allocate states in `state_context`. Raises an error
 * if the user lacks the EXECUTE privilege.
 */
void yz_agg_functions_prepare(YzAggFunctions *functions, const Aggref *aggref,
                              ExprContext *state_context);

/*
 * Calls the transition or combine function `fcinfo` on `state` and `input`, and returns the new
 * state. `state` is of type internal, and 0 before the first call.
 */
Datum yz_agg_functions_advance_state(FunctionCallInfo fcinfo, Datum state, Datum input);

/*
 * Returns the final value of the transition value `state`, or its serialized form if `aggregate` is
 * partial. `*isnull` describes `state` on entry and the result on return.
 */
Datum yz_agg_functions_get_result(const YzAggregate *aggregate, Datum state, bool *isnull);

/*
 * Returns the final value of the state `serialized`, which has the form that parallel workers
 * return, or that form if `aggregate` is partial. `extra_state`, unless 0, is a result of
 * yz_agg_functions_advance_state to combine with it.
 */
Datum yz_agg_functions_finalize_serialized(YzAggregate *aggregate, Datum serialized,
                                           Datum extra_state, bool *isnull);

#endif
