/*
 * Maps files to storages. The metapage is authoritative; this catalog finds the storages of a file
 * that cannot be read or that crash recovery has reset.
 */
#ifndef YZ_AM_CATALOG_STORAGES_H
#define YZ_AM_CATALOG_STORAGES_H

#include "base/compat.h"
#include "catalog/catalog_access.h"

typedef struct YzStorageFile {
    Oid relfilenode;
    Oid tablespace;     /* as in pg_class.reltablespace */
    int32 temp_backend; /* the backend that owns a temporary table, or -1 */
} YzStorageFile;

/* Returns the catalog key of `locator`, which is a current or future file of `rel`. */
YzStorageFile yz_make_storage_file(Relation rel, const RelFileLocator *locator);

/*
 * Records that `storage` belongs to `file`, unless that is recorded already. Returns true if the
 * catalog row is committed.
 */
bool yz_storages_record(int64 storage, YzStorageFile file);

/*
 * Deletes the catalog rows of `file`, except those of `retained_storage`. Returns a palloc'd array
 * of their storage ids, and sets `*storage_count` to its length.
 */
int64 *yz_storages_remove(YzStorageFile file, int64 retained_storage, int *storage_count);

/*
 * Returns the OIDs of the non-temporary tables that have a storage. Raises an error if a catalog
 * index lacks entries, since maintenance would then be unsafe.
 */
List *yz_storages_list_tables(void);

/* Returns false once DROP EXTENSION has dropped the catalog. */
bool yz_storages_exist(void);

#endif
