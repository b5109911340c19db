/* The encrypted form of objects. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "crypto/object.h"

#include <cmocka.h>

constexpr int PLAIN_SIZE = 3 * YZ_CIPHER_SEGMENT_BYTES + 100;
constexpr int STORED_SEGMENT_BYTES = YZ_CIPHER_SEGMENT_BYTES + YZ_CIPHER_TAG_BYTES;

static const YzDataKey key = {42, {1, 2, 3}};
static char plain[PLAIN_SIZE];
static char stored[PLAIN_SIZE + 200];

static void encrypt_object(const char *name, int64_t size)
{
    YzObjectCipher cipher = {};

    for (int i = 0; i < PLAIN_SIZE; i++)
        plain[i] = (char)(i % 251);
    assert_true(yz_object_cipher_open(&cipher, &key, name, size));
    assert_true(yz_object_encrypt(&cipher, plain, stored));
    yz_object_cipher_close(&cipher);
}

/* Uses buffers of the exact size, so that the address sanitizer checks the range arithmetic. */
static bool can_decrypt_range(const YzDataKey *data_key, const char *name, int64_t size,
                              YzByteRange range)
{
    YzByteRange stored_range = yz_object_get_stored_range(size, range);
    char *fetched = malloc(stored_range.length);
    char *decrypted = malloc(range.length);
    YzObjectCipher cipher = {};

    assert_true(stored_range.offset + stored_range.length <= yz_object_get_stored_size(size));
    assert_true(stored_range.length <= range.length + 2 * (int64_t)STORED_SEGMENT_BYTES + 100);
    memcpy(fetched, stored + stored_range.offset, stored_range.length);
    assert_true(yz_object_cipher_open(&cipher, data_key, name, size));

    bool is_authentic = yz_object_decrypt(&cipher, range, fetched, decrypted);

    if (is_authentic)
        assert_memory_equal(decrypted, plain + range.offset, range.length);
    yz_object_cipher_close(&cipher);
    free(fetched);
    free(decrypted);
    return is_authentic;
}

static void decrypts_every_range(void **)
{
    static const int64_t boundaries[] = {0, 1, 8191, 8192, 8193, 16384, 20000, 24576, PLAIN_SIZE};
    const size_t boundary_count = sizeof(boundaries) / sizeof(boundaries[0]);

    for (size_t size = 1; size < boundary_count; size++) {
        encrypt_object("a", boundaries[size]);
        for (size_t end = 1; end <= size; end++) {
            for (size_t start = 0; start < end; start++)
                assert_true(can_decrypt_range(
                    &key, "a", boundaries[size],
                    (YzByteRange){boundaries[start], boundaries[end] - boundaries[start]}));
        }
    }
}

static void flipped_bit_fails_only_its_segment(void **)
{
    encrypt_object("a", PLAIN_SIZE);
    for (int offset = 0; offset < STORED_SEGMENT_BYTES; offset += 283) {
        stored[YZ_OBJECT_HEADER_BYTES + 2 * STORED_SEGMENT_BYTES - 1 - offset] ^= 1;
        assert_false(
            can_decrypt_range(&key, "a", PLAIN_SIZE, (YzByteRange){YZ_CIPHER_SEGMENT_BYTES, 1}));
        assert_true(
            can_decrypt_range(&key, "a", PLAIN_SIZE, (YzByteRange){0, YZ_CIPHER_SEGMENT_BYTES}));
        stored[YZ_OBJECT_HEADER_BYTES + 2 * STORED_SEGMENT_BYTES - 1 - offset] ^= 1;
    }
}

static void binds_segments_to_key_name_size_and_index(void **)
{
    const YzByteRange start = {0, 10};

    encrypt_object("a", PLAIN_SIZE);
    assert_false(can_decrypt_range(&(YzDataKey){42, {1, 2, 4}}, "a", PLAIN_SIZE, start));
    assert_false(can_decrypt_range(&(YzDataKey){43, {1, 2, 3}}, "a", PLAIN_SIZE, start));
    assert_false(can_decrypt_range(&key, "b", PLAIN_SIZE, start));
    assert_false(can_decrypt_range(&key, "a", YZ_CIPHER_SEGMENT_BYTES, start));
    memcpy(stored + YZ_OBJECT_HEADER_BYTES, stored + YZ_OBJECT_HEADER_BYTES + STORED_SEGMENT_BYTES,
           STORED_SEGMENT_BYTES);
    assert_false(can_decrypt_range(&key, "a", PLAIN_SIZE, start));
}

static void parses_and_validates_header(void **)
{
    YzObjectHeader header;

    encrypt_object("a", PLAIN_SIZE);
    assert_null(yz_object_header_read(stored, YZ_OBJECT_HEADER_BYTES, &header));
    assert_int_equal(header.key_id, key.id);
    assert_int_equal(header.plain_size, PLAIN_SIZE);
    assert_non_null(yz_object_header_read(stored, YZ_OBJECT_HEADER_BYTES - 1, &header));
    stored[8]++;
    assert_non_null(yz_object_header_read(stored, YZ_OBJECT_HEADER_BYTES, &header));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(decrypts_every_range),
                                       cmocka_unit_test(flipped_bit_fails_only_its_segment),
                                       cmocka_unit_test(binds_segments_to_key_name_size_and_index),
                                       cmocka_unit_test(parses_and_validates_header)};

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
