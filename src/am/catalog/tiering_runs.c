#include "am/catalog/tiering_runs.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "catalog/catalog_access.h"

static YzCatalog catalog = {
    .name = "tiering_run", .index_names = {"tiering_run_by_table"}, .column_count = 4};

void yz_tiering_run_record(Oid parent_relid, const char *result, const char *error)
{
    Assert(result != nullptr);

    YzCatalogScanKey key = YZ_KEY_EQ(1, ObjectIdGetDatum(parent_relid));
    Datum values[] = {key.value, TimestampTzGetDatum(GetCurrentTimestamp()),
                      CStringGetTextDatum(result), error ? CStringGetTextDatum(error) : 0};
    bool nulls[] = {false, false, false, !error};

    yz_catalog_delete_matching(&catalog, 0, &key, 1);
    yz_catalog_insert(&catalog, values, nulls);
}

void yz_tiering_runs_retain(List *parent_relids)
{
    Snapshot snapshot = yz_get_latest_snapshot();
    YzCatalogScan scan;

    yz_catalog_scan_begin(&scan, &catalog, 0, snapshot, nullptr, 0);
    while (yz_catalog_scan_next(&scan))
        if (!list_member_oid(parent_relids, DatumGetObjectId(yz_catalog_scan_get_column(&scan, 1))))
            yz_catalog_delete(&catalog, &scan.tuple->t_self);
    yz_catalog_scan_end(&scan);
    UnregisterSnapshot(snapshot);
}
