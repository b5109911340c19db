/*
 * Garbage collection's access to the catalogs of every database, through one background worker at a
 * time. The caller's database gets a worker too, so its uncommitted changes are not taken as
 * committed.
 */
#ifndef YZ_GC_REFERENCE_SCAN_H
#define YZ_GC_REFERENCE_SCAN_H

#include "gc/gc_record.h"

/*
 * Adds the references and expire-index rows of the whole cluster to `records`, or raises an error.
 * If an object's writer ended before the call and no reference to it is added, it can never be
 * referenced again.
 */
void yz_gc_scan_references(Tuplesortstate *records);

/*
 * Removes from the expire index of `database` the paths that the sorted `deleted_records` list for
 * it. A failure of the worker is only logged.
 */
void yz_gc_trim_expire_index(Oid database, Tuplesortstate *deleted_records);

/* The entry point of the worker. `segment_handle` is the dsm_handle of its task. */
PGDLLEXPORT void yz_reference_scan_main(Datum segment_handle);

#endif
