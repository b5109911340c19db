/*
 * Keys are stored as fixed-size entries in insertion order, and a key's id is its entry index. Two
 * indexes map keys to entries:
 *
 * - The hash index uses open addressing with linear probing, and prefetches buckets and entries.
 * - The direct index is an array indexed by key. It serves a single integer column of small range.
 *
 * Each batch uses one of them, which first adds the entries that were inserted through the other.
 * Where a batch has few combinations of codes, a perfect hash reduces it to one lookup for each.
 */
#include "postgres.h"

#include "base/compat.h"
#include "exec/expr/comparison.h"
#include "exec/runtime/hash_table.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

static constexpr int INITIAL_BUCKET_COUNT = 256;
static constexpr int PREFETCH_DISTANCE = 16;

/* The size limit of the direct index: a base, plus an allowance for each row looked up. */
static constexpr int BASE_DIRECT_ENTRIES = 65536;
static constexpr int DIRECT_ENTRIES_PER_ROW = 32;

typedef enum KeyMethod {
    COMPARE_INT64,
    COMPARE_BYTES,
    COMPARE_WITH_OPERATOR
} KeyMethod;

typedef struct KeyColumn {
    YzType type;
    KeyMethod method;
    Oid collation;
    FmgrInfo hash_function;
    FmgrInfo equality_function;
} KeyColumn;

typedef struct Bucket {
    uint32 hash;
    uint32 entry_index_plus_one; /* 0 if the bucket is empty */
} Bucket;

struct YzHashTable {
    int column_count;
    KeyColumn *columns;
    bool has_only_int64_keys;
    MemoryContext context;

    /* An entry is `stride` Datums: one per column, 0 for null, and then a null bitmap. */
    int stride;
    Datum *entries;
    uint32 entry_count;
    Size capacity;        /* in entries */
    YzArena *value_arena; /* pass-by-reference key values */

    /* The hash index, which covers the first `hashed_count` entries. */
    Bucket *buckets;
    Size bucket_mask;
    uint32 hashed_count;

    /*
     * The direct index, which covers the first `direct_count` entries. Element `key - direct_base`
     * holds the entry index plus one, or 0. Two more elements follow the first `direct_size`: a 0
     * for keys out of range, and the element of the null key.
     */
    uint32 *direct_index;
    int64 direct_base;
    Size direct_size;
    uint32 direct_count;
    int64 min_key;
    int64 max_key;
    Size lookup_count; /* rows looked up with a single integer key */
};

static void init_key_column(KeyColumn *column, const YzHashKeyDesc *desc)
{
    Oid left;
    Oid right;

    column->type = desc->type;
    column->collation = desc->collation;
    column->method = desc->type.by_value ? COMPARE_INT64 : COMPARE_BYTES;
    if (!OidIsValid(desc->equality_operator) || yz_equality_is_int64(desc->equality_operator))
        return;
    op_input_types(desc->equality_operator, &left, &right);
    if (yz_get_operator_strategy(desc->equality_operator) == BTEqualStrategyNumber &&
        yz_equality_is_bytewise(left, desc->collation))
        return;
    if (!get_op_hash_functions(desc->equality_operator, &left, &right))
        elog(ERROR, "could not find hash function for hash operator %u", desc->equality_operator);
    column->method = COMPARE_WITH_OPERATOR;
    fmgr_info(left, &column->hash_function);
    fmgr_info(get_opcode(desc->equality_operator), &column->equality_function);
}

YzHashTable *yz_hash_table_create(const YzHashKeyDesc *columns, int column_count)
{
    Assert(column_count >= 0);

    YzHashTable *table = palloc0(sizeof(YzHashTable));

    table->column_count = column_count;
    table->stride = column_count + (column_count / 64) + 1;
    table->columns = palloc0(sizeof(KeyColumn) * column_count);
    table->has_only_int64_keys = true;
    for (int i = 0; i < column_count; i++) {
        init_key_column(&table->columns[i], &columns[i]);
        table->has_only_int64_keys &= table->columns[i].method == COMPARE_INT64;
    }
    table->context =
        AllocSetContextCreate(CurrentMemoryContext, "yezzey keys", ALLOCSET_DEFAULT_SIZES);
    yz_hash_table_reset(table);
    return table;
}

