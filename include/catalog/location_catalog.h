/*
 * The catalog yezzey.store_history: the object store locations that a database has written to,
 * numbered in the order of the changes.
 */
#ifndef YZ_CATALOG_LOCATION_CATALOG_H
#define YZ_CATALOG_LOCATION_CATALOG_H

#include "postgres.h"

#include "nodes/pg_list.h"

/* Returns false if the extension is not installed in this database. */
bool yz_location_catalog_exists(void);

/* Returns the last location that the latest snapshot sees, or nullptr before the first write. */
char *yz_location_catalog_find_last(void);

/*
 * Appends `location`. Returns the earlier locations that differ from it, including uncommitted
 * ones, as a list of strings. The caller must exclude concurrent calls.
 */
List *yz_location_catalog_append(const char *location);

#endif
