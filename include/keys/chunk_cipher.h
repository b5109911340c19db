/* Encrypts and decrypts a chunk under the key of its object. */
#ifndef YZ_KEYS_CHUNK_CIPHER_H
#define YZ_KEYS_CHUNK_CIPHER_H

#include "crypto/object.h"
#include "catalog/chunk.h"

/*
 * Returns the cipher of the object of `chunk`, which is valid until a call for another chunk.
 * Raises no error if `chunk` is that of the last successful call.
 */
YzObjectCipher *yz_chunk_get_cipher(const YzChunk *chunk);

/* Encrypts `data`, the bytes of `chunk`, into `object`, a buffer of the chunk's stored_bytes. */
void yz_chunk_encrypt(const YzChunk *chunk, const char *data, char *object);

#endif
