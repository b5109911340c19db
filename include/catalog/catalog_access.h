/*
 * Reads and writes the extension's catalogs. They are materialized views in schema yezzey, because
 * dumps and publications omit those. Nothing here checks privileges or takes predicate locks.
 *
 * A function that opens a catalog raises an error if the catalog, one of its indexes or one of its
 * columns is missing, with a hint to run CREATE EXTENSION or ALTER EXTENSION UPDATE.
 */
#ifndef YZ_CATALOG_CATALOG_ACCESS_H
#define YZ_CATALOG_CATALOG_ACCESS_H

#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relscan.h"
#include "executor/tuptable.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#define YZ_EXTENSION_NAME "yezzey"
#define YZ_SCHEMA "yezzey"

static constexpr int YZ_CATALOG_MAX_INDEXES = 2;
static constexpr int YZ_CATALOG_MAX_KEYS = 4;
static constexpr int YZ_CATALOG_MAX_COLUMNS = 64;

/* Describes a catalog. Define one static variable for each, and set the first four fields. */
typedef struct YzCatalog {
    const char *name;
    const char *index_names[YZ_CATALOG_MAX_INDEXES]; /* B-trees on plain columns */

    /*
     * The number of columns that the library uses, or 0 for all. Later columns are written as null.
     */
    int column_count;

    /* Whether a writer may take ShareRowExclusiveLock, which must not block readers. */
    bool has_exclusive_writers;

    /* Cached by yz_catalog_exists, until the next invalidation of a pg_class row. */
    uint64 cache_generation;
    Oid oid;
    Oid index_oids[YZ_CATALOG_MAX_INDEXES];
} YzCatalog;

/*
 * Call from _PG_init. `is_installed` returns whether the extension is installed in the current
 * database; it must not depend on an object that an ordinary user can create.
 */
void yz_catalog_init(bool (*is_installed)(void));

/*
 * Whether `catalog` and its indexes exist. False if the extension is not installed in this
 * database, or is being dropped.
 */
bool yz_catalog_exists(YzCatalog *catalog);

/* Returns the OIDs of this database's catalogs, in ascending order. Takes no lock on them. */
List *yz_list_catalogs(void);

/*
 * Returns the OIDs of this database's catalogs, each followed by that of its TOAST table if it has
 * one. Takes no lock on them.
 */
List *yz_list_catalog_heaps(void);

/* Returns `relid` if it is a catalog, its catalog if it is an index of one, or InvalidOid. */
Oid yz_get_catalog_of_relation(Oid relid);

/*
 * Returns a registered snapshot that sees what is committed now, and all writes of this
 * transaction, including those of the current command. Release it with UnregisterSnapshot.
 */
[[nodiscard]] Snapshot yz_get_latest_snapshot(void);

/*
 * Inserts a row of `values` and `nulls` into `catalog` and its indexes, as part of the current
 * command. `nulls` may be nullptr if no column is null. Returns the row's TID.
 */
ItemPointerData yz_catalog_insert(YzCatalog *catalog, const Datum *values, const bool *nulls);

/*
 * Inserts a row of `values` and `nulls` into `catalog` as part of command `cid`, and returns its
 * TID. The insertion is speculative if `speculative_token` is not 0.
 */
ItemPointerData yz_catalog_insert_with_cid(YzCatalog *catalog, const Datum *values,
                                           const bool *nulls, CommandId cid,
                                           uint32 speculative_token);

/*
 * Replaces the row `tid` of `catalog` with `values` and `nulls`, which may be nullptr. The caller's
 * locks must exclude other writers of the row.
 */
void yz_catalog_update(YzCatalog *catalog, ItemPointer tid, const Datum *values, const bool *nulls);

/* Deletes the row `tid` of `catalog`. The caller's locks must exclude other writers of the row. */
void yz_catalog_delete(YzCatalog *catalog, ItemPointer tid);

