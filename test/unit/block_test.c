/* Seeded property tests: every block decodes bit for bit, and has correct bounds and filters. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "block_fixture.h"
#include "format/bloom.h"
#include "format/decimal.h"
#include "format/decode.h"
#include "format/encode.h"
#include "format/numeric.h"
#include "format/packing.h"
#include "format/plain_values.h"
#include "format/vector_builder.h"

#include <cmocka.h>

constexpr int ROW_COUNT = YZ_BLOCK_MAX_ROWS;
constexpr int CASES_PER_KIND = 250;
constexpr int MAX_LENGTH = 48;
constexpr int FIXED_WIDTH = 12;

typedef enum Pattern {
    UNIFORM,
    CONSTANT,
    RUNS,
    ASCENDING,
    ASCENDING_WITH_JUMPS,
    FEW_VALUES,
    SPARSE,
    OUTLIERS,
    EXTREMES,
    PATTERN_COUNT
} Pattern;

static uint64_t random_state;
static int64_t numbers[ROW_COUNT];
static uint64_t row_data[ROW_COUNT];
static uint32_t lengths[ROW_COUNT];
static uint8_t nulls[ROW_COUNT];
static char storage[ROW_COUNT][MAX_LENGTH];

static uint64_t mix_bits(uint64_t value)
{
    value = (value ^ value >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    value = (value ^ value >> 27) * UINT64_C(0x94D049BB133111EB);
    return value ^ value >> 31;
}

static uint64_t get_random(void)
{
    return mix_bits(random_state += UINT64_C(0x9E3779B97F4A7C15));
}

static uint64_t generate_next_number(Pattern pattern, uint64_t previous, uint64_t mask)
{
    static const int64_t extremes[] = {INT64_MIN, INT64_MAX, 0, -1};

    switch (pattern) {
    case CONSTANT:
        return previous;
    case RUNS:
        return get_random() % 200 == 0 ? get_random() & mask : previous;
    case ASCENDING:
        return previous + (get_random() & mask >> 8);
    case ASCENDING_WITH_JUMPS:
        return previous + (get_random() % 300 == 0 ? get_random() & mask : get_random() % 4);
    case FEW_VALUES:
        return mix_bits(get_random() % 40) & mask;
    case SPARSE:
        return get_random() % 100 == 0 ? get_random() & mask : mask / 2;
    case OUTLIERS:
        return get_random() &
               (get_random() % 100 == 0 ? mask : mask >> (yz_get_bit_width(mask) * 3 / 4));
    case EXTREMES:
        return (uint64_t)extremes[get_random() % (2 + mask % 2 * 2)];
    default:
        return get_random() & mask;
    }
}

static void generate_numbers(Pattern pattern, int bits, uint64_t base, uint64_t step)
{
    uint64_t number = 0;

    for (uint32_t row = 0; row < ROW_COUNT; row++) {
        number = generate_next_number(pattern, number, yz_make_low_mask(bits));
        numbers[row] = (int64_t)(base + number * step);
    }
}

/* If `has_special_values` is set, a few rows have a value without a scaled integer form. */
static YzPlainValues make_values(YzValueKind kind, uint32_t row_count, int scale,
                                 bool has_special_values)
{
    static const double special_doubles[] = {NAN, -0.0, INFINITY, -INFINITY, 1e-310, 0.1 + 0.2};

    for (uint32_t row = 0; row < row_count; row++) {
        int64_t number = numbers[row];
        bool is_special_row = has_special_values && get_random() % 50 == 0;

        row_data[row] = (uintptr_t)storage[row];
        if (kind == YZ_KIND_INT) {
            row_data[row] = (uint64_t)number;
        } else if (kind == YZ_KIND_FLOAT4 || kind == YZ_KIND_FLOAT8) {
            row_data[row] =
                yz_double_to_bits(kind, is_special_row ? special_doubles[get_random() % 6]
                                                       : yz_scaled_to_double(number, scale));
        } else if (kind == YZ_KIND_NUMERIC) {
            lengths[row] =
                yz_scaled_to_numeric(number, is_special_row ? scale / 2 : scale, storage[row]);
        } else {
            lengths[row] = mix_bits((uint64_t)number) % MAX_LENGTH;
            memset(storage[row], is_special_row ? 0xFF : 0, MAX_LENGTH);
            memcpy(storage[row], &number, sizeof(number));
        }
    }
    return (YzPlainValues){kind, row_count, FIXED_WIDTH, nullptr, row_data, lengths};
}

