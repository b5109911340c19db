/*
 * Rewrites small and mostly deleted stripes as fewer, full ones.
 *
 * 1. Plan: neighboring candidate stripes form merge sets whose live rows fit in about one stripe.
 * 2. For each set, list the rows that are not in a delete bitmap, and sort them by row number,
 *    since the stripes of concurrent writers overlap. Rows that only have a tombstone are kept.
 * 3. Copy the rows to a new stripe under the same numbers, and delete the old stripes' catalog
 *    rows.
 *
 * Each input stripe is read in ascending order, one decoded block at a time. If the blocks of
 * overlapping inputs exceed yezzey.block_cache_size, the least recently used are freed.
 */
#include "maintenance/merge.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "lib/ilist.h"

#include "am/base/datum.h"
#include "am/base/metapage.h"
#include "am/base/relation_kind.h"
#include "am/base/settings.h"
#include "am/base/write_counter.h"
#include "am/stripe/stripe_metadata.h"
#include "am/write/stripe_writer.h"
#include "base/arena.h"
#include "base/fault_injection.h"
#include "base/temp_context.h"
#include "bgworker/progress.h"
#include "catalog/snapshot_age.h"
#include "maintenance/compaction_common.h"
#include "smgr/segment_file.h"

/* A stripe is small if its live rows fill less than this fraction of a full one. */
static constexpr double SMALL_FILL_FRACTION = 0.25;

/* Limits the work of YZ_MERGE_INCREMENTAL. */
static constexpr int MAX_SETS_PER_CYCLE = 4;

typedef struct MergeThresholds {
    double deleted_fraction; /* from which a stripe is rewritten even alone */
    int min_stripe_count;    /* of a set that has only small stripes */
} MergeThresholds;

static const MergeThresholds thresholds[] = {[YZ_MERGE_INCREMENTAL] = {0.25, 8},
                                             [YZ_MERGE_FULL] = {0.05, 2}};

typedef struct LiveRow {
    int64 row;
    uint32 position;
    int32 stripe_index; /* in the merge set */
} LiveRow;

/* The read position in one input stripe. */
typedef struct MergeInput {
    const YzStripeTuple *stripe_tuple;
    int32 remaining_row_count;
    YzStripeMetadata *metadata; /* nullptr unless a block is loaded */
    dlist_node lru_link;
    Size memory_bytes;

    /* The loaded block, which has the positions [start_position, end_position). */
    MemoryContext block_context;
    uint32 start_position;
    uint32 end_position;
    YzVector **vectors; /* by column number; nullptr for a column that is not stored */
} MergeInput;

typedef struct MergeReader {
    Relation rel;
    MemoryContext context;
    YzArena *decode_arena;
    dlist_head loaded_inputs; /* most recently used first */
    Size memory_bytes;
    Datum *values;
    bool *nulls;
} MergeReader;

static int32 get_live_row_count(const YzStripe *stripe)
{
    return stripe->row_count - stripe->deleted_row_count;
}

/* Returns the fraction of a full stripe that the live rows of `stripe` would fill. */
static double get_fill_fraction(const YzStripe *stripe)
{
    double size_fraction = Max((double)stripe->bytes / YZ_STRIPE_MAX_BYTES,
                               (double)(stripe->block_count - 1) / YZ_STRIPE_MAX_BLOCKS);

    return Max((double)stripe->row_count / YZ_STRIPE_MAX_ROWS, size_fraction) *
           get_live_row_count(stripe) / stripe->row_count;
}

static bool is_sparse(const YzStripe *stripe, YzMergeMode mode)
{
    if (mode == YZ_MERGE_FULL && get_fill_fraction(stripe) < SMALL_FILL_FRACTION)
        return stripe->deleted_row_count > 0;
    return stripe->deleted_row_count >= stripe->row_count * thresholds[mode].deleted_fraction;
}

static const YzStripe *get_cell_stripe(const ListCell *cell)
{
    return &((const YzStripeTuple *)lfirst(cell))->stripe;
}

/*
 * Removes stripes that make up more than half of `merge_set`, unless they are sparse. Rewriting a
 * large stripe for each small addition would make the total work quadratic.
 */