static void *allocate_zeroed(YzHashTable *table, Size size)
{
    return MemoryContextAllocExtended(table->context, size, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
}

void yz_hash_table_reset(YzHashTable *table)
{
    MemoryContextReset(table->context);

    MemoryContext old_context = MemoryContextSwitchTo(table->context);

    table->entry_count = 0;
    table->capacity = INITIAL_BUCKET_COUNT / 2;
    table->entries = palloc(sizeof(Datum) * table->stride * table->capacity);
    table->value_arena = yz_arena_create();
    table->buckets = palloc0(sizeof(Bucket) * INITIAL_BUCKET_COUNT);
    table->bucket_mask = INITIAL_BUCKET_COUNT - 1;
    table->hashed_count = 0;
    table->direct_index = nullptr;
    table->direct_size = 0;
    table->direct_count = 0;
    table->min_key = PG_INT64_MAX;
    table->max_key = PG_INT64_MIN;
    table->lookup_count = 0;
    MemoryContextSwitchTo(old_context);
}

uint32 yz_hash_table_get_key_count(const YzHashTable *table)
{
    return table->entry_count;
}

Size yz_hash_table_get_memory_bytes(const YzHashTable *table)
{
    /* Entries that were never written are not resident. */
    return MemoryContextMemAllocated(table->context, true) -
           (sizeof(Datum) * table->stride * (table->capacity - table->entry_count));
}

static inline uint64 mix_hash(uint64 hash, uint64 value)
{
    uint128 product = (uint128)(hash ^ value) * UINT64CONST(0x9E3779B97F4A7C15);

    return (uint64)product ^ (uint64)(product >> 64);
}

static inline Size get_value_size(const YzType *type, Datum value)
{
    if (type->length == -1)
        return VARSIZE(DatumGetPointer(value));
    return type->length > 0 ? (Size)type->length : strlen(DatumGetCString(value));
}

/* Several times faster than hash_bytes, which would be most of the cost of grouping by text. */
static inline uint64 hash_value_bytes(const char *bytes, Size size)
{
    uint64 hash = size;
    uint64 value = 0;

    if (size < sizeof(value)) {
        for (Size i = 0; i < size; i++)
            value = (value << BITS_PER_BYTE) | (uint8)bytes[i];
        return value;
    }
    for (Size i = 0; i + sizeof(value) < size; i += sizeof(value)) {
        memcpy(&value, bytes + i, sizeof(value));
        hash = mix_hash(hash, value);
    }
    memcpy(&value, bytes + size - sizeof(value), sizeof(value));
    return mix_hash(hash, value);
}

/* Returns the rows of `keys` in the layout of the table's entries. */
static Datum *form_entries(const YzHashTable *table, YzArena *arena, const YzVector *const *keys,
                           uint32 row_count)
{
    const Size stride = table->stride;
    Datum *entries = YZ_ZEROS(arena, Datum, stride * row_count);

    for (int column_index = 0; column_index < table->column_count; column_index++) {
        const Datum *values = yz_vector_get_datums(arena, keys[column_index]);
        const uint8 *nulls = keys[column_index]->nulls;

        Assert(keys[column_index]->row_count == row_count);

        for (uint32 i = 0; i < row_count; i++)
            entries[(i * stride) + column_index] = values[i];
        for (uint32 i = 0; nulls != nullptr && i < row_count; i++) {
            entries[(i * stride) + column_index] &= (Datum)nulls[i] - 1;
            entries[(i * stride) + table->column_count + (column_index / 64)] |=
                (Datum)nulls[i] << (column_index % 64);
        }
    }
    return entries;
}

static inline bool is_key_null(const YzHashTable *table, const Datum *entry, int column_index)
{
    return (entry[table->column_count + (column_index / 64)] >> (column_index % 64)) & 1;
}

static uint32 *hash_entries(YzHashTable *table, YzArena *arena, const Datum *entries,
                            uint32 row_count)
{
    const Size stride = table->stride;
    uint64 *hashes = YZ_ZEROS(arena, uint64, row_count);
    uint32 *folded = YZ_ARRAY(arena, uint32, row_count);

    for (int column_index = 0; column_index < table->column_count; column_index++) {
        KeyColumn *column = &table->columns[column_index];

        for (uint32 i = 0; column->method == COMPARE_INT64 && i < row_count; i++)
            hashes[i] = mix_hash(hashes[i], entries[(i * stride) + column_index]);
        for (uint32 i = 0; column->method != COMPARE_INT64 && i < row_count; i++) {
            const Datum *entry = entries + (i * stride);
            Datum value = entry[column_index];

            if (is_key_null(table, entry, column_index))
                value = 1;
            else if (column->method == COMPARE_BYTES)
                value =
                    hash_value_bytes(DatumGetPointer(value), get_value_size(&column->type, value));
            else
                value = DatumGetUInt32(
                    FunctionCall1Coll(&column->hash_function, column->collation, value));
            hashes[i] = mix_hash(hashes[i], value);
        }
    }
    for (uint32 i = 0; i < row_count; i++)
        folded[i] = (hashes[i] * UINT64CONST(0xD6E8FEB86659FD93)) >> 32;
    return folded;
}

const uint32 *yz_hash_table_compute_hashes(YzHashTable *table, YzArena *arena,
                                           const YzVector *const *keys, uint32 row_count)
{
    MemoryContext old_context = MemoryContextSwitchTo(arena->context);
    uint32 *hashes =
        hash_entries(table, arena, form_entries(table, arena, keys, row_count), row_count);

    MemoryContextSwitchTo(old_context);
    return hashes;
}

/* Compares two non-null values whose Datums are not identical. */
static bool are_different_datums_equal(KeyColumn *column, Datum a, Datum b)
{
    if (column->method == COMPARE_INT64)
        return false;
    if (column->method == COMPARE_WITH_OPERATOR)
        return DatumGetBool(FunctionCall2Coll(&column->equality_function, column->collation, a, b));

    Size size = get_value_size(&column->type, a);

    return size == get_value_size(&column->type, b) &&
           memcmp(DatumGetPointer(a), DatumGetPointer(b), size) == 0;
}

static inline bool are_entries_equal(YzHashTable *table, const Datum *a, const Datum *b)
{
    Datum difference = 0;

    for (int i = table->has_only_int64_keys ? 0 : table->column_count; i < table->stride; i++)
        difference |= a[i] ^ b[i];
    if (table->has_only_int64_keys || difference != 0)
        return difference == 0;
    for (int i = 0; i < table->column_count; i++) {
        if (a[i] != b[i] && !are_different_datums_equal(&table->columns[i], a[i], b[i]))
            return false;
    }
    return true;
}

static void reserve_entries(YzHashTable *table, uint32 added_count)
{
    if ((Size)table->entry_count + added_count <= table->capacity)
        return;
    if (table->entry_count > PG_UINT32_MAX / 4)
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("number of distinct keys in a hash table (%u) exceeds the maximum of %u",
                       table->entry_count, PG_UINT32_MAX / 4),
                errhint("Reduce work_mem so that the hash table spills to disk."));
    table->capacity = Max(table->capacity * 2, (Size)table->entry_count + added_count);
    table->entries = repalloc_huge(table->entries, sizeof(Datum) * table->stride * table->capacity);
}

