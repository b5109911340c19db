/* Changes the definition of a catalog in an extension update. */
#ifndef YZ_CATALOG_ADD_COLUMNS_H
#define YZ_CATALOG_ADD_COLUMNS_H

#include "postgres.h"

/*
 * Appends a column to the catalog `catalog_oid` for each entry of `select_list`, the text of an SQL
 * target list. The columns are null in existing rows. The caller checks privileges.
 */
void yz_catalog_add_columns(Oid catalog_oid, const char *select_list);

#endif
