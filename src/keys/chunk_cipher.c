#include "postgres.h"

#include "keys/chunk_cipher.h"

#include "catalog/virtual_index.h"
#include "keys/data_key.h"
#include "proxy_client/client.h"

[[noreturn]] static void raise_cipher_failure(const YzChunk *chunk)
{
    ereport(
        ERROR, errcode(ERRCODE_INTERNAL_ERROR),
        errmsg("could not run AES-256-GCM for object \"%s\"", yz_proxy_get_full_key(chunk->path)),
        errhint("Check the server's OpenSSL configuration."));
}

YzObjectCipher *yz_chunk_get_cipher(const YzChunk *chunk)
{
    static YzObjectCipher cipher;
    static char cipher_path[YZ_CHUNK_PATH_SIZE];
    YzDataKey key;

    if (cipher.context != nullptr && cipher.header.key_id == chunk->key_id &&
        cipher.header.plain_size == yz_chunk_get_size(chunk) &&
        strcmp(cipher_path, chunk->path) == 0)
        return &cipher;
    yz_data_key_get(chunk->key_id, &key);

    bool is_open = yz_object_cipher_open(&cipher, &key, chunk->path, yz_chunk_get_size(chunk));

    explicit_bzero(&key, sizeof(key));
    if (!is_open) {
        yz_object_cipher_close(&cipher);
        raise_cipher_failure(chunk);
    }
    strlcpy(cipher_path, chunk->path, sizeof(cipher_path));
    return &cipher;
}

void yz_chunk_encrypt(const YzChunk *chunk, const char *data, char *object)
{
    Assert(chunk->stored_bytes > yz_chunk_get_size(chunk));
    if (!yz_object_encrypt(yz_chunk_get_cipher(chunk), data, object))
        raise_cipher_failure(chunk);
}
