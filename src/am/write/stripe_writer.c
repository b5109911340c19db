/*
 * Rows pass through three stages:
 * 1. They are staged as row images until they fill a block.
 * 2. The block is encoded column by column and appended to the pending stripe.
 * 3. When the stripe is full or the writer finishes, its blocks are reordered so that each column
 *    is contiguous, appended to a segment file as one chunk, and then entered in the catalogs.
 *
 * Staged rows and encoded blocks are in spill buffers. A write that finishes below the delta
 * thresholds goes to the delta store instead, so rows stay staged until one of those is exceeded.
 */
#include "am/write/stripe_writer.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "am/base/datum.h"
#include "am/base/metapage.h"
#include "am/base/relation_kind.h"
#include "am/base/settings.h"
#include "am/catalog/options.h"
#include "am/catalog/stripes.h"
#include "am/write/spill_buffer.h"
#include "base/bitmap.h"
#include "base/compat.h"
#include "base/fault_injection.h"
#include "base/interrupt.h"
#include "base/random.h"
#include "base/temp_context.h"
#include "format/encode.h"
#include "smgr/segment_file.h"

/* Block limits in bytes of row images. Row blocks are small because each lookup decodes one. */
static constexpr int COLUMN_BLOCK_BYTES = 8 << 20;
static constexpr int ROW_BLOCK_BYTES = 32 << 10;

/* Consecutive row numbers. `first` is relative to the stripe's first row. */
typedef struct RowRun {
    int32 first;
    int32 count;
} RowRun;

/* A record of the spill buffer `encoded`. In `data`, the bloom filter follows the block. */
typedef struct EncodedBlock {
    YzBlockEntry entry;
    char data[FLEXIBLE_ARRAY_MEMBER];
} EncodedBlock;

struct YzStripeWriter {
    MemoryContext context;
    YzWriterOptions options;
    bool is_columnar;
    uint32 block_row_limit;
    bool has_written_stripe;

    /* Rows of the next block. */
    YzSpillBuffer *staged;
    uint32 staged_row_count;
    int64 staged_bytes;

    /* The pending stripe. `encoded` has a record per block and stored column, by block. */
    YzStripe stripe;
    YzSpillBuffer *encoded;
    YzSpillBuffer *encoding; /* moved to `encoded` once all staged rows are encoded */
    uint32 *block_ends;
    RowRun *runs;
    int run_count;
    int run_capacity;
};

const char *yz_get_local_driver_name(Relation rel)
{
    YzTableOptions table_options;

    yz_options_read(rel, &table_options);
    return NameStr(table_options.smgr)[0] ? pstrdup(NameStr(table_options.smgr)) : YZ_LOCAL_DRIVER;
}

static const char *choose_driver(const YzStripeWriter *writer, Relation rel)
{
    YzTableOptions table_options;

    if (writer->options.driver)
        return writer->options.driver;
    yz_options_read(rel, &table_options);
    return table_options.policy == YZ_POLICY_REMOTE_ALWAYS ? YZ_REMOTE_DRIVER
                                                           : yz_get_local_driver_name(rel);
}

static void start_stripe(YzStripeWriter *writer, Relation rel)
{
    writer->stripe = (YzStripe){.storage = yz_storage_get_id(rel),
                                .original_xid = writer->options.original_xid,
                                .format = YZ_FORMAT_VERSION,
                                .column_count = (int16)RelationGetNumberOfAttributes(rel),
                                .moved = writer->options.moved};
    writer->run_count = 0;
    yz_spill_buffer_clear(writer->encoded);
}

YzStripeWriter *yz_stripe_writer_create(Relation rel, const YzWriterOptions *options)
{
    MemoryContext context =
        AllocSetContextCreate(CurrentMemoryContext, "yezzey stripe writer", ALLOCSET_SMALL_SIZES);
    MemoryContext old_context = MemoryContextSwitchTo(context);
    YzStripeWriter *writer = palloc0(sizeof(YzStripeWriter));

    writer->context = context;
    writer->options = *options;
    writer->is_columnar = yz_is_column_relation(rel);
    writer->block_row_limit = yz_get_rows_per_block(RelationGetDescr(rel));
    writer->staged = yz_spill_buffer_create();
    writer->encoded = yz_spill_buffer_create();
    writer->encoding = yz_spill_buffer_create();
    writer->block_ends = palloc(0);
    writer->runs = palloc(0);
    start_stripe(writer, rel);
    MemoryContextSwitchTo(old_context);
    return writer;
}

