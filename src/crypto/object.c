#include "crypto/object.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

/* The header's fields. Integers are little-endian. */
#define MAGIC "YEZZEYOB"
constexpr int MAGIC_BYTES = 8;
constexpr int VERSION_OFFSET = 8;
constexpr int SEGMENT_BYTES_OFFSET = 12;
constexpr int KEY_ID_OFFSET = 16;
constexpr int PLAIN_SIZE_OFFSET = 24;
static_assert(PLAIN_SIZE_OFFSET + sizeof(int64_t) == YZ_OBJECT_HEADER_BYTES);

constexpr int64_t MAX_PLAIN_SIZE = INT64_C(1) << 48;
constexpr int MAX_NAME_BYTES = 1024;
constexpr int NONCE_BYTES = 12;
constexpr int STORED_SEGMENT_BYTES = YZ_CIPHER_SEGMENT_BYTES + YZ_CIPHER_TAG_BYTES;

static void put_little_endian(void *bytes, size_t size, uint64_t value)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)(value >> (8 * i));
}

static uint64_t get_little_endian(const char *bytes, size_t size)
{
    uint64_t value = 0;

    for (size_t i = 0; i < size; i++)
        value |= (uint64_t)(uint8_t)bytes[i] << (8 * i);
    return value;
}

void yz_object_header_write(const YzObjectHeader *header, char *bytes)
{
    memcpy(bytes, MAGIC, MAGIC_BYTES); /* NOLINT(bugprone-not-null-terminated-result) */
    put_little_endian(bytes + VERSION_OFFSET, sizeof(uint32_t), YZ_OBJECT_VERSION);
    put_little_endian(bytes + SEGMENT_BYTES_OFFSET, sizeof(uint32_t), YZ_CIPHER_SEGMENT_BYTES);
    put_little_endian(bytes + KEY_ID_OFFSET, sizeof(int64_t), header->key_id);
    put_little_endian(bytes + PLAIN_SIZE_OFFSET, sizeof(int64_t), header->plain_size);
}

const char *yz_object_header_read(const char *bytes, size_t size, YzObjectHeader *header)
{
    if (size < YZ_OBJECT_HEADER_BYTES || memcmp(bytes, MAGIC, MAGIC_BYTES) != 0)
        return "it does not start with a yezzey header";
    if (get_little_endian(bytes + VERSION_OFFSET, sizeof(uint32_t)) != YZ_OBJECT_VERSION ||
        get_little_endian(bytes + SEGMENT_BYTES_OFFSET, sizeof(uint32_t)) !=
            YZ_CIPHER_SEGMENT_BYTES)
        return "its header names an unknown format";
    header->key_id = (int64_t)get_little_endian(bytes + KEY_ID_OFFSET, sizeof(int64_t));
    header->plain_size = (int64_t)get_little_endian(bytes + PLAIN_SIZE_OFFSET, sizeof(int64_t));
    if (header->plain_size <= 0 || header->plain_size > MAX_PLAIN_SIZE)
        return "its header has an invalid plaintext size";
    return nullptr;
}

int64_t yz_object_get_stored_size(int64_t plain_size)
{
    int64_t segment_count = (plain_size + YZ_CIPHER_SEGMENT_BYTES - 1) / YZ_CIPHER_SEGMENT_BYTES;

    return YZ_OBJECT_HEADER_BYTES + plain_size + segment_count * YZ_CIPHER_TAG_BYTES;
}

YzByteRange yz_object_get_stored_range(int64_t plain_size, YzByteRange plain)
{
    int64_t first_segment = plain.offset / YZ_CIPHER_SEGMENT_BYTES;
    int64_t end_segment =
        (plain.offset + plain.length + YZ_CIPHER_SEGMENT_BYTES - 1) / YZ_CIPHER_SEGMENT_BYTES;
    int64_t start = yz_object_get_stored_size(first_segment * YZ_CIPHER_SEGMENT_BYTES);
    int64_t end = yz_object_get_stored_size(MIN(end_segment * YZ_CIPHER_SEGMENT_BYTES, plain_size));

    return (YzByteRange){start, end - start};
}

