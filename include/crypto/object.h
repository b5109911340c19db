/*
 * The stored form of an object: a header, then cipher segments that are each encrypted and
 * authenticated separately with AES-256-GCM. See docs/storage-format.md.
 */
#ifndef YZ_CRYPTO_OBJECT_H
#define YZ_CRYPTO_OBJECT_H

#include <stddef.h>
#include <stdint.h>

#include "common/range.h"

constexpr int YZ_OBJECT_VERSION = 1;
constexpr int YZ_OBJECT_HEADER_BYTES = 32;
constexpr int YZ_CIPHER_SEGMENT_BYTES = 8192;
constexpr int YZ_CIPHER_TAG_BYTES = 16;
constexpr int YZ_DATA_KEY_BYTES = 32;

typedef struct YzDataKey {
    int64_t id;
    uint8_t secret[YZ_DATA_KEY_BYTES];
} YzDataKey;

/* The virtual index records both fields, so a reader does not need to fetch the header. */
typedef struct YzObjectHeader {
    int64_t key_id;
    int64_t plain_size;
} YzObjectHeader;

/* Serializes `header` into the YZ_OBJECT_HEADER_BYTES at `bytes`. */
void yz_object_header_write(const YzObjectHeader *header, char *bytes);

/* Parses `header` from the `size` bytes at `bytes`. Returns nullptr or a static error message. */
[[nodiscard]] const char *yz_object_header_read(const char *bytes, size_t size,
                                                YzObjectHeader *header);

/* Returns the stored size, with header and tags, of a plaintext of `plain_size` bytes. */
int64_t yz_object_get_stored_size(int64_t plain_size);

/*
 * Returns the range of stored bytes that is needed to decrypt `plain`, a nonempty range of a
 * plaintext of `plain_size` bytes.
 */
YzByteRange yz_object_get_stored_range(int64_t plain_size, YzByteRange plain);

/* The cipher state of one object at a time. Initialize with {}. */
typedef struct YzObjectCipher {
    struct evp_cipher_ctx_st *context;
    YzObjectHeader header;
} YzObjectCipher;

/*
 * Prepares `cipher` for the object `name` of `plain_size` bytes, deriving the object's key from
 * `key`. A name must never be used to encrypt two different plaintexts. Returns false if `name` is
 * too long or OpenSSL fails.
 */
[[nodiscard]] bool yz_object_cipher_open(YzObjectCipher *cipher, const YzDataKey *key,
                                         const char *name, int64_t plain_size);

/* Frees the OpenSSL context of `cipher`, which may then be opened again. */
void yz_object_cipher_close(YzObjectCipher *cipher);

/*
 * Encrypts `plain`, the whole object that `cipher` is open for, into the yz_object_get_stored_size
 * bytes at `stored`. Returns false if OpenSSL fails.
 */
[[nodiscard]] bool yz_object_encrypt(YzObjectCipher *cipher, const char *plain, char *stored);

/*
 * Decrypts `range` of the object that `cipher` is open for into `plain`. `stored` holds the bytes
 * that yz_object_get_stored_range returns for `range`. Returns false if they fail authentication;
 * the contents of `plain` must then not be used.
 */
[[nodiscard]] bool yz_object_decrypt(YzObjectCipher *cipher, YzByteRange range, const char *stored,
                                     char *plain);

#endif
