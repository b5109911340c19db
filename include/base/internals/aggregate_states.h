/*
 * The states of built-in aggregates, in the form that a Partial Aggregate node returns. All results
 * are allocated in the current memory context.
 */
#ifndef YZ_BASE_INTERNALS_AGGREGATE_STATES_H
#define YZ_BASE_INTERNALS_AGGREGATE_STATES_H

#include "postgres.h"

/* The state of avg(smallint) and avg(integer). */
Datum yz_make_int_avg_state(int64 count, int64 sum);

/* The state of float8_accum. `deviation` is the sum of squared distances from the mean. */
Datum yz_make_float_accum_state(double count, double sum, double deviation);

/*
 * Returns the bytea that the built-in function `serial_function` makes of a state of `count` finite
 * values. `sum` and `sum_of_squares` are numerics; the latter is 0 for the states of sum and avg.
 */
Datum yz_serialize_numeric_state(Oid serial_function, int64 count, Datum sum, Datum sum_of_squares);

#endif
