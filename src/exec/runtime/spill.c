/*
 * Recursive hash partitioning. The rows written while one input is read, whether the child node or
 * a partition, go to PARTITION_COUNT new partitions one level deeper. The depth is mixed into the
 * hash, so each level divides the rows differently. Partitions are read depth first.
 *
 * A partition's file is a sequence of batches, each a row count and then the columns; see
 * ColumnHeader. After an error, the resource owner closes and deletes the files.
 */
#include "postgres.h"

#include "base/compat.h"
#include "commands/tablespace.h"
#include "common/hashfn.h"
#include "exec/runtime/spill.h"
#include "miscadmin.h"
#include "storage/buffile.h"
#include "utils/datum.h"

static constexpr int PARTITION_COUNT = 32;

typedef struct Partition {
    BufFile *file; /* nullptr while empty */
    int64 batch_count;
    int depth;
} Partition;

/*
 * Followed by an int64 per row and, if `has_nulls`, a flag per row. For unscaled pass-by-reference
 * values the int64 is the size, and `value_bytes` bytes of MAXALIGNed values come last.
 */
typedef struct ColumnHeader {
    Size value_bytes;
    int32 scale;
    int32 has_nulls;
} ColumnHeader;

struct YzSpill {
    const YzType *types;
    int column_count;
    MemoryContext context;
    YzArena *read_arena;

    /* A stack of the partitions that have not been read. */
    List *pending_partitions;
    Partition *write_partitions[PARTITION_COUNT]; /* also pending; element 0 is nullptr if none */
    Partition current;                            /* the partition being read */
    int64 read_batch_count;
    int64 written_bytes;
};

YzSpill *yz_spill_create(const YzType *types, int column_count)
{
    YzSpill *spill = palloc0(sizeof(YzSpill));

    spill->types = types;
    spill->column_count = column_count;
    spill->context = CurrentMemoryContext;
    spill->read_arena = yz_arena_create();
    return spill;
}

void yz_spill_reset(YzSpill *spill)
{
    while (yz_spill_next_partition(spill))
        continue;
}

void yz_spill_repartition(YzSpill *spill)
{
    if (spill->write_partitions[0] != nullptr)
        return;

    MemoryContext old_context = MemoryContextSwitchTo(spill->context);

    PrepareTempTablespaces();
    for (int i = 0; i < PARTITION_COUNT; i++) {
        spill->write_partitions[i] = palloc0(sizeof(Partition));
        spill->write_partitions[i]->depth = spill->current.depth + 1;
        spill->pending_partitions = lappend(spill->pending_partitions, spill->write_partitions[i]);
    }
    MemoryContextSwitchTo(old_context);
}

static void write_bytes(YzSpill *spill, BufFile *file, const void *bytes, Size size)
{
    BufFileWrite(file, unconstify(void *, bytes), size);
    spill->written_bytes += (int64)size;
}

static bool is_stored_by_reference(const YzType *type, int scale)
{
    return !type->by_value && scale == YZ_UNSCALED;
}

static void write_column(YzSpill *spill, BufFile *file, YzArena *arena, const YzType *type,
                         const YzVector *vector)
{
    static const char padding[MAXIMUM_ALIGNOF];
    ColumnHeader header = {0, yz_vector_is_scaled(vector) ? vector->scale : YZ_UNSCALED,
                           vector->nulls != nullptr};
    const int64 *values = yz_vector_get_int64s(arena, vector);
    int64 *sizes = nullptr;

    if (is_stored_by_reference(type, header.scale)) {
        sizes = YZ_ZEROS(arena, int64, vector->row_count);
        for (uint32 i = 0; i < vector->row_count; i++) {
            if (!yz_vector_is_null(vector, i))
                sizes[i] = (int64)datumGetSize((Datum)values[i], false, type->length);
            header.value_bytes += MAXALIGN(sizes[i]);
        }
    }
    write_bytes(spill, file, &header, sizeof(header));
    write_bytes(spill, file, sizes != nullptr ? sizes : values, sizeof(int64) * vector->row_count);
    if (header.has_nulls)
        write_bytes(spill, file, vector->nulls, vector->row_count);
    for (uint32 i = 0; sizes != nullptr && i < vector->row_count; i++) {
        write_bytes(spill, file, DatumGetPointer((Datum)values[i]), sizes[i]);
        write_bytes(spill, file, padding, MAXALIGN(sizes[i]) - sizes[i]);
    }
}

