/*
 * The input is first parsed as values, which must round-trip. It then corrupts their block, with a
 * valid checksum: the decoder must reject that or return a vector that is safe to use.
 */
#include <stdlib.h>
#include <string.h>

#include "../unit/block_fixture.h"
#include "format/decimal.h"
#include "format/decode.h"
#include "format/encode.h"
#include "format/layout.h"

constexpr int MAX_ROWS = 2048;
constexpr int MAX_ALLOCATION = 4 << 20;
constexpr int FIXED_WIDTH = 5;

typedef struct Edit {
    uint16_t offset;
    uint8_t flip_mask;
    uint8_t is_in_headers;
} Edit;

typedef struct FuzzOptions {
    uint8_t kind;
    uint8_t value_bytes;
    uint8_t repeat_count;
    uint8_t null_threshold;
    uint8_t scale;
    uint8_t zstd_level;
    uint16_t increment;
    Edit edits[4];
} FuzzOptions;

static uint64_t row_data[MAX_ROWS];
static uint32_t lengths[MAX_ROWS];
static uint8_t nulls[MAX_ROWS];

static void abort_unless(bool condition)
{
    if (!condition)
        abort();
}

static YzPlainValues read_values(const FuzzOptions *fuzz_options, const uint8_t *data, size_t size)
{
    YzPlainValues values = {
        fuzz_options->kind % (YZ_KIND_BYTES + 1), 0, FIXED_WIDTH, nulls, row_data, lengths};
    size_t width = 1 + fuzz_options->value_bytes % sizeof(uint64_t);

    for (; values.row_count < MAX_ROWS; values.row_count++) {
        uint32_t row = values.row_count;
        size_t offset = row / (1 + fuzz_options->repeat_count % 64) * width;
        uint64_t value = 0;

        if (offset + sizeof(value) > size)
            break;
        memcpy(&value, data + offset, width);
        value += (uint64_t)row * fuzz_options->increment;
        if (values.kind == YZ_KIND_FLOAT8 && fuzz_options->scale <= YZ_MAX_SCALE) {
            double double_value = yz_scaled_to_double((int64_t)value, fuzz_options->scale);

            memcpy(&value, &double_value, sizeof(value));
        }
        nulls[row] = data[offset] < fuzz_options->null_threshold;
        lengths[row] = values.kind == YZ_KIND_NUMERIC ? width : data[offset] % sizeof(value);
        row_data[row] = values.kind >= YZ_KIND_NUMERIC ? (uintptr_t)(data + offset) : value;
    }
    return values;
}

static void decode_corrupted(const FuzzOptions *fuzz_options, const YzEncodedBlock *block,
                             const YzBlockDesc *expected, YzAllocator *allocator)
{
    uint8_t *copy =
        memcpy(allocator->allocate(allocator->context, block->size), block->data, block->size);
    YzVector vector;

    for (size_t i = 0; i < sizeof(fuzz_options->edits) / sizeof(Edit); i++) {
        const Edit *edit = &fuzz_options->edits[i];

        copy[(edit->is_in_headers % 2 ? edit->offset % 128 : edit->offset) % block->size] ^=
            edit->flip_mask;
    }

    uint64_t checksum = yz_block_compute_checksum((const char *)copy, block->size);
    memcpy(copy, &checksum, sizeof(checksum));
    if (yz_block_decode((const char *)copy, block->size, expected, allocator, allocator, &vector) ==
        nullptr)
        abort_unless(yz_test_vector_is_valid(&vector, FIXED_WIDTH));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FuzzOptions fuzz_options;

    if (size < sizeof(fuzz_options) + sizeof(uint64_t))
        return 0;
    memcpy(&fuzz_options, data, sizeof(fuzz_options));

    YzPlainValues values =
        read_values(&fuzz_options, data + sizeof(fuzz_options), size - sizeof(fuzz_options));
    YzBlockDesc expected = {values.kind, values.row_count, FIXED_WIDTH};
    YzEncodeOptions options = {fuzz_options.zstd_level % 2, true};
    YzAllocator allocator = yz_test_create_allocator(MAX_ALLOCATION);
    YzEncodedBlock block;
    YzVector vector;

    abort_unless(yz_block_encode(&values, &options, &allocator, &block) == nullptr);
    abort_unless(yz_block_decode(block.data, block.size, &expected, &allocator, &allocator,
                                 &vector) == nullptr);
    abort_unless(yz_test_vector_is_valid(&vector, FIXED_WIDTH) &&
                 yz_test_vector_has_values(&vector, &values));
    decode_corrupted(&fuzz_options, &block, &expected, &allocator);
    yz_test_free_allocator(&allocator);
    return 0;
}
