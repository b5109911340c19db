/* Compares the indexes of the extension's catalogs, and of their TOAST tables, with their heaps. */
#ifndef YZ_CATALOG_INDEX_CHECK_H
#define YZ_CATALOG_INDEX_CHECK_H

#include "postgres.h"

#include "access/xact.h"

#include "catalog/catalog_access.h"

/* The hint of every report of an index that lacks rows. */
#define YZ_REINDEX_HINT "Run REINDEX SCHEMA yezzey, and then REINDEX DATABASE."

typedef struct YzIncompleteIndex {
    char *name; /* qualified by its schema */
    int64 missing_row_count;
} YzIncompleteIndex;

/*
 * Call from _PG_init. `catalog_names`, a static array of `catalog_count` elements, lists the host's
 * row catalogs: those that determine which rows and chunks a table has.
 */
void yz_index_check_init(const char *const *catalog_names, int catalog_count);

/*
 * Returns the indexes that lack live rows, as a list of YzIncompleteIndex. The first call in a
 * statement reads every catalog and TOAST table in full.
 */
List *yz_find_incomplete_indexes(void);

/*
 * Call before a decision that would make the loss of a catalog row permanent. If an index of the
 * catalog `catalog_name` lacks live rows, reports that at `elevel` and returns false. An index that
 * passed is not read again until it is rebuilt or rechecked, or the server restarts.
 */
bool yz_check_catalog_indexes(const char *catalog_name, int elevel);

/*
 * Calls yz_check_catalog_indexes with `elevel` for each row catalog. Returns false at the first
 * failure.
 */
bool yz_check_row_indexes(int elevel);

/* Reads the indexes of the row catalogs again, and updates the cached results. Reports nothing. */
void yz_recheck_row_indexes(void);

/*
 * Call before a concurrent REINDEX. Until `statement_context` is reset, each catalog index that
 * this backend swaps in first receives the entries that it lacks.
 */
void yz_backfill_indexes_on_swap(MemoryContext statement_context);

/*
 * Transaction callback: does the work of yz_backfill_indexes_on_swap if `event` is the pre-commit.
 */
void yz_index_check_on_xact_event(XactEvent event);

#endif
