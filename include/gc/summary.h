/* What a collection has kept, for the log and for yezzey.health. */
#ifndef YZ_GC_SUMMARY_H
#define YZ_GC_SUMMARY_H

#include "gc/gc_record.h"
#include "gc/retention.h"

typedef struct YzObjectTotal {
    int64 object_count;
    int64 bytes;
} YzObjectTotal;

/* The kept_for_* totals count only objects that yezzey.gc_retention no longer keeps. */
typedef struct YzGcSummary {
    YzObjectTotal kept_for_backups;
    YzObjectTotal kept_for_pins;
    YzObjectTotal kept_for_replicas;
    YzObjectTotal delete_errors;
} YzGcSummary;

/*
 * Adds the kept object `name`, whose record is `candidate`, to `summary` by the reasons in `state`.
 */
void yz_gc_summary_add(YzGcSummary *summary, const YzRetentionState *state,
                       const YzObjectName *name, const YzGcRecord *candidate);

/*
 * Reports or clears the health conditions for `summary`, at the end of a collection. `state` may be
 * nullptr if `summary` is empty.
 */
void yz_gc_summary_report(const YzGcSummary *summary, const YzRetentionState *state);

#endif