static inline void insert_bucket(Bucket *buckets, Size mask, Bucket bucket)
{
    Size bucket_index = bucket.hash & mask;

    while (buckets[bucket_index].entry_index_plus_one != 0)
        bucket_index = (bucket_index + 1) & mask;
    buckets[bucket_index] = bucket;
}

static inline bool should_grow_buckets(const YzHashTable *table)
{
    return table->hashed_count >= table->bucket_mask / 8 * 5;
}

static pg_noinline void grow_buckets(YzHashTable *table)
{
    const Size old_bucket_count = table->bucket_mask + 1;
    const Size mask = (old_bucket_count * 2) - 1;
    Bucket *buckets = allocate_zeroed(table, sizeof(Bucket) * old_bucket_count * 2);

    for (Size i = 0; i < old_bucket_count; i++) {
        if (table->buckets[i].entry_index_plus_one != 0)
            insert_bucket(buckets, mask, table->buckets[i]);
    }
    pfree(table->buckets);
    table->buckets = buckets;
    table->bucket_mask = mask;
}

/* Adds to the hash index the entries that were inserted through the direct index. */
static void sync_hash_index(YzHashTable *table, YzArena *arena)
{
    Assert(table->hashed_count <= table->entry_count);

    const uint32 missing_count = table->entry_count - table->hashed_count;
    const uint32 *hashes = hash_entries(
        table, arena, table->entries + ((Size)table->hashed_count * table->stride), missing_count);

    for (uint32 i = 0; i < missing_count; i++) {
        insert_bucket(table->buckets, table->bucket_mask,
                      (Bucket){hashes[i], ++table->hashed_count});
        if (should_grow_buckets(table))
            grow_buckets(table);
    }
}

/* Copies `entry` into the table, links it from the empty `bucket`, and returns its index. */
static uint32 add_entry(YzHashTable *table, Bucket *bucket, uint32 hash, const Datum *entry)
{
    Datum *stored = table->entries + ((Size)table->entry_count * table->stride);

    for (int i = 0; i < table->stride; i++)
        stored[i] = entry[i];
    for (int i = 0; !table->has_only_int64_keys && i < table->column_count; i++) {
        if (!table->columns[i].type.by_value && !is_key_null(table, entry, i))
            stored[i] = yz_copy_datum(table->value_arena, &table->columns[i].type, entry[i]);
    }
    *bucket = (Bucket){hash, ++table->entry_count};
    table->hashed_count++;
    if (should_grow_buckets(table))
        grow_buckets(table);
    return table->entry_count - 1;
}

