/* The catalog yezzey.data_key, which stores a database's data keys. */
#ifndef YZ_CATALOG_KEY_CATALOG_H
#define YZ_CATALOG_KEY_CATALOG_H

#include "catalog/catalog_access.h"

typedef struct YzDataKeyTuple {
    ItemPointerData tid;
    int64 id;
    bool is_retired;        /* must not encrypt new objects */
    const char *recipients; /* OpenPGP keys; empty if `material` is the unwrapped secret */
    bytea *material;
} YzDataKeyTuple;

/* Locks the catalog in `lock_mode` until the transaction ends. */
void yz_key_catalog_lock(LOCKMODE lock_mode);

/* Returns the keys that the latest snapshot sees, as a list of YzDataKeyTuple in order of id. */
List *yz_key_catalog_list(void);

/* Returns the key `id` as the latest snapshot sees it, or nullptr. */
YzDataKeyTuple *yz_key_catalog_find(int64 id);

/* Inserts `tuple`, whose tid is ignored. */
void yz_key_catalog_insert(const YzDataKeyTuple *tuple);

/* Replaces the row at the tid of `tuple`. The caller's lock must exclude other writers. */
void yz_key_catalog_update(YzDataKeyTuple *tuple);

#endif
