/*
 * The catalogs hold every table's delta rows and block bounds, and the data keys. ACLs cannot
 * protect them from pg_read_all_data, and row security does not exist for materialized views.
 */
#ifndef YZ_API_DDL_CATALOG_PRIVILEGES_H
#define YZ_API_DDL_CATALOG_PRIVILEGES_H

/*
 * Installs the check that a query or COPY uses a catalog or its TOAST table only as a superuser, or
 * through a view of the catalog's owner. Call from _PG_init.
 */
void yz_catalog_privileges_init(void);

#endif
