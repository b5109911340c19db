/* Evaluates quals on the statistics and Bloom filters of a block, without reading its rows. */
#ifndef YZ_EXEC_EXPR_PRUNING_H
#define YZ_EXEC_EXPR_PRUNING_H

#include "postgres.h"

#include "exec/expr/comparison.h"
#include "nodes/execnodes.h"

typedef struct YzPruner YzPruner;

/* Creates a pruner for `quals` in the current memory context. Parameters come from `context`. */
YzPruner *yz_pruner_create(List *quals, ExprContext *context);

/* Discards the operand values cached in `pruner`. Call when parameters may have changed. */
void yz_pruner_reset(YzPruner *pruner);

/*
 * Returns which rows of `block` pass all quals of `pruner`. `always_true`, unless nullptr, receives
 * for each qual whether every row is known to pass it.
 */
YzPruneResult yz_pruner_check_block(YzPruner *pruner, const YzBlock *block, bool *always_true);

#endif
