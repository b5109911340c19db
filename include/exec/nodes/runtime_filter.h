/*
 * A runtime filter: the build side's values of one join key, by which probe-side scans skip blocks.
 */
#ifndef YZ_EXEC_NODES_RUNTIME_FILTER_H
#define YZ_EXEC_NODES_RUNTIME_FILTER_H

#include "postgres.h"

#include "exec/nodes/batch_input.h"
#include "exec/runtime/hash_table.h"

typedef struct YzRuntimeFilter YzRuntimeFilter;

/*
 * Creates a filter for join key `key_index`, and attaches it to `column_refs`, a list of
 * YzScanColumnRef. Every block passes until the filter is filled.
 */
YzRuntimeFilter *yz_runtime_filter_create(int key_index, List *column_refs);

/*
 * Fills `filter` with the keys of `table`, using `arena` for temporary arrays. The keys are copied
 * to `context`; clear the filter before that is reset.
 */
void yz_runtime_filter_fill(YzRuntimeFilter *filter, const YzHashTable *table, YzArena *arena,
                            MemoryContext context);

/* Makes every block pass `filter` again. */
void yz_runtime_filter_clear(YzRuntimeFilter *filter);

#endif
