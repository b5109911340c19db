/*
 * The hash table of joins and aggregates. It assigns consecutive ids from 0 to distinct keys, a
 * batch at a time. Nulls are equal to each other.
 */
#ifndef YZ_EXEC_RUNTIME_HASH_TABLE_H
#define YZ_EXEC_RUNTIME_HASH_TABLE_H

#include "postgres.h"

#include "exec/runtime/group_ids.h"

/* One column of the key. */
typedef struct YzHashKeyDesc {
    YzType type;
    Oid equality_operator; /* hashable, or InvalidOid to compare the stored bytes */
    Oid collation;
} YzHashKeyDesc;

typedef struct YzHashTable YzHashTable;

/*
 * Creates an empty table in the current memory context, with a key of `column_count` `columns`.
 * With no columns, all rows have the same key.
 */
YzHashTable *yz_hash_table_create(const YzHashKeyDesc *columns, int column_count);

/* Removes all keys from `table`, and frees their memory. */
void yz_hash_table_reset(YzHashTable *table);

/* Returns the number of distinct keys in `table`. */
uint32 yz_hash_table_get_key_count(const YzHashTable *table);

/* Returns the memory that `table` uses, excluding unused entries. */
Size yz_hash_table_get_memory_bytes(const YzHashTable *table);

/*
 * Returns the id of the key in each of the `row_count` rows of `keys`, which has a vector per key
 * column. A key that is not in `table` is added if `should_insert`, and otherwise gets YZ_NO_GROUP.
 * The result is allocated in `arena`.
 */
YzGroupIds yz_hash_table_lookup(YzHashTable *table, YzArena *arena, const YzVector *const *keys,
                                uint32 row_count, bool should_insert);

/*
 * Returns a hash for each of the `row_count` rows of `keys`, which has a vector per key column.
 * Keys that are equal in `table` have equal hashes.
 */
const uint32 *yz_hash_table_compute_hashes(YzHashTable *table, YzArena *arena,
                                           const YzVector *const *keys, uint32 row_count);

/*
 * Returns column `column_index` of the `key_count` keys from id `first_id` on, as each was first
 * inserted. The result is valid until `arena` or `table` is reset.
 */
const YzVector *yz_hash_table_get_key_column(const YzHashTable *table, YzArena *arena,
                                             int column_index, uint32 first_id, uint32 key_count);

#endif