static List *remove_dominant_stripes(List *merge_set, YzMergeMode mode)
{
    while (mode != YZ_MERGE_FULL && merge_set != NIL) {
        ListCell *largest = nullptr;
        ListCell *cell;
        double total_fill = 0;

        foreach (cell, merge_set) {
            total_fill += get_fill_fraction(get_cell_stripe(cell));
            if (!is_sparse(get_cell_stripe(cell), mode) &&
                (largest == nullptr || get_fill_fraction(get_cell_stripe(cell)) >
                                           get_fill_fraction(get_cell_stripe(largest))))
                largest = cell;
        }
        if (largest == nullptr || get_fill_fraction(get_cell_stripe(largest)) <= total_fill / 2)
            break;
        merge_set = list_delete_cell(merge_set, largest);
    }
    return merge_set;
}

static List *append_if_eligible(List *merge_sets, List *merge_set, YzMergeMode mode)
{
    bool has_sparse = false;
    ListCell *cell;

    merge_set = remove_dominant_stripes(merge_set, mode);
    foreach (cell, merge_set)
        has_sparse |= is_sparse(get_cell_stripe(cell), mode);
    return has_sparse || list_length(merge_set) >= thresholds[mode].min_stripe_count
               ? lappend(merge_sets, merge_set)
               : merge_sets;
}

/* Returns a list of merge sets, each a list of YzStripeTuple. */
static List *plan_merge_sets(List *stripes, YzMergeMode mode)
{
    List *merge_sets = NIL;
    List *merge_set = NIL;
    double total_fill = 0;
    ListCell *cell;

    foreach (cell, stripes) {
        const YzStripe *stripe = get_cell_stripe(cell);

        if ((get_fill_fraction(stripe) >= SMALL_FILL_FRACTION && !is_sparse(stripe, mode)) ||
            !yz_compaction_can_move_rows(&((const YzStripeTuple *)lfirst(cell))->xacts))
            continue;
        if (merge_set != NIL &&
            (total_fill + get_fill_fraction(stripe) > 1 ||
             stripe->last_row - get_cell_stripe(list_head(merge_set))->first_row >=
                 YZ_STRIPE_MAX_SPAN)) {
            merge_sets = append_if_eligible(merge_sets, merge_set, mode);
            merge_set = NIL;
            total_fill = 0;
        }
        merge_set = lappend(merge_set, lfirst(cell));
        total_fill += get_fill_fraction(stripe);
    }
    return append_if_eligible(merge_sets, merge_set, mode);
}

static int compare_rows(const void *left, const void *right)
{
    int64 difference = ((const LiveRow *)left)->row - ((const LiveRow *)right)->row;

    return (difference > 0) - (difference < 0);
}

static LiveRow *list_live_rows(List *merge_set, int64 *row_count)
{
    int64 capacity = 0;
    ListCell *cell;

    foreach (cell, merge_set)
        capacity += get_live_row_count(get_cell_stripe(cell));

    LiveRow *rows = palloc(capacity * sizeof(LiveRow));

    *row_count = 0;
    foreach (cell, merge_set) {
        MemoryContext old_context = yz_push_temp_context();
        YzStripeRowIterator iterator = {yz_stripe_open(lfirst(cell), CurrentMemoryContext)};

        while (*row_count < capacity && yz_stripe_row_iterator_next(&iterator)) {
            if (!iterator.is_deleted)
                rows[(*row_count)++] =
                    (LiveRow){iterator.row, iterator.position, foreach_current_index(cell)};
        }
        yz_pop_temp_context(old_context);
    }
    qsort(rows, *row_count, sizeof(LiveRow), compare_rows);
    return rows;
}

static void prefetch_stripes(Relation rel, List *merge_set)
{
    ListCell *cell;

    foreach (cell, merge_set) {
        if (get_cell_stripe(cell)->bytes == 0)
            continue;

        YzChunk chunk = yz_stripe_get_chunk(rel, get_cell_stripe(cell));
        yz_smgr_prefetch(YZ_STORAGE_REF(rel, YZ_MAINTENANCE_IO),
                         &(YzChunkRange){&chunk, 0, yz_chunk_get_size(&chunk)}, 1);
    }
}

