/* Operations on all rows of an append-optimized table. */
#ifndef YZ_AM_READ_RELATION_H
#define YZ_AM_READ_RELATION_H

#include "postgres.h"

#include "utils/rel.h"
#include "utils/snapshot.h"

typedef struct YzRelationSize {
    int64 live_row_count;
    int64 dead_row_count; /* deleted, but still stored */
    int64 delta_row_count;
    int64 delta_bytes;
    int64 stripe_count;
    int64 stripe_bytes; /* encoded */
    int64 raw_bytes;    /* of the stripes' rows as row images */
} YzRelationSize;

/* Fills in `*size` with the sizes of `rel` as `snapshot` sees them. Reads only the catalogs. */
void yz_relation_get_size(Relation rel, Snapshot snapshot, YzRelationSize *size);

/*
 * Gives the empty table `target` the rows of `source`. Chunks in the store are shared and others
 * are copied. Both have the same access method and the same columns, dropped ones and missing
 * values included; `target` has no indexes yet. The caller holds ShareUpdateExclusiveLock on
 * `source`.
 */
void yz_relation_share_rows(Relation source, Relation target);

/*
 * Returns true if every snapshot sees the same rows of `rel`. The caller's lock excludes writers.
 */
bool yz_relation_is_all_visible(Relation rel);

#endif