static YzPlainValues generate_values(YzValueKind kind)
{
    static const int null_percents[] = {0, 0, 0, 1, 50, 99, 100};
    uint32_t row_count =
        get_random() % 4 == 0 ? ROW_COUNT : 1 + get_random() % (get_random() % 2 == 0 ? 70 : 3000);
    Pattern pattern = get_random() % PATTERN_COUNT;
    int bits = (int)(1 + get_random() % (get_random() % 2 == 0 ? 64 : 20));
    uint64_t base = get_random() % 4 == 0 ? get_random() : get_random() % 2000 - 1000;

    generate_numbers(pattern, bits, base, get_random() % 2 == 0 ? 1 : 1 + get_random() % 1000);

    int scale = (int)(get_random() % (get_random() % 2 == 0 ? 4 : YZ_MAX_SCALE + 1));
    YzPlainValues values = make_values(kind, row_count, scale, get_random() % 4 == 0);
    int null_percent = null_percents[get_random() % 7];

    for (uint32_t row = 0; row < row_count; row++) {
        nulls[row] = (int)(get_random() % 100) < null_percent;
        if (nulls[row]) {
            row_data[row] = get_random();
            lengths[row] = (uint32_t)get_random();
        }
    }
    values.nulls = null_percent > 0 || get_random() % 2 == 0 ? nulls : nullptr;
    return values;
}

static void check_double_bounds(const YzBlockStats *stats, double double_value)
{
    if (isnan(double_value)) {
        assert_true(isnan(stats->max.as_double));
        return;
    }
    assert_true(stats->min.as_double <= double_value);
    assert_false(stats->max.as_double < double_value);
}

static void check_prefix_bounds(const YzBlockStats *stats, const char *bytes, size_t length)
{
    YzMinMaxValue bound = {.prefix = {}};

    memcpy(bound.prefix, bytes, length < sizeof(bound) ? length : sizeof(bound));
    assert_int_equal(stats->min_max_kind, YZ_MIN_MAX_PREFIX);
    assert_true(memcmp(stats->min.prefix, bound.prefix, sizeof(bound)) <= 0);
    assert_true(memcmp(stats->max.prefix, bound.prefix, sizeof(bound)) >= 0);
}

/* Checks that the bounds in `stats` cover `row` of `values`, and returns the row's hash. */
static uint64_t check_row(const YzPlainValues *values, uint32_t row, const YzBlockStats *stats)
{
    if (stats->min_max_kind == YZ_MIN_MAX_INT64)
        assert_true(stats->min.as_int64 <= numbers[row] && numbers[row] <= stats->max.as_int64);
    if (values->kind == YZ_KIND_INT)
        return yz_bloom_hash_int(numbers[row]);
    if (values->kind == YZ_KIND_FLOAT4 || values->kind == YZ_KIND_FLOAT8) {
        check_double_bounds(stats, yz_bits_to_double(values->kind, row_data[row]));
        return yz_bloom_hash_float(yz_bits_to_double(values->kind, row_data[row]));
    }
    if (values->kind == YZ_KIND_NUMERIC) {
        int scale = yz_numeric_parse(storage[row], lengths[row]).scale;

        if (stats->min_max_kind != YZ_MIN_MAX_INT64)
            check_double_bounds(stats, yz_scaled_to_double(numbers[row], scale));
        return yz_bloom_hash_numeric(storage[row], lengths[row]);
    }

    size_t length = values->kind == YZ_KIND_FIXED ? FIXED_WIDTH : lengths[row];
    check_prefix_bounds(stats, storage[row], length);
    return yz_bloom_hash_bytes(storage[row], length);
}

