#include "catalog/key_catalog.h"

#include "access/table.h"
#include "utils/builtins.h"

enum {
    BY_ID
};

enum {
    COLUMN_ID = 1,
    COLUMN_RETIRED,
    COLUMN_RECIPIENTS,
    COLUMN_MATERIAL,
    COLUMN_COUNT = COLUMN_MATERIAL
};

static YzCatalog catalog = {.name = "data_key",
                            .index_names = {"data_key_by_id"},
                            .column_count = COLUMN_COUNT,
                            .has_exclusive_writers = true};

void yz_key_catalog_lock(LOCKMODE lock_mode)
{
    table_close(yz_catalog_open(&catalog, lock_mode), NoLock);
}

static List *list_matching_tuples(const YzCatalogScanKey *scan_keys, int scan_key_count)
{
    Snapshot snapshot = yz_get_latest_snapshot();
    YzCatalogScan scan;
    List *tuples = NIL;

    yz_catalog_scan_begin(&scan, &catalog, BY_ID, snapshot, scan_keys, scan_key_count);
    while (yz_catalog_scan_next(&scan)) {
        YzDataKeyTuple *tuple = palloc(sizeof(*tuple));

        *tuple = (YzDataKeyTuple){
            .tid = scan.tuple->t_self,
            .id = DatumGetInt64(yz_catalog_scan_get_column(&scan, COLUMN_ID)),
            .is_retired = DatumGetBool(yz_catalog_scan_get_column(&scan, COLUMN_RETIRED)),
            .recipients = TextDatumGetCString(yz_catalog_scan_get_column(&scan, COLUMN_RECIPIENTS)),
            .material = DatumGetByteaPCopy(yz_catalog_scan_get_column(&scan, COLUMN_MATERIAL)),
        };
        tuples = lappend(tuples, tuple);
    }
    yz_catalog_scan_end(&scan);
    UnregisterSnapshot(snapshot);
    return tuples;
}

List *yz_key_catalog_list(void)
{
    return list_matching_tuples(nullptr, 0);
}

YzDataKeyTuple *yz_key_catalog_find(int64 id)
{
    List *tuples = list_matching_tuples(&YZ_KEY_EQ(1, Int64GetDatum(id)), 1);

    return tuples != NIL ? linitial(tuples) : nullptr;
}

static void fill_values(const YzDataKeyTuple *tuple, Datum values[COLUMN_COUNT])
{
    Assert(tuple->recipients && tuple->material);
    values[COLUMN_ID - 1] = Int64GetDatum(tuple->id);
    values[COLUMN_RETIRED - 1] = BoolGetDatum(tuple->is_retired);
    values[COLUMN_RECIPIENTS - 1] = CStringGetTextDatum(tuple->recipients);
    values[COLUMN_MATERIAL - 1] = PointerGetDatum(tuple->material);
}

void yz_key_catalog_insert(const YzDataKeyTuple *tuple)
{
    Datum values[COLUMN_COUNT];

    fill_values(tuple, values);
    yz_catalog_insert(&catalog, values, nullptr);
}

void yz_key_catalog_update(YzDataKeyTuple *tuple)
{
    Datum values[COLUMN_COUNT];

    fill_values(tuple, values);
    yz_catalog_update(&catalog, &tuple->tid, values, nullptr);
}
