/* The system identifiers under which this cluster has written objects. pg_upgrade adds one. */
#ifndef YZ_GC_SYSTEM_ID_HISTORY_H
#define YZ_GC_SYSTEM_ID_HISTORY_H

#include "gc/gc_record.h"

constexpr int YZ_SYSTEM_ID_HISTORY_SIZE = 32;

/* Stored in the candidate file. */
typedef struct YzSystemIdHistory {
    uint64 system_ids[YZ_SYSTEM_ID_HISTORY_SIZE]; /* unused entries are 0, and come last */
} YzSystemIdHistory;

/*
 * Adds to `history`, while it has room, the system identifier of each object that has a record
 * other than YZ_GC_STORED in the sorted `records`. Rewinds `records` afterwards.
 */
void yz_system_id_history_update(YzSystemIdHistory *history, Tuplesortstate *records);

/* Returns whether `system_id` is in `history` or is the current system identifier. */
bool yz_system_id_history_contains(const YzSystemIdHistory *history, uint64 system_id);

#endif