bool yz_object_cipher_open(YzObjectCipher *cipher, const YzDataKey *key, const char *name,
                           int64_t plain_size)
{
    char identity[YZ_OBJECT_HEADER_BYTES + MAX_NAME_BYTES + 1];
    uint8_t object_key[SHA256_DIGEST_LENGTH];
    size_t name_length = strlen(name);
    const EVP_CIPHER *algorithm = nullptr;

    if (name_length > MAX_NAME_BYTES)
        return false;
    if (cipher->context == nullptr) {
        cipher->context = EVP_CIPHER_CTX_new();
        algorithm = EVP_aes_256_gcm();
    }
    cipher->header = (YzObjectHeader){key->id, plain_size};
    yz_object_header_write(&cipher->header, identity);
    memcpy(identity + YZ_OBJECT_HEADER_BYTES, name, name_length + 1);

    bool is_open =
        cipher->context != nullptr &&
        HMAC(EVP_sha256(), key->secret, sizeof(key->secret), (const uint8_t *)identity,
             YZ_OBJECT_HEADER_BYTES + name_length, object_key, nullptr) != nullptr &&
        EVP_CipherInit_ex2(cipher->context, algorithm, object_key, nullptr, 0, nullptr) == 1;

    OPENSSL_cleanse(object_key, sizeof(object_key));
    if (!is_open)
        yz_object_cipher_close(cipher);
    return is_open;
}

void yz_object_cipher_close(YzObjectCipher *cipher)
{
    EVP_CIPHER_CTX_free(cipher->context);
    cipher->context = nullptr;
}

static int get_segment_length(const YzObjectCipher *cipher, int64_t segment_index)
{
    return (int)MIN(YZ_CIPHER_SEGMENT_BYTES,
                    cipher->header.plain_size - segment_index * YZ_CIPHER_SEGMENT_BYTES);
}

/*
 * Encrypts or decrypts one segment from `input` to `output`. The nonce is `segment_index`, which is
 * safe because no other object has this key.
 */
static bool transform_segment(YzObjectCipher *cipher, bool is_encryption, int64_t segment_index,
                              const char *input, char *output)
{
    int length = get_segment_length(cipher, segment_index);
    void *tag = (is_encryption ? output : (char *)input) + length;
    OSSL_PARAM tag_parameter[] = {
        OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, YZ_CIPHER_TAG_BYTES),
        OSSL_PARAM_END};
    uint8_t nonce[NONCE_BYTES] = {};
    int output_length = 0;

    put_little_endian(nonce, sizeof(segment_index), segment_index);
    return EVP_CipherInit_ex2(cipher->context, nullptr, nullptr, nonce, is_encryption,
                              is_encryption ? nullptr : tag_parameter) == 1 &&
           EVP_CipherUpdate(cipher->context, (uint8_t *)output, &output_length,
                            (const uint8_t *)input, length) == 1 &&
           EVP_CipherFinal_ex(cipher->context, (uint8_t *)output + output_length, &output_length) ==
               1 &&
           (!is_encryption || EVP_CIPHER_CTX_get_params(cipher->context, tag_parameter) == 1);
}

bool yz_object_encrypt(YzObjectCipher *cipher, const char *plain, char *stored)
{
    assert(cipher->context != nullptr);

    yz_object_header_write(&cipher->header, stored);
    for (int64_t segment_index = 0;
         segment_index * YZ_CIPHER_SEGMENT_BYTES < cipher->header.plain_size; segment_index++) {
        if (!transform_segment(
                cipher, true, segment_index, plain + segment_index * YZ_CIPHER_SEGMENT_BYTES,
                stored + YZ_OBJECT_HEADER_BYTES + segment_index * STORED_SEGMENT_BYTES))
            return false;
    }
    return true;
}

bool yz_object_decrypt(YzObjectCipher *cipher, YzByteRange range, const char *stored, char *plain)
{
    assert(cipher->context != nullptr);

    int64_t segment_index = range.offset / YZ_CIPHER_SEGMENT_BYTES;
    int64_t skipped_bytes = range.offset % YZ_CIPHER_SEGMENT_BYTES;

    if (range.offset < 0 || range.length > cipher->header.plain_size - range.offset)
        return false;
    for (int64_t remaining_bytes = range.length; remaining_bytes > 0;
         segment_index++, stored += STORED_SEGMENT_BYTES, skipped_bytes = 0) {
        char partial_segment[YZ_CIPHER_SEGMENT_BYTES];
        int64_t copy_length =
            MIN(remaining_bytes, get_segment_length(cipher, segment_index) - skipped_bytes);
        bool is_whole_segment = copy_length == get_segment_length(cipher, segment_index);

        if (!transform_segment(cipher, false, segment_index, stored,
                               is_whole_segment ? plain : partial_segment))
            return false;
        if (!is_whole_segment)
            memcpy(plain, partial_segment + skipped_bytes, copy_length);
        plain += copy_length;
        remaining_bytes -= copy_length;
    }
    return true;
}