/*
 * Opens `catalog` in `lock_mode`. AccessShareLock is usually raised to RowExclusiveLock, to avoid a
 * deadlock with REINDEX. Close the result with table_close(rel, NoLock).
 */
Relation yz_catalog_open(YzCatalog *catalog, LOCKMODE lock_mode);

/*
 * Opens `heap_oid`, a catalog or its TOAST table, with the lock that a scan takes. Returns nullptr
 * if it has been dropped.
 */
Relation yz_catalog_try_open_for_scan(Oid heap_oid);

/* Takes the locks that a scan of `catalog` needs, until the transaction ends. */
void yz_catalog_lock(YzCatalog *catalog);

/* A condition on an index column. */
typedef struct YzCatalogScanKey {
    AttrNumber column; /* of the index, from 1 */
    StrategyNumber strategy;
    Datum value; /* of the column's type */
} YzCatalogScanKey;

/* The conditions `column` = `value`, `column` >= `value` and `column` <= `value`. */
#define YZ_KEY_EQ(column, value) ((YzCatalogScanKey){(column), BTEqualStrategyNumber, (value)})
#define YZ_KEY_GE(column, value)                                                                   \
    ((YzCatalogScanKey){(column), BTGreaterEqualStrategyNumber, (value)})
#define YZ_KEY_LE(column, value) ((YzCatalogScanKey){(column), BTLessEqualStrategyNumber, (value)})

typedef struct YzCatalogScan {
    HeapTuple tuple;         /* the current row, valid until the next yz_catalog_scan_next */
    ScanDirection direction; /* forward, unless set before the first yz_catalog_scan_next */

    Relation heap;
    Relation index;
    IndexScanDesc index_scan;
    TableScanDesc heap_scan; /* instead of `index` and `index_scan` */
    TupleTableSlot *slot;
    Snapshot snapshot;           /* filters the fetched rows; may be nullptr */
    SnapshotData fetch_snapshot; /* fetches every row that vacuum cannot remove yet */
} YzCatalogScan;

/*
 * Begins `scan` over the rows of `catalog` that match the `key_count` elements of `keys`, in the
 * order of index_names[`index_number`]. Returns the rows that the MVCC `snapshot` sees or, if that
 * is nullptr, every row that some transaction may still need: committed, in progress, or recently
 * deleted.
 */
void yz_catalog_scan_begin(YzCatalogScan *scan, YzCatalog *catalog, int index_number,
                           Snapshot snapshot, const YzCatalogScanKey *keys, int key_count);

/*
 * Begins `scan` over the rows of `catalog` in physical order, without reading an index. `snapshot`
 * is as in yz_catalog_scan_begin.
 */
void yz_catalog_scan_begin_heap(YzCatalogScan *scan, YzCatalog *catalog, Snapshot snapshot);

/* Restarts the index scan `scan` with new `keys`. `key_count` must not change. */
void yz_catalog_scan_restart(YzCatalogScan *scan, const YzCatalogScanKey *keys, int key_count);

/* Advances `scan` to its next row. Returns false at the end. */
[[nodiscard]] bool yz_catalog_scan_next(YzCatalogScan *scan);

/* Releases the resources of `scan`. Its locks last until the transaction ends. */
void yz_catalog_scan_end(YzCatalogScan *scan);

/*
 * Marks the index entry of the current row of `scan` as dead, so that later scans skip it. The row
 * must never have been updated.
 */
void yz_catalog_scan_kill_entry(YzCatalogScan *scan);

/* Returns `column`, numbered from 1, of the current row of `scan`, or 0 if it is null. */
Datum yz_catalog_scan_get_column(const YzCatalogScan *scan, AttrNumber column);

/*
 * Deletes the rows of `catalog` that the latest snapshot sees and that match the `key_count`
 * elements of `keys` in index_names[`index_number`]. Increments the command counter first. Returns
 * the number of rows.
 */
int64 yz_catalog_delete_matching(YzCatalog *catalog, int index_number, const YzCatalogScanKey *keys,
                                 int key_count);

#endif