static uint32 *lookup_by_hash(YzHashTable *table, YzArena *arena, const YzVector *const *keys,
                              uint32 row_count, bool should_insert)
{
    const Size stride = table->stride;
    const Datum *entries = form_entries(table, arena, keys, row_count);
    const uint32 *hashes = hash_entries(table, arena, entries, row_count);
    uint32 *ids = YZ_ARRAY(arena, uint32, row_count);

    sync_hash_index(table, arena);
    for (uint32 i = 0; i < row_count; i++) {
        const Datum *entry = entries + (i * stride);
        Bucket *bucket;

        if (i + (2 * PREFETCH_DISTANCE) < row_count) {
            bucket = &table->buckets[hashes[i + PREFETCH_DISTANCE] & table->bucket_mask];
            __builtin_prefetch(table->entries +
                               ((Max(bucket->entry_index_plus_one, 1) - 1) * stride));
            __builtin_prefetch(
                &table->buckets[hashes[i + (2 * PREFETCH_DISTANCE)] & table->bucket_mask]);
        }
        for (Size bucket_index = hashes[i];; bucket_index++) {
            bucket = &table->buckets[bucket_index & table->bucket_mask];
            if (bucket->entry_index_plus_one == 0 ||
                (bucket->hash == hashes[i] &&
                 are_entries_equal(
                     table, table->entries + ((bucket->entry_index_plus_one - 1) * stride), entry)))
                break;
        }
        if (bucket->entry_index_plus_one == 0 && should_insert)
            ids[i] = add_entry(table, bucket, hashes[i], entry);
        else
            ids[i] = bucket->entry_index_plus_one - 1;
    }
    return ids;
}

/* Makes the direct index cover min_key to max_key. Returns false if it would be too large. */
static bool resize_direct_index(YzHashTable *table)
{
    int128 low = table->min_key;
    int128 high = table->max_key;
    int128 old_end = (int128)table->direct_base + table->direct_size;
    Size max_size = Min(BASE_DIRECT_ENTRIES + (table->lookup_count * DIRECT_ENTRIES_PER_ROW),
                        get_hash_memory_limit() / 2 / sizeof(uint32));

    if (low > high)
        return false;
    if (table->direct_index != nullptr) {
        if (low >= table->direct_base && high < old_end)
            return true;

        /* Grow by half at least, so that a moving range does not copy the index for each batch. */
        int128 margin = table->direct_size / 2;

        low = low < table->direct_base ? low - margin : table->direct_base;
        high = high >= old_end ? high + margin : old_end - 1;
    } else {
        int128 margin = (high - low) / 64;

        low -= margin;
        high += margin;
    }
    if (high - low >= max_size || low < PG_INT64_MIN || high > PG_INT64_MAX)
        return false;

    Size size = (Size)(high - low + 1);
    uint32 *direct_index = allocate_zeroed(table, sizeof(uint32) * (size + 2));

    if (table->direct_index != nullptr) {
        memcpy(direct_index + (table->direct_base - (int64)low), table->direct_index,
               sizeof(uint32) * table->direct_size);
        direct_index[size + 1] = table->direct_index[table->direct_size + 1];
        pfree(table->direct_index);
    }
    table->direct_index = direct_index;
    table->direct_base = (int64)low;
    table->direct_size = size;
    return true;
}

static inline Size get_direct_offset(const YzHashTable *table, int64 value, bool isnull)
{
    Size offset = (Size)value - (Size)table->direct_base;

    return isnull ? table->direct_size + 1 : Min(offset, table->direct_size);
}

/* Writes the id of each key, or YZ_NO_GROUP, to `ids`. Returns whether every key was found. */
YZ_KERNEL static bool probe_direct_index(const YzHashTable *source, const int64 *values,
                                         const uint8 *nulls, uint32 row_count, uint32 *restrict ids)
{
    const YzHashTable table = *source;
    uint32 has_missing = 0;

    for (uint32 i = 0; i < row_count; i++)
        ids[i] =
            table.direct_index[get_direct_offset(&table, values[i], nulls != nullptr && nulls[i])] -
            1;
    for (uint32 i = 0; i < row_count; i++)
        has_missing |= ids[i] == YZ_NO_GROUP;
    return has_missing == 0;
}