void yz_stripe_writer_free(YzStripeWriter *writer)
{
    MemoryContextDelete(writer->context);
}

/* Sets `*columns` to the columns that have blocks, in ascending order, and returns their count. */
static int list_stored_columns(const YzStripeWriter *writer, Relation rel, AttrNumber **columns)
{
    int count = 0;

    *columns = palloc((writer->stripe.column_count + 1) * sizeof(AttrNumber));
    if (!writer->is_columnar)
        (*columns)[count++] = YZ_WHOLE_ROW_COLUMN;
    for (int i = 0; writer->is_columnar && i < writer->stripe.column_count; i++) {
        if (!TupleDescAttr(RelationGetDescr(rel), i)->attisdropped)
            (*columns)[count++] = (AttrNumber)(i + 1);
    }
    return count;
}

/* Appends one encoded block to `writer->encoding`, and returns its size. */
static size_t encode_values(YzStripeWriter *writer, const YzPlainValues *values,
                            const YzEncodeOptions *options)
{
    MemoryContext old_context = yz_push_temp_context();
    YzAllocator allocator = yz_make_context_allocator(CurrentMemoryContext);
    YzEncodedBlock block;

    CHECK_FOR_INTERRUPTS();
    yz_check_encoding(yz_block_encode(values, options, &allocator, &block));

    EncodedBlock *record = yz_spill_buffer_append(
        writer->encoding, offsetof(EncodedBlock, data) + block.size + block.bloom_size);
    record->entry =
        (YzBlockEntry){.stats = block.stats, .size = block.size, .bloom_size = block.bloom_size};
    memcpy(record->data, block.data, block.size);
    if (block.bloom_size > 0)
        memcpy(record->data + block.size, block.bloom, block.bloom_size);
    yz_pop_temp_context(old_context);
    return block.size;
}

static YzPlainValues convert_images_to_values(const YzRowImage *const *images, uint32 row_count)
{
    static const FormData_pg_attribute image_attribute = {.attlen = -1};
    uint64 *datums = palloc(row_count * sizeof(uint64));

    for (uint32 row = 0; row < row_count; row++)
        datums[row] = PointerGetDatum(images[row]);
    return yz_values_from_datums(&image_attribute, datums, nullptr, row_count);
}

static int64 get_block_byte_limit(const YzStripeWriter *writer)
{
    return writer->is_columnar ? COLUMN_BLOCK_BYTES : ROW_BLOCK_BYTES;
}

/* Encodes every stored column of `images`, and returns the total size. */
static int64 encode_block(YzStripeWriter *writer, Relation rel, const YzRowImage *const *images,
                          uint32 row_count)
{
    Assert(row_count > 0 && row_count <= writer->block_row_limit);

    AttrNumber *columns;
    int column_count = list_stored_columns(writer, rel, &columns);
    YzTransposedRows transposed = yz_transpose_rows(
        images, row_count, RelationGetDescr(rel), columns, writer->is_columnar ? column_count : 0);
    YzTableOptions table_options;
    int64 bytes = 0;

    yz_run_interrupt_hook();
    yz_options_read(rel, &table_options);
    for (int i = 0; i < column_count; i++) {
        YzEncodeOptions encoding = {table_options.zstd_level,
                                    bms_is_member(columns[i], table_options.bloom_columns)};
        YzPlainValues values = writer->is_columnar ? yz_transposed_get_values(&transposed, i)
                                                   : convert_images_to_values(images, row_count);

        bytes += (int64)encode_values(writer, &values, &encoding);
    }
    return bytes;
}

/*
 * Encodes the staged rows, which may fill several blocks if the write could still have gone to the
 * delta store. Leaves `writer` unchanged on error.
 */
