#include "catalog/location_catalog.h"

#include "utils/builtins.h"

#include "catalog/catalog_access.h"

enum {
    BY_SEQUENCE_NUMBER
};

enum {
    COLUMN_SEQUENCE_NUMBER = 1, /* "move" in SQL */
    COLUMN_LOCATION,            /* "place" in SQL */
    COLUMN_COUNT = COLUMN_LOCATION
};

static YzCatalog catalog = {.name = "store_history",
                            .index_names = {"store_history_by_move"},
                            .column_count = COLUMN_COUNT};

bool yz_location_catalog_exists(void)
{
    return yz_catalog_exists(&catalog);
}

static char *get_location(const YzCatalogScan *scan)
{
    return TextDatumGetCString(yz_catalog_scan_get_column(scan, COLUMN_LOCATION));
}

char *yz_location_catalog_find_last(void)
{
    Snapshot snapshot = yz_get_latest_snapshot();
    YzCatalogScan scan;

    yz_catalog_scan_begin(&scan, &catalog, BY_SEQUENCE_NUMBER, snapshot, nullptr, 0);
    scan.direction = BackwardScanDirection;

    char *location = yz_catalog_scan_next(&scan) ? get_location(&scan) : nullptr;

    yz_catalog_scan_end(&scan);
    UnregisterSnapshot(snapshot);
    return location;
}

List *yz_location_catalog_append(const char *location)
{
    List *other_locations = NIL;
    int64 last_number = 0;
    YzCatalogScan scan;

    yz_catalog_scan_begin(&scan, &catalog, BY_SEQUENCE_NUMBER, nullptr, nullptr, 0);
    while (yz_catalog_scan_next(&scan)) {
        char *earlier_location = get_location(&scan);

        last_number = DatumGetInt64(yz_catalog_scan_get_column(&scan, COLUMN_SEQUENCE_NUMBER));
        if (strcmp(earlier_location, location) != 0)
            other_locations = lappend(other_locations, earlier_location);
    }
    yz_catalog_scan_end(&scan);

    Datum values[COLUMN_COUNT] = {Int64GetDatum(last_number + 1), CStringGetTextDatum(location)};

    yz_catalog_insert(&catalog, values, nullptr);
    return other_locations;
}
