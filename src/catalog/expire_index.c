#include "catalog/expire_index.h"

#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

enum {
    COLUMN_RELOID = 1,
    COLUMN_RELFILEOID,
    COLUMN_LAST_USE_LSN,
    COLUMN_EXPIRE_LSN,
    COLUMN_EXPIRE_TIME,
    COLUMN_PENDING_XID, /* the writer's full xid while the row is pending; then 0 */
    COLUMN_SEGMENT,
    COLUMN_BYTES,
    COLUMN_PATH,
    COLUMN_COUNT = COLUMN_PATH
};

enum {
    BY_PATH,
    BY_PENDING_XID
};

static YzCatalog catalog = {.name = "expired",
                            .index_names = {"expired_by_path", "expired_by_pending_xid"},
                            .column_count = COLUMN_COUNT};

void yz_expire_index_insert(Oid relid, Oid relfilenode, const YzChunk *chunk)
{
    YzLsnTimestamp now = yz_get_current_lsn_timestamp();
    text *path = cstring_to_text(chunk->path);
    Datum values[COLUMN_COUNT] = {
        ObjectIdGetDatum(relid),
        ObjectIdGetDatum(relfilenode),
        LSNGetDatum(Min(chunk->lsn, now.lsn)),
        LSNGetDatum(now.lsn),
        TimestampTzGetDatum(now.time),
        Int64GetDatum((int64)U64FromFullTransactionId(GetTopFullTransactionId())),
        Int32GetDatum(chunk->segment),
        Int64GetDatum(chunk->stored_bytes),
        PointerGetDatum(path),
    };

    yz_catalog_insert(&catalog, values, nullptr);
    yz_commit_lsn_track();
    pfree(path);
}

bool yz_expire_index_exists(void)
{
    return yz_catalog_exists(&catalog);
}

/*
 * Excludes other transactions that update or delete rows, until this one ends. A page lock serves
 * as the mutex, because a self-conflicting table lock would also exclude autovacuum.
 */
static void lock_for_update(void)
{
    Relation rel = yz_catalog_open(&catalog, RowExclusiveLock);

    LockPage(rel, 0, ExclusiveLock);
    table_close(rel, NoLock);
}

/* Returns the expiry of the current row of `scan`, whose writer has committed. */
static YzLsnTimestamp get_committed_expiry(const YzCatalogScan *scan)
{
    int64 xid = DatumGetInt64(yz_catalog_scan_get_column(scan, COLUMN_PENDING_XID));

    if (xid != 0)
        return yz_commit_lsn_get(FullTransactionIdFromU64(xid));
    return (YzLsnTimestamp){
        DatumGetLSN(yz_catalog_scan_get_column(scan, COLUMN_EXPIRE_LSN)),
        DatumGetTimestampTz(yz_catalog_scan_get_column(scan, COLUMN_EXPIRE_TIME))};
}

void yz_expire_index_update_lsns(void)
{
    YzCatalogScanKey xid_key = YZ_KEY_GE(1, Int64GetDatum(1));
    YzCatalogScan scan;

    lock_for_update();

    Snapshot snapshot = yz_get_latest_snapshot();
    yz_catalog_scan_begin(&scan, &catalog, BY_PENDING_XID, snapshot, &xid_key, 1);
    while (yz_catalog_scan_next(&scan)) {
        YzLsnTimestamp expiry = get_committed_expiry(&scan);
        Datum values[COLUMN_COUNT];

        CHECK_FOR_INTERRUPTS();
        for (AttrNumber column = 1; column <= COLUMN_COUNT; column++)
            values[column - 1] = yz_catalog_scan_get_column(&scan, column);
        values[COLUMN_EXPIRE_LSN - 1] = LSNGetDatum(expiry.lsn);
        values[COLUMN_EXPIRE_TIME - 1] = TimestampTzGetDatum(expiry.time);
        values[COLUMN_PENDING_XID - 1] = Int64GetDatum(0);
        yz_catalog_update(&catalog, &scan.tuple->t_self, values, nullptr);
    }
    yz_catalog_scan_end(&scan);
    UnregisterSnapshot(snapshot);
}

void yz_expire_index_scan_begin(YzExpireIndexScan *scan)
{
    yz_catalog_scan_begin_heap(&scan->catalog_scan, &catalog, yz_get_latest_snapshot());
}

bool yz_expire_index_scan_next(YzExpireIndexScan *scan)
{
    if (!yz_catalog_scan_next(&scan->catalog_scan))
        return false;
    scan->relid = DatumGetObjectId(yz_catalog_scan_get_column(&scan->catalog_scan, COLUMN_RELOID));
    scan->expiry = get_committed_expiry(&scan->catalog_scan);
    text_to_cstring_buffer(
        DatumGetTextPP(yz_catalog_scan_get_column(&scan->catalog_scan, COLUMN_PATH)), scan->path,
        sizeof(scan->path));
    return true;
}

void yz_expire_index_scan_end(YzExpireIndexScan *scan)
{
    Snapshot snapshot = scan->catalog_scan.snapshot;

    yz_catalog_scan_end(&scan->catalog_scan);
    UnregisterSnapshot(snapshot);
}

/* Adds to `totals`, a list of YzExpiredBytes, the rows of `relid` that match `xid_key`. */
static List *add_expired_bytes(List *totals, Oid relid, YzCatalogScanKey xid_key, Snapshot snapshot)
{
    YzCatalogScanKey keys[] = {xid_key, YZ_KEY_EQ(2, ObjectIdGetDatum(relid))};
    YzCatalogScan scan;

    yz_catalog_scan_begin(&scan, &catalog, BY_PENDING_XID, snapshot, keys, lengthof(keys));
    while (yz_catalog_scan_next(&scan)) {
        int32 segment = DatumGetInt32(yz_catalog_scan_get_column(&scan, COLUMN_SEGMENT));
        YzExpiredBytes *total = nullptr;
        ListCell *cell;

        foreach (cell, totals)
            if (((YzExpiredBytes *)lfirst(cell))->segment == segment)
                total = lfirst(cell);
        if (!total) {
            total = palloc(sizeof(YzExpiredBytes));
            *total = (YzExpiredBytes){.segment = segment};
            totals = lappend(totals, total);
        }
        total->bytes += DatumGetInt64(yz_catalog_scan_get_column(&scan, COLUMN_BYTES));
    }
    yz_catalog_scan_end(&scan);
    return totals;
}

List *yz_expire_index_get_bytes(Oid relid)
{
    Snapshot snapshot = yz_get_latest_snapshot();

    /*
     * The index is on (pending xid, table). Few rows are pending, and an equality key on the xid
     * lets the scan of the others descend directly to `relid`.
     */
    List *totals = add_expired_bytes(NIL, relid, YZ_KEY_EQ(1, Int64GetDatum(0)), snapshot);
    totals = add_expired_bytes(totals, relid, YZ_KEY_GE(1, Int64GetDatum(1)), snapshot);
    UnregisterSnapshot(snapshot);
    return totals;
}

void yz_expire_index_delete(const char *path)
{
    YzCatalogScanKey key = YZ_KEY_EQ(1, CStringGetTextDatum(path));

    lock_for_update();
    yz_catalog_delete_matching(&catalog, BY_PATH, &key, 1);
    pfree(DatumGetPointer(key.value));
}