/* Encodes `values` at `zstd_level`, decodes and checks them, and returns the encoded size. */
static size_t check_round_trip(const YzPlainValues *values, int zstd_level)
{
    YzAllocator allocator = yz_test_create_allocator(SIZE_MAX);
    YzAllocator scratch = yz_test_create_allocator(SIZE_MAX);
    YzBlockDesc expected = {values->kind, values->row_count, values->fixed_width};
    YzEncodedBlock block;
    YzVector vector;

    assert_null(yz_block_encode(values, &(YzEncodeOptions){zstd_level, true}, &scratch, &block));
    for (uint32_t row = 0; row < values->row_count; row++) {
        if (!yz_values_is_null(values, row))
            assert_true(yz_bloom_may_contain(block.bloom, block.bloom_size,
                                             check_row(values, row, &block.stats)));
    }

    char *unaligned = (char *)scratch.allocate(scratch.context, block.size + 1) + 1;
    memcpy(unaligned, block.data, block.size);
    assert_null(yz_block_decode(unaligned, block.size, &expected, &allocator, &scratch, &vector));
    yz_test_free_allocator(&scratch);
    assert_true(yz_test_vector_is_valid(&vector, values->fixed_width));
    assert_true(yz_test_vector_has_values(&vector, values));
    assert_int_equal(vector.null_count, block.stats.null_count);

    assert_null(yz_vector_from_values(values, &allocator, &vector));
    assert_true(yz_test_vector_is_valid(&vector, values->fixed_width));
    assert_true(yz_test_vector_has_values(&vector, values));
    yz_test_free_allocator(&allocator);
    return block.size;
}

static void round_trips_random_blocks(void **)
{
    for (int kind = YZ_KIND_INT; kind <= YZ_KIND_BYTES; kind++) {
        for (int seed = 0; seed < CASES_PER_KIND; seed++) {
            random_state = mix_bits(kind * CASES_PER_KIND + seed);

            YzPlainValues values = generate_values(kind);
            check_round_trip(&values, seed % 3 * 3);
        }
    }
}

static void round_trips_every_bit_width(void **)
{
    for (int bits = 1; bits <= 64; bits++) {
        generate_numbers(UNIFORM, bits, 0, 1);

        YzPlainValues values = make_values(YZ_KIND_INT, 1000 + bits, 0, false);
        assert_in_range(check_round_trip(&values, 0), 0, values.row_count * bits / 8 + 160);
    }
}

static void stores_patterns_compactly(void **)
{
    static const struct {
        Pattern pattern;
        int bits;
        double bits_per_row;
    } cases[] = {{CONSTANT, 20, 0.04},
                 {UNIFORM, 11, 11.1},
                 {RUNS, 24, 0.4},
                 {ASCENDING, 12, 4.2},
                 {FEW_VALUES, 24, 6.2},
                 {SPARSE, 24, 0.7},
                 {ASCENDING_WITH_JUMPS, 20, 2.4},
                 {OUTLIERS, 32, 8.8}};
    static const YzValueKind kinds[] = {YZ_KIND_INT, YZ_KIND_FLOAT8, YZ_KIND_NUMERIC};

    for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
        random_state = i;
        generate_numbers(cases[i].pattern, cases[i].bits, (uint64_t)-12345, 50);
        for (size_t k = 0; k < sizeof(kinds) / sizeof(kinds[0]); k++) {
            YzPlainValues values = make_values(kinds[k], ROW_COUNT, 2, false);

            assert_in_range(check_round_trip(&values, 0), 0, cases[i].bits_per_row * ROW_COUNT / 8);
        }
    }
}

static void uses_zstd_only_if_smaller(void **)
{
    generate_numbers(UNIFORM, 20, 0, 1);

    YzPlainValues values = make_values(YZ_KIND_INT, ROW_COUNT, 0, false);
    assert_int_equal(check_round_trip(&values, 3), check_round_trip(&values, 0));
    values = make_values(YZ_KIND_BYTES, ROW_COUNT, 0, false);
    assert_true(check_round_trip(&values, 3) < check_round_trip(&values, 0) / 2);
}