static void write_batch(YzSpill *spill, Partition *partition, YzBatch *batch,
                        const uint32 *selection, uint32 row_count)
{
    Assert(row_count > 0 && row_count <= batch->row_count);

    if (partition->file == nullptr) {
        MemoryContext old_context = MemoryContextSwitchTo(spill->context);

        partition->file = BufFileCreateTemp(false);
        MemoryContextSwitchTo(old_context);
    }
    partition->batch_count++;
    write_bytes(spill, partition->file, &row_count, sizeof(row_count));
    for (int i = 0; i < spill->column_count; i++)
        write_column(
            spill, partition->file, batch->arena, &spill->types[i],
            yz_vector_gather(batch->arena, yz_batch_get_column(batch, i), selection, row_count));
}

void yz_spill_write(YzSpill *spill, YzBatch *batch, const uint32 *hashes)
{
    Assert(batch->column_count >= spill->column_count);

    uint8 *partition_by_row = YZ_ARRAY(batch->arena, uint8, batch->row_count);
    uint32 *selection = YZ_ARRAY(batch->arena, uint32, batch->row_count);
    uint32 sizes[PARTITION_COUNT] = {};
    uint32 ends[PARTITION_COUNT] = {};

    yz_spill_repartition(spill);

    /* A counting sort of the row indexes by partition. */
    for (uint32 i = 0; i < batch->row_count; i++) {
        partition_by_row[i] = murmurhash32(hashes[i] + spill->current.depth) % PARTITION_COUNT;
        sizes[partition_by_row[i]]++;
    }
    for (int i = 1; i < PARTITION_COUNT; i++)
        ends[i] = ends[i - 1] + sizes[i - 1];
    for (uint32 i = 0; i < batch->row_count; i++)
        selection[ends[partition_by_row[i]]++] = i;
    for (int i = 0; i < PARTITION_COUNT; i++) {
        if (sizes[i] > 0)
            write_batch(spill, spill->write_partitions[i], batch, selection + ends[i] - sizes[i],
                        sizes[i]);
    }
}

bool yz_spill_next_partition(YzSpill *spill)
{
    if (spill->current.file != nullptr)
        BufFileClose(spill->current.file);
    spill->current = (Partition){};
    spill->write_partitions[0] = nullptr;
    if (spill->pending_partitions == NIL)
        return false;

    spill->current = *(Partition *)llast(spill->pending_partitions);
    pfree(llast(spill->pending_partitions));
    spill->pending_partitions = list_delete_last(spill->pending_partitions);
    yz_spill_rewind(spill);
    return true;
}

int yz_spill_get_depth(const YzSpill *spill)
{
    return spill->current.depth;
}

void yz_spill_rewind(YzSpill *spill)
{
    spill->read_batch_count = 0;
    if (spill->current.file != nullptr && BufFileSeek(spill->current.file, 0, 0, SEEK_SET) != 0)
        ereport(ERROR, errcode_for_file_access(),
                errmsg("could not rewind temporary file of a hash partition"));
}

static void *read_bytes(YzSpill *spill, Size size)
{
    void *bytes = yz_arena_alloc(spill->read_arena, size);

    BufFileReadExact(spill->current.file, bytes, size);
    return bytes;
}

static const YzVector *read_column(YzSpill *spill, const YzType *type, uint32 row_count)
{
    const ColumnHeader *header = read_bytes(spill, sizeof(ColumnHeader));
    int64 *values = read_bytes(spill, sizeof(int64) * row_count);
    const uint8 *nulls = header->has_nulls ? read_bytes(spill, row_count) : nullptr;
    YzVector *vector = yz_make_flat_vector(spill->read_arena, type->kind, row_count, values, nulls);

    vector->scale = header->scale;
    if (is_stored_by_reference(type, header->scale)) {
        const char *next_value = read_bytes(spill, header->value_bytes);

        for (uint32 i = 0; i < row_count; i++) {
            Size size = MAXALIGN(values[i]);

            values[i] = (int64)PointerGetDatum(next_value);
            next_value += size;
        }
    }
    return vector;
}

YzBatch *yz_spill_read(YzSpill *spill)
{
    Assert(spill->read_batch_count <= spill->current.batch_count);

    if (spill->read_batch_count == spill->current.batch_count)
        return nullptr;
    CHECK_FOR_INTERRUPTS();
    spill->read_batch_count++;
    yz_arena_reset(spill->read_arena);

    uint32 row_count = *(uint32 *)read_bytes(spill, sizeof(uint32));
    YzBatch *batch = yz_batch_create(spill->read_arena, row_count, spill->column_count);

    for (int i = 0; i < spill->column_count; i++)
        batch->columns[i] = read_column(spill, &spill->types[i], row_count);
    return batch;
}

int64 yz_spill_get_written_bytes(const YzSpill *spill)
{
    return spill->written_bytes;
}