static void unload_input(MergeReader *reader, MergeInput *input)
{
    Assert(input->metadata != nullptr);
    MemoryContextDelete(input->metadata->context);
    dlist_delete(&input->lru_link);
    reader->memory_bytes -= input->memory_bytes;
    *input = (MergeInput){.stripe_tuple = input->stripe_tuple,
                          .remaining_row_count = input->remaining_row_count};
}

/* Reads all stored columns of `block` in one round trip, and decodes them into `input`. */
static void decode_block(MergeReader *reader, MergeInput *input, int block)
{
    TupleDesc desc = RelationGetDescr(reader->rel);
    bool is_columnar = yz_is_column_relation(reader->rel);
    int last_column = is_columnar ? desc->natts : YZ_WHOLE_ROW_COLUMN;
    AttrNumber *columns = palloc((last_column + 1) * sizeof(AttrNumber));
    int column_count = 0;

    input->vectors =
        MemoryContextAllocZero(input->block_context, (last_column + 1) * sizeof(YzVector *));
    for (int column = is_columnar ? 1 : YZ_WHOLE_ROW_COLUMN; column <= last_column; column++) {
        if (yz_stripe_has_column(input->metadata, desc, (AttrNumber)column))
            columns[column_count++] = (AttrNumber)column;
    }
    if (column_count == 0)
        return;

    YzChunk chunk = yz_stripe_get_chunk(reader->rel, &input->stripe_tuple->stripe);
    YzChunkRange *ranges = palloc(column_count * sizeof(YzChunkRange));
    YzAllocator allocator = yz_make_context_allocator(input->block_context);

    for (int i = 0; i < column_count; i++) {
        ranges[i] =
            yz_stripe_get_chunk_range(input->metadata, &chunk, columns[i], block, block + 1);
        ranges[i].buffer = MemoryContextAllocHuge(CurrentMemoryContext, ranges[i].length);
    }
    yz_smgr_read(YZ_STORAGE_REF(reader->rel, YZ_MAINTENANCE_IO), ranges, column_count);
    for (int i = 0; i < column_count; i++) {
        YzVector *vector = MemoryContextAlloc(input->block_context, sizeof(YzVector));

        yz_arena_reset(reader->decode_arena);
        yz_stripe_decode_block(input->metadata, reader->rel, desc, columns[i], block,
                               ranges[i].buffer, &allocator,
                               yz_arena_get_allocator(reader->decode_arena), vector);
        input->vectors[columns[i]] = vector;
    }
}

/* Replaces the block of `input` with the one that contains `position`. */
static void load_block(MergeReader *reader, MergeInput *input, uint32 position)
{
    if (input->metadata == nullptr) {
        input->metadata = yz_stripe_open(input->stripe_tuple, reader->context);
        input->block_context = AllocSetContextCreate(input->metadata->context, "yezzey merge block",
                                                     ALLOCSET_SMALL_SIZES);
        dlist_push_head(&reader->loaded_inputs, &input->lru_link);
    }

    int block = yz_stripe_find_block(input->metadata, position);

    MemoryContextReset(input->block_context);
    input->start_position = yz_stripe_get_block_start(input->metadata, block);
    input->end_position = yz_stripe_get_block_start(input->metadata, block + 1);
    decode_block(reader, input, block);

    reader->memory_bytes -= input->memory_bytes;
    input->memory_bytes = MemoryContextMemAllocated(input->metadata->context, true);
    reader->memory_bytes += input->memory_bytes;
}

/* Frees the least recently used inputs beyond the memory limit, but never the most recent one. */
static void enforce_memory_limit(MergeReader *reader)
{
    while (reader->memory_bytes > (Size)yz_block_cache_kb * 1024 &&
           dlist_tail_node(&reader->loaded_inputs) != dlist_head_node(&reader->loaded_inputs))
        unload_input(reader, dlist_tail_element(MergeInput, lru_link, &reader->loaded_inputs));
}

