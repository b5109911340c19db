/* A hash table of groups with the states of their aggregates, for the nodes that group rows. */
#ifndef YZ_EXEC_AGGREGATE_AGG_HASH_TABLE_H
#define YZ_EXEC_AGGREGATE_AGG_HASH_TABLE_H

#include "postgres.h"

#include "exec/aggregate/aggregate.h"

typedef struct YzAggHashTableOptions {
    List *keys;       /* expressions over the input batches */
    List *operators;  /* OIDs: the equality operator of each key */
    List *collations; /* OIDs: the collation of each key */
    List *aggregates; /* Aggrefs, or Vars whose first value in each group is returned */
} YzAggHashTableOptions;

typedef struct YzAggHashTable {
    List *key_exprs; /* of YzExpr */
    YzHashTable *keys;
    List *aggregates;           /* of YzAggregate */
    ExprContext *state_context; /* its per-tuple memory holds the aggregate states */
} YzAggHashTable;

/*
 * Creates an empty table for `options` in the current memory context. Keys and arguments are
 * evaluated in `expr_context`.
 */
YzAggHashTable *yz_agg_hash_table_create(const YzAggHashTableOptions *options,
                                         ExprContext *expr_context);

/* Removes all groups from `table`, and frees everything in `table->state_context`. */
void yz_agg_hash_table_reset(YzAggHashTable *table);

/*
 * Returns whether the keys and states of `table` exceed the hash memory limit. A table without key
 * columns or without groups is never full.
 */
bool yz_agg_hash_table_is_full(const YzAggHashTable *table);

/*
 * Returns the group id of each row of `batch`. An unknown key is added to `table`, without
 * aggregate states, if `should_insert`; otherwise its rows get YZ_NO_GROUP.
 */
YzGroupIds yz_agg_hash_table_lookup(YzAggHashTable *table, YzBatch *batch, bool should_insert);

/* Returns the hash of the key of each row of `batch`, for yz_spill_write. */
const uint32 *yz_agg_hash_table_compute_hashes(YzAggHashTable *table, YzBatch *batch);

/* Aggregates the rows of `batch` into their groups in `table`, creating those that are new. */
void yz_agg_hash_table_add(YzAggHashTable *table, YzBatch *batch);

/*
 * Returns a batch in `arena` with a column per aggregate, for the groups from `first_group` on, or
 * nullptr if there are none. Call once per batch of groups, starting at 0, after the last update.
 */
YzBatch *yz_agg_hash_table_get_results(YzAggHashTable *table, YzArena *arena, uint32 first_group);

#endif
