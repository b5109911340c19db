/* The input is an object. A header that is accepted is canonical, and no forgery decrypts. */
#include <stdlib.h>
#include <string.h>

#include "crypto/object.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *stored = (const char *)data;
    char rewritten[YZ_OBJECT_HEADER_BYTES];
    YzObjectHeader header;

    if (yz_object_header_read(stored, size, &header) != nullptr)
        return 0;
    yz_object_header_write(&header, rewritten);
    if (memcmp(rewritten, stored, sizeof(rewritten)) != 0)
        abort();

    int64_t offset = (int64_t)((uint64_t)header.key_id % (uint64_t)header.plain_size);
    YzByteRange plain_range = {offset, header.plain_size - offset};
    YzByteRange stored_range = yz_object_get_stored_range(header.plain_size, plain_range);

    if (stored_range.offset + stored_range.length != yz_object_get_stored_size(header.plain_size))
        abort();
    if ((size_t)(stored_range.offset + stored_range.length) > size)
        return 0;

    YzObjectCipher cipher = {};
    char *decrypted = malloc(plain_range.length);

    if (!yz_object_cipher_open(&cipher, &(YzDataKey){header.key_id}, "name", header.plain_size) ||
        yz_object_decrypt(&cipher, plain_range, stored + stored_range.offset, decrypted))
        abort();
    yz_object_cipher_close(&cipher);
    free(decrypted);
    return 0;
}