/* Returns the row at `position` of `input`, in the current memory context. */
static YzRowImage *read_row(MergeReader *reader, MergeInput *input, uint32 position)
{
    TupleDesc desc = RelationGetDescr(reader->rel);

    Assert(position >= input->start_position);
    if (position >= input->end_position)
        load_block(reader, input, position);
    dlist_move_head(&reader->loaded_inputs, &input->lru_link);
    enforce_memory_limit(reader);

    uint32 row = position - input->start_position;
    const YzVector *images = input->vectors[YZ_WHOLE_ROW_COLUMN];

    if (images != nullptr) {
        const void *image = yz_vector_get_entry(images, yz_vector_get_code(images, row));

        yz_row_image_deform(image, desc, reader->values, reader->nulls);
    } else {
        for (int i = 0; i < desc->natts; i++) {
            const YzVector *vector = input->vectors[i + 1];

            reader->values[i] = vector != nullptr
                                    ? yz_vector_get_datum(vector, row, &reader->nulls[i])
                                    : getmissingattr(desc, i + 1, &reader->nulls[i]);
        }
    }
    return yz_row_image_form(desc, reader->values, reader->nulls);
}

static void copy_live_rows(Relation rel, List *merge_set, YzStripeWriter *writer)
{
    int column_count = RelationGetNumberOfAttributes(rel);
    MergeReader reader = {.rel = rel,
                          .context = CurrentMemoryContext,
                          .decode_arena = yz_arena_create_coalescing(),
                          .values = palloc(column_count * sizeof(Datum)),
                          .nulls = palloc(column_count * sizeof(bool))};
    MergeInput *inputs = palloc(list_length(merge_set) * sizeof(MergeInput));
    ListCell *cell;

    dlist_init(&reader.loaded_inputs);
    foreach (cell, merge_set)
        inputs[foreach_current_index(cell)] =
            (MergeInput){.stripe_tuple = lfirst(cell),
                         .remaining_row_count = get_live_row_count(get_cell_stripe(cell))};

    int64 row_count;
    const LiveRow *rows = list_live_rows(merge_set, &row_count);
    MemoryContext old_context = yz_push_temp_context();

    for (const LiveRow *row = rows; row < rows + row_count; row++) {
        MergeInput *input = &inputs[row->stripe_index];

        yz_stripe_writer_add(writer, rel, row->row, read_row(&reader, input, row->position));
        if (--input->remaining_row_count == 0)
            unload_input(&reader, input);
        MemoryContextReset(CurrentMemoryContext);
    }
    yz_pop_temp_context(old_context);
}

static void rewrite_stripes(Relation rel, List *merge_set)
{
    MemoryContext old_context = yz_push_temp_context();
    YzWriterOptions options = {
        .cid = GetCurrentCommandId(true), .moved = true, .io = YZ_MAINTENANCE_IO};
    YzStripeWriter *writer = yz_stripe_writer_create(rel, &options);
    ListCell *cell;

    prefetch_stripes(rel, merge_set);
    copy_live_rows(rel, merge_set, writer);
    yz_stripe_writer_finish(writer, rel);
    foreach (cell, merge_set) {
        yz_stripe_delete(lfirst(cell));
        yz_progress_advance(get_cell_stripe(cell)->bytes);
    }
    yz_pop_temp_context(old_context);
    yz_inject_fault("merge-written");
}

bool yz_merge_stripes(Relation rel, YzMergeMode mode)
{
    MemoryContext old_context = yz_push_temp_context();
    YzTableSnapshot table_snapshot = yz_compaction_begin_step(rel);
    List *merge_sets = plan_merge_sets(yz_table_snapshot_list_stripes(&table_snapshot), mode);
    bool has_work = merge_sets != NIL;
    int64 total_bytes = 0;
    ListCell *set_cell;
    ListCell *cell;

    if (mode != YZ_MERGE_FULL)
        merge_sets = list_truncate(merge_sets, MAX_SETS_PER_CYCLE);
    foreach (set_cell, merge_sets) {
        foreach (cell, lfirst(set_cell))
            total_bytes += get_cell_stripe(cell)->bytes;
    }
    if (has_work) {
        yz_progress_begin("merge", RelationGetRelid(rel), total_bytes);
        foreach (set_cell, merge_sets)
            rewrite_stripes(rel, lfirst(set_cell));
        yz_progress_end();
        yz_record_storage_change(table_snapshot.storage, YZ_CHANGE_COMPACTION);
        yz_write_counter_mark_written();
    }
    yz_compaction_end_step(&table_snapshot);
    yz_pop_temp_context(old_context);
    return has_work;
}
