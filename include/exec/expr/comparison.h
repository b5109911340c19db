/* Comparisons of a column with a constant, evaluated on vectors and on block statistics. */
#ifndef YZ_EXEC_EXPR_COMPARISON_H
#define YZ_EXEC_EXPR_COMPARISON_H

#include "postgres.h"

#include "access/stratnum.h"
#include "am/read/reader.h"
#include "exec/vector/vector_ops.h"
#include "fmgr.h"

/* Extends the B-tree strategy numbers with <>. */
constexpr int YZ_NOT_EQUAL_STRATEGY = BTMaxStrategyNumber + 1;

/*
 * Returns the strategy of the built-in operator `opno` in the default B-tree family of its left
 * type, YZ_NOT_EQUAL_STRATEGY for the negator of equality, or 0 for any other operator.
 */
int yz_get_operator_strategy(Oid opno);

/* Returns whether values of `type` are equal under `collation` exactly when their bytes are. */
bool yz_equality_is_bytewise(Oid type, Oid collation);

/* Returns whether operator `opno` is true exactly when its operands have equal int64 values. */
bool yz_equality_is_int64(Oid opno);

typedef struct YzComparison {
    int strategy; /* a B-tree strategy, or YZ_NOT_EQUAL_STRATEGY */
    YzType column_type;
    YzType value_type;
    Oid collation;
    FmgrInfo order_function; /* B-tree comparison of a column value with the constant */
    bool has_bytewise_equality;
    bool has_bytewise_order;

    /* The int64 values that pass (for <>, that fail) for `range_value` at `range_scale`. */
    bool has_range;
    Datum range_value;
    int range_scale;
    bool is_range_empty;
    int64 min;
    int64 max;
} YzComparison;

/*
 * Prepares "column `opno` constant" under `collation`, in the current memory context. Returns
 * nullptr if the operator is not supported.
 */
YzComparison *yz_comparison_create(Oid opno, Oid collation);

/*
 * Returns a mask of the rows of `column` that pass for the non-null, detoasted `constant`. Null
 * rows are undefined in it. Returns nullptr if the int64 values of `column` are not in value order.
 */
const uint8 *yz_comparison_evaluate(YzComparison *comparison, YzArena *arena,
                                    const YzVector *column, Datum constant);

/* Which rows of a block pass a qual. AND takes the minimum of two results, and OR the maximum. */
typedef enum YzPruneResult {
    YZ_MATCH_NONE,
    YZ_MATCH_SOME, /* or unknown */
    YZ_MATCH_ALL
} YzPruneResult;

/*
 * Returns which rows of `block` pass on column `attribute` for the non-null, detoasted `constant`.
 * Uses `arena` for temporary values.
 */
YzPruneResult yz_comparison_check_block(YzComparison *comparison, YzArena *arena,
                                        const YzBlock *block, AttrNumber attribute, Datum constant);

/*
 * Converts `bound`, the min or max of `stats`, to a Datum of `type` in `*value`. Returns false
 * unless the statistics hold it exactly.
 */
[[nodiscard]] bool yz_min_max_to_datum(YzArena *arena, const YzType *type,
                                       const YzBlockStats *stats, const YzMinMaxValue *bound,
                                       Datum *value);

#endif
