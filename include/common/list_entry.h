/* The entries of a listing, as stores write them and backends read them. */
#ifndef YZ_COMMON_LIST_ENTRY_H
#define YZ_COMMON_LIST_ENTRY_H

#include "common/buffer.h"

/*
 * One entry of a page. A listing's result has the serialized entries in `data` and, unless it is
 * the last page, the next cursor in `handle`.
 */
typedef struct YzStoreEntry {
    const char *key;
    int64_t size;
    const char *detail; /* an upload's id, or the reason why a key could not be deleted */
} YzStoreEntry;

/* Appends `entry` to `buffer`. */
void yz_store_entry_put(YzBuffer *buffer, const YzStoreEntry *entry);

/*
 * Reads the next `entry`, whose strings point into the data of `reader`. Returns false at the end
 * of the data or if it is malformed.
 */
bool yz_store_entry_get(YzBufferReader *reader, YzStoreEntry *entry);

#endif