static void reports_corruption(void **)
{
    YzAllocator allocator = yz_test_create_allocator(SIZE_MAX);
    YzBlockDesc expected = {YZ_KIND_BYTES, 100, 0};
    YzEncodedBlock block;
    YzVector vector;

    generate_numbers(FEW_VALUES, 30, 0, 1);

    YzPlainValues values = make_values(expected.kind, expected.row_count, 0, false);
    assert_null(yz_block_encode(&values, &(YzEncodeOptions){1, false}, &allocator, &block));

    char *copy = memcpy(allocator.allocate(allocator.context, block.size), block.data, block.size);
    for (size_t i = 0; i < block.size; i++) {
        copy[i] ^= 4;
        assert_non_null(
            yz_block_decode(copy, block.size, &expected, &allocator, &allocator, &vector));
        copy[i] ^= 4;
        assert_non_null(yz_block_decode(copy, i, &expected, &allocator, &allocator, &vector));
    }
    assert_null(yz_block_decode(copy, block.size, &expected, &allocator, &allocator, &vector));
    expected.row_count++;
    assert_non_null(yz_block_decode(copy, block.size, &expected, &allocator, &allocator, &vector));
    yz_test_free_allocator(&allocator);
}

static void writes_numerics_in_server_layout(void **)
{
    static const struct {
        int64_t scaled_value;
        int scale;
        uint16_t expected_uint16s[4];
        size_t count;
    } cases[] = {{0, 2, {0x8100}, 1},
                 {1234567, 2, {0x8101, 1, 2345, 6700}, 4},
                 {-5, 5, {0xA2FE, 5000}, 2},
                 {100000000, 0, {0x8002, 1}, 2}};

    for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
        char bytes[YZ_SCALED_NUMERIC_MAX_BYTES];
        size_t length = yz_scaled_to_numeric(cases[i].scaled_value, cases[i].scale, bytes);

        assert_int_equal(length, cases[i].count * sizeof(uint16_t));
        assert_memory_equal(bytes, cases[i].expected_uint16s, length);
    }
}

static void hashes_equal_values_equally(void **)
{
    char left[YZ_SCALED_NUMERIC_MAX_BYTES];
    char right[YZ_SCALED_NUMERIC_MAX_BYTES];
    const uint16_t long_form[] = {0x4000 | 100, 0, 1, 5000};
    uint64_t hash = yz_bloom_hash_numeric(left, yz_scaled_to_numeric(-15, 1, left));

    assert_int_equal(hash, yz_bloom_hash_numeric(right, yz_scaled_to_numeric(-1500000, 6, right)));
    assert_int_equal(hash, yz_bloom_hash_numeric((const char *)long_form, sizeof(long_form)));
    assert_int_not_equal(hash, yz_bloom_hash_numeric(right, yz_scaled_to_numeric(15, 1, right)));
    assert_int_equal(yz_bloom_hash_numeric(left, yz_scaled_to_numeric(0, 0, left)),
                     yz_bloom_hash_numeric(right, yz_scaled_to_numeric(0, 9, right)));
    assert_int_equal(yz_bloom_hash_float(0.0), yz_bloom_hash_float(-0.0));
    assert_int_equal(yz_bloom_hash_float(NAN), yz_bloom_hash_float(-NAN));
}

static void filters_reject_most_absent_values(void **)
{
    YzAllocator allocator = yz_test_create_allocator(SIZE_MAX);
    YzEncodedBlock block;
    int false_positive_count = 0;

    generate_numbers(UNIFORM, 40, 0, 2);

    YzPlainValues values = make_values(YZ_KIND_INT, ROW_COUNT, 0, false);
    assert_null(yz_block_encode(&values, &(YzEncodeOptions){0, true}, &allocator, &block));
    for (int64_t absent = 1; absent < 20000; absent += 2)
        false_positive_count +=
            yz_bloom_may_contain(block.bloom, block.bloom_size, yz_bloom_hash_int(absent));
    assert_in_range(false_positive_count, 0, 60);
    yz_test_free_allocator(&allocator);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(round_trips_random_blocks),
                                       cmocka_unit_test(round_trips_every_bit_width),
                                       cmocka_unit_test(stores_patterns_compactly),
                                       cmocka_unit_test(uses_zstd_only_if_smaller),
                                       cmocka_unit_test(reports_corruption),
                                       cmocka_unit_test(writes_numerics_in_server_layout),
                                       cmocka_unit_test(hashes_equal_values_equally),
                                       cmocka_unit_test(filters_reject_most_absent_values)};

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
