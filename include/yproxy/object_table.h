/* The objects that reads and prefetches currently refer to, with one entry for each. */
#ifndef YZ_YPROXY_OBJECT_TABLE_H
#define YZ_YPROXY_OBJECT_TABLE_H

#include "store/store.h"

typedef struct YzObject {
    YzStore *store;
    const char *key;
    int64_t size;
    int reference_count;
    LIST_HEAD(, YzFetch) fetches; /* only the shareable ones */
    LIST_HEAD(, YzPrefetch) prefetches;
} YzObject;

/*
 * Returns a new reference to the entry for `store`, `key` and `size`, which it creates if needed.
 */
YzObject *yz_object_table_acquire(YzStore *store, const char *key, int64_t size);

/* Adds a reference to `object`, and returns it. */
YzObject *yz_object_table_retain(YzObject *object);

/* Drops a reference to `object`, and frees it with the last one. */
void yz_object_table_release(YzObject *object);

#endif