static void encode_staged_rows(YzStripeWriter *writer, Relation rel)
{
    MemoryContext old_context = yz_push_temp_context();
    const YzRowImage *const *images =
        (const YzRowImage *const *)yz_spill_buffer_get_records(writer->staged);
    YzStripe stripe = writer->stripe;

    yz_spill_buffer_clear(writer->encoding);
    for (uint32 first = 0, end = 0; first < writer->staged_row_count; first = end) {
        for (int64 bytes = 0;
             end < writer->staged_row_count && end - first < writer->block_row_limit &&
             bytes < get_block_byte_limit(writer);
             end++)
            bytes += VARSIZE(images[end]);
        stripe.bytes += encode_block(writer, rel, images + first, end - first);
        stripe.row_count += (int32)(end - first);
        writer->block_ends =
            repalloc(writer->block_ends, (stripe.block_count + 1) * sizeof(uint32));
        writer->block_ends[stripe.block_count++] = stripe.row_count;
    }
    stripe.raw_bytes += writer->staged_bytes;

    writer->stripe = stripe;
    yz_spill_buffer_transfer(writer->encoding, writer->encoded);
    yz_spill_buffer_clear(writer->staged);
    writer->staged_row_count = 0;
    writer->staged_bytes = 0;
    yz_pop_temp_context(old_context);
}

/*
 * Copies the blocks of `column`, which are every `stride`th of `records`, to `data` at `*offset`.
 * Advances `*offset`, and inserts the column's catalog row.
 */
static void lay_out_column(const YzStripe *stripe, AttrNumber column,
                           const EncodedBlock *const *records, int stride, char *data,
                           uint32 *offset)
{
    YzBlockEntry *entries = palloc(stripe->block_count * sizeof(YzBlockEntry));
    StringInfoData blooms;

    initStringInfo(&blooms);
    for (int block = 0; block < stripe->block_count; block++) {
        const EncodedBlock *record = records[(size_t)block * stride];

        entries[block] = record->entry;
        entries[block].offset = *offset;
        entries[block].bloom_offset = blooms.len;
        memcpy(data + *offset, record->data, record->entry.size);
        appendBinaryStringInfo(&blooms, record->data + record->entry.size,
                               (int)record->entry.bloom_size);
        *offset += record->entry.size;
    }
    yz_stripe_column_insert(stripe, column,
                            (YzBytes){entries, stripe->block_count * sizeof(YzBlockEntry)},
                            (YzBytes){blooms.data, blooms.len});
}

static YzBytes build_row_map(const YzStripeWriter *writer)
{
    if (yz_stripe_is_dense(&writer->stripe))
        return (YzBytes){nullptr, 0};

    size_t size = yz_bitmap_get_size(writer->stripe.last_row - writer->stripe.first_row + 1);
    uint64 *row_map = palloc0(size);

    for (const RowRun *run = writer->runs; run < writer->runs + writer->run_count; run++) {
        for (int32 i = 0; i < run->count; i++)
            yz_bitmap_set(row_map, run->first + i);
    }
    return (YzBytes){row_map, size};
}

static void write_stripe(YzStripeWriter *writer, Relation rel)
{
    Assert(writer->run_count > 0);
    Assert(writer->stripe.last_row - writer->stripe.first_row < YZ_STRIPE_MAX_SPAN);
    if (writer->staged_row_count > 0)
        encode_staged_rows(writer, rel);

    MemoryContext old_context = yz_push_temp_context();
    const EncodedBlock *const *records =
        (const EncodedBlock *const *)yz_spill_buffer_get_records(writer->encoded);
    YzStripe stripe = writer->stripe;
    char *data = MemoryContextAllocHuge(CurrentMemoryContext, stripe.bytes);
    AttrNumber *columns;
    int column_count = list_stored_columns(writer, rel, &columns);
    uint32 offset = 0;

    stripe.id = yz_generate_random_id();
    for (int i = 0; i < column_count; i++)
        lay_out_column(&stripe, columns[i], records + i, column_count, data, &offset);

    Assert(offset == stripe.bytes);

    /* A stripe without columns has no bytes and so no chunk. */
    if (stripe.bytes > 0) {
        YzChunk chunk =
            yz_smgr_append(YZ_STORAGE_REF(rel, writer->options.io), choose_driver(writer, rel),
                           data, stripe.bytes, stripe.row_count);

        stripe.segment = chunk.segment;
        stripe.segment_offset = chunk.offset_start;
    }

    YzBytes parts[YZ_STRIPE_ATTRIBUTE_COUNT] = {
        [YZ_STRIPE_BLOCK_ENDS] = {writer->block_ends, stripe.block_count * sizeof(uint32)},
        [YZ_STRIPE_ROW_MAP] = build_row_map(writer)};
    yz_stripe_insert(&stripe, parts, writer->options.cid);
    yz_pop_temp_context(old_context);
    yz_inject_fault("stripe-written");
}

