/* Aggregation through fmgr, which the min and max kernels fall back on. */
#ifndef YZ_EXEC_AGGREGATE_AGG_FMGR_H
#define YZ_EXEC_AGGREGATE_AGG_FMGR_H

#include "postgres.h"

#include "exec/aggregate/aggregate_kernel.h"

/* The state of an aggregate whose transition value is one Datum. */
typedef struct YzDatumState {
    Datum value;
    bool is_initialized;
    bool isnull;
    bool is_scaled; /* `value` is a numeric as an int64, multiplied by 10^scale */
    int8 scale;
} YzDatumState;

/* YzAggregate.update: calls the transition function for each row of `arguments` and `groups`. */
void yz_fmgr_aggregate_update(YzAggregate *aggregate, YzArena *arena, YzGroupIds *groups,
                              const YzVector *const *arguments);

/* YzAggregate.get_result: finalizes or serializes the YzDatumState at `state_pointer`. */
Datum yz_fmgr_aggregate_get_result(YzAggregate *aggregate, void *state_pointer, bool *isnull);

#endif
