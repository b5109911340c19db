/* A set of row numbers. Long runs take almost no memory, and other rows one bit per number. */
#ifndef YZ_AM_BASE_ROW_SET_H
#define YZ_AM_BASE_ROW_SET_H

#include "postgres.h"

#include "am/catalog/row_mark.h"

typedef struct YzRowSet YzRowSet;

/* Creates an empty set that is freed with the current memory context. */
YzRowSet *yz_row_set_create(void);

/* Adds `row` to `set`. */
void yz_row_set_add(YzRowSet *set, int64 row);

/* Adds the rows [`first_row`, `last_row`] to `set`. The range may be empty. */
void yz_row_set_add_range(YzRowSet *set, int64 first_row, int64 last_row);

/* Adds the rows that `mark` covers to `set`. */
void yz_row_set_add_mark(YzRowSet *set, const YzRowMarkRecord *mark);

/* Returns true if `row`, which may be YZ_NO_ROW, is in `set`. */
bool yz_row_set_contains(const YzRowSet *set, int64 row);

/* Returns the smallest member of `set` that is at least `row`, or PG_INT64_MAX. */
int64 yz_row_set_next(const YzRowSet *set, int64 row);

#endif