static void complete_stripe(YzStripeWriter *writer, Relation rel)
{
    write_stripe(writer, rel);
    writer->has_written_stripe = true;
    start_stripe(writer, rel);
}

static void record_row_number(YzStripeWriter *writer, int64 row)
{
    YzStripe *stripe = &writer->stripe;

    if (writer->run_count == 0)
        stripe->first_row = row;
    if (writer->run_count == 0 || row != stripe->last_row + 1) {
        if (writer->run_count == writer->run_capacity) {
            writer->run_capacity = Max(4, writer->run_capacity * 2);
            writer->runs = repalloc(writer->runs, writer->run_capacity * sizeof(RowRun));
        }
        writer->runs[writer->run_count++] = (RowRun){(int32)(row - stripe->first_row), 0};
    }
    writer->runs[writer->run_count - 1].count++;
    stripe->last_row = row;
}

/* Returns true if the rows would go to the delta store if `writer` finished now. */
static bool is_small_write(const YzStripeWriter *writer)
{
    return !writer->options.moved && !writer->has_written_stripe &&
           writer->stripe.block_count == 0 &&
           writer->staged_row_count < (uint32)yz_delta_threshold &&
           writer->staged_bytes < YZ_DELTA_THRESHOLD_BYTES;
}

static bool is_block_full(const YzStripeWriter *writer)
{
    return (writer->staged_row_count >= writer->block_row_limit ||
            writer->staged_bytes >= get_block_byte_limit(writer)) &&
           !is_small_write(writer);
}

void yz_stripe_writer_add(YzStripeWriter *writer, Relation rel, int64 row, const YzRowImage *image)
{
    Assert(row >= 0);
    Assert(writer->run_count == 0 || row > writer->stripe.last_row);

    const YzStripe *stripe = &writer->stripe;

    if (writer->run_count > 0 && row - stripe->first_row >= YZ_STRIPE_MAX_SPAN)
        complete_stripe(writer, rel);

    memcpy(yz_spill_buffer_append(writer->staged, VARSIZE(image)), image, VARSIZE(image));
    record_row_number(writer, row);
    writer->staged_row_count++;
    writer->staged_bytes += VARSIZE(image);

    if (is_block_full(writer)) {
        encode_staged_rows(writer, rel);
        if (stripe->row_count >= YZ_STRIPE_MAX_ROWS || stripe->bytes >= YZ_STRIPE_MAX_BYTES ||
            stripe->block_count >= YZ_STRIPE_MAX_BLOCKS)
            complete_stripe(writer, rel);
    }
    yz_spill_buffers_enforce_limit();
}

static int compare_to_run(const void *key, const void *element)
{
    int64 row = *(const int64 *)key;
    const RowRun *run = element;

    return row < run->first ? -1 : row >= run->first + run->count;
}

bool yz_stripe_writer_has_row(const YzStripeWriter *writer, int64 row)
{
    int64 key = row - writer->stripe.first_row;

    return bsearch(&key, writer->runs, writer->run_count, sizeof(RowRun), compare_to_run) !=
           nullptr;
}

static void write_to_delta(const YzStripeWriter *writer)
{
    Assert(writer->stripe.block_count == 0);

    MemoryContext old_context = yz_push_temp_context();
    const void **image = yz_spill_buffer_get_records(writer->staged);

    for (const RowRun *run = writer->runs; run < writer->runs + writer->run_count; run++) {
        for (int32 i = 0; i < run->count; i++)
            yz_delta_insert(writer->stripe.storage, writer->stripe.first_row + run->first + i,
                            writer->options.original_xid, *image++, writer->options.cid, 0);
    }
    yz_pop_temp_context(old_context);
}

void yz_stripe_writer_finish(YzStripeWriter *writer, Relation rel)
{
    if (writer->run_count == 0)
        return;
    if (is_small_write(writer))
        write_to_delta(writer);
    else
        write_stripe(writer, rel);
}