/* Looks up a single integer `key` without hashing. Returns nullptr if the keys are too sparse. */
static uint32 *try_lookup_direct(YzHashTable *table, YzArena *arena, const YzVector *key,
                                 bool should_insert)
{
    Assert(table->column_count == 1 && table->has_only_int64_keys);
    Assert(!should_insert || (Size)table->entry_count + key->row_count <= table->capacity);

    const uint32 row_count = key->row_count;
    const int64 *values = yz_vector_get_int64s(arena, key);
    int64 min;
    int64 max;

    table->lookup_count += row_count;
    if (should_insert && yz_int64s_get_min_max(values, key->nulls, row_count, &min, &max)) {
        table->min_key = Min(table->min_key, min);
        table->max_key = Max(table->max_key, max);
    }
    if (!resize_direct_index(table))
        return nullptr;
    while (table->direct_count < table->entry_count) {
        const Datum *entry = table->entries + ((Size)table->direct_count * table->stride);

        table->direct_index[get_direct_offset(table, (int64)entry[0], entry[1])] =
            ++table->direct_count;
    }

    uint32 *ids = YZ_ARRAY(arena, uint32, row_count);

    if (probe_direct_index(table, values, key->nulls, row_count, ids) || !should_insert)
        return ids;
    for (uint32 i = 0; i < row_count; i++) {
        const bool isnull = yz_vector_is_null(key, i);
        uint32 *entry_index_plus_one =
            &table->direct_index[get_direct_offset(table, values[i], isnull)];

        if (*entry_index_plus_one == 0) {
            Datum *entry = table->entries + ((Size)table->entry_count * table->stride);

            entry[0] = isnull ? (Datum)0 : (Datum)values[i];
            entry[1] = isnull;
            *entry_index_plus_one = ++table->entry_count;
        }
        ids[i] = *entry_index_plus_one - 1;
    }
    table->direct_count = table->entry_count;
    return ids;
}

static uint32 *lookup_keys(YzHashTable *table, YzArena *arena, const YzVector *const *keys,
                           uint32 row_count, bool should_insert)
{
    uint32 *ids = nullptr;

    reserve_entries(table, should_insert ? row_count : 0);
    if (table->column_count == 1 && table->has_only_int64_keys && keys[0]->kind == YZ_KIND_INT)
        ids = try_lookup_direct(table, arena, keys[0], should_insert);
    return ids != nullptr ? ids : lookup_by_hash(table, arena, keys, row_count, should_insert);
}

YzGroupIds yz_hash_table_lookup(YzHashTable *table, YzArena *arena, const YzVector *const *keys,
                                uint32 row_count, bool should_insert)
{
    Assert(row_count > 0);

    MemoryContext old_context = MemoryContextSwitchTo(arena->context);
    const YzVector **narrow_keys = YZ_ARRAY(arena, const YzVector *, table->column_count);
    YzGroupIds groups = {.row_count = row_count};

    for (int i = 0; i < table->column_count; i++)
        narrow_keys[i] = yz_vector_narrow(arena, keys[i]);

    /* With the direct index, a perfect hash is faster only if many rows share each bucket. */
    if (table->column_count != 1 || !table->has_only_int64_keys ||
        narrow_keys[0]->max_code < row_count / 4)
        groups.perfect_hash =
            yz_perfect_hash_create(arena, narrow_keys, table->column_count, row_count);
    if (groups.perfect_hash != nullptr)
        groups.group_id_by_bucket =
            lookup_keys(table, arena, groups.perfect_hash->values,
                        groups.perfect_hash->used_bucket_count, should_insert);
    else
        groups.group_id_by_row = lookup_keys(table, arena, keys, row_count, should_insert);
    MemoryContextSwitchTo(old_context);
    return groups;
}

const YzVector *yz_hash_table_get_key_column(const YzHashTable *table, YzArena *arena,
                                             int column_index, uint32 first_id, uint32 key_count)
{
    Assert(column_index >= 0 && column_index < table->column_count);
    Assert((Size)first_id + key_count <= table->entry_count);

    Datum *values = YZ_ARRAY(arena, Datum, key_count);
    uint8 *nulls = YZ_ARRAY(arena, uint8, key_count);

    for (Size i = 0; i < key_count; i++) {
        const Datum *entry = table->entries + ((first_id + i) * table->stride);

        values[i] = entry[column_index];
        nulls[i] = is_key_null(table, entry, column_index);
    }
    return yz_vector_from_datums(arena, &table->columns[column_index].type, key_count, values,
                                 nulls);
}
