/* The layout of custom_private for each kind of batch node, as indexes into that list. */
#ifndef YZ_EXEC_NODES_PLAN_FIELDS_H
#define YZ_EXEC_NODES_PLAN_FIELDS_H

#include "postgres.h"

/* The scan node. */
enum {
    YZ_SCAN_APPEND_ID, /* Integer: plan_node_id of the Append to prefetch across, or -1 */
    YZ_SCAN_NEEDS_TID  /* Boolean: whether the ctid or tableoid of a row may be read */
};

/* The hash join node. */
enum {
    YZ_JOIN_TYPE,       /* Integer: a JoinType */
    YZ_JOIN_OUTER_KEYS, /* expressions over the outer child */
    YZ_JOIN_INNER_KEYS, /* expressions over the inner child */
    YZ_JOIN_OPERATORS,  /* OIDs: the equality operator of each key */
    YZ_JOIN_COLLATIONS, /* OIDs: the collation of each key */
    YZ_JOIN_CLAUSES,    /* the hash clauses, for EXPLAIN */
    YZ_JOIN_QUALS,      /* the other join quals, over the scan tuple */
    YZ_JOIN_OUTER_FIRST /* Boolean: whether to test for an empty outer side before the build */
};

/* The first fields of the aggregate, window and group Top-N nodes. */
enum {
    YZ_GROUPING_KEYS,       /* Vars of the child */
    YZ_GROUPING_OPERATORS,  /* OIDs: the equality operator of each key */
    YZ_GROUPING_COLLATIONS, /* OIDs: the collation of each key */
    YZ_GROUPING_FIELD_COUNT
};

/* The remaining fields of the aggregate node. */
enum {
    YZ_AGGREGATE_IS_PLAIN =
        YZ_GROUPING_FIELD_COUNT, /* Boolean: returns one row, even for no input */
    YZ_AGGREGATE_IS_PARTIAL      /* Boolean: returns transition states to a Finalize node */
};

/* The Top-N node. In the group Top-N node these are offsets from the end of the grouping fields. */
enum {
    YZ_TOPN_KEY,         /* the Var of the child that is the sort key */
    YZ_TOPN_ORDER,       /* OIDs: the ordering operator and the collation */
    YZ_TOPN_NULLS_FIRST, /* Boolean */
    YZ_TOPN_BOUNDS /* LIMIT and any OFFSET; per group, the maximum rank and whether it is dense */
};

#endif
