#include "smgr/remote/verify.h"

#include "base/temp_context.h"
#include "catalog/virtual_index.h"
#include "keys/chunk_cipher.h"
#include "proxy_client/client.h"
#include "smgr/remote/upload.h"

static constexpr int64 VERIFY_STEP_BYTES = 32 << 20;

/*
 * Decrypts `plain_range` of `chunk` from `ciphertext` into `plaintext`, and returns nullptr or a
 * description of the corruption. For offset 0, `ciphertext` starts with the object's header.
 */
static char *authenticate_range(const YzChunk *chunk, YzByteRange plain_range,
                                const char *ciphertext, char *plaintext)
{
    int64 header_size = plain_range.offset == 0 ? YZ_OBJECT_HEADER_BYTES : 0;

    if (header_size > 0) {
        YzObjectHeader header;
        const char *problem = yz_object_header_read(ciphertext, header_size, &header);

        if (problem != nullptr)
            return psprintf("object is corrupted: %s", problem);
        if (header.key_id != chunk->key_id || header.plain_size != yz_chunk_get_size(chunk))
            return pstrdup("object is corrupted: its header does not match the virtual index");
    }
    if (!yz_object_decrypt(yz_chunk_get_cipher(chunk), plain_range, ciphertext + header_size,
                           plaintext))
        return pstrdup("object is corrupted: its contents fail authentication");
    return nullptr;
}

/*
 * Reads `plain_range` of `chunk`, and for offset 0 the header, using the buffers `ciphertext` and
 * `plaintext`. Returns nullptr or a description of the problem.
 */
static char *verify_range(const YzChunk *chunk, YzByteRange plain_range, char *ciphertext,
                          char *plaintext)
{
    YzByteRange stored_range = yz_object_get_stored_range(yz_chunk_get_size(chunk), plain_range);
    int64 header_size = plain_range.offset == 0 ? YZ_OBJECT_HEADER_BYTES : 0;
    YzObjectRange request = {chunk->path, chunk->stored_bytes, stored_range.offset - header_size,
                             stored_range.length + header_size, ciphertext};
    YzProxyError error;

    if (!yz_proxy_read(&request, 1, YZ_CLASS_MAINTENANCE, YZ_READ_UNCACHED, &error)) {
        int64 size = yz_proxy_get_object_size(chunk->path);

        if (size < 0)
            return pstrdup("object is missing");
        if (size == chunk->stored_bytes)
            yz_proxy_raise_error(&error, nullptr);
        return psprintf("object is too %s: it has %lld bytes, not %lld",
                        size < chunk->stored_bytes ? "short" : "long", (long long)size,
                        (long long)chunk->stored_bytes);
    }
    return authenticate_range(chunk, plain_range, ciphertext, plaintext);
}

bool yz_remote_are_chunks_valid(const YzChunk *chunks, int chunk_count)
{
    MemoryContext caller = yz_push_temp_context();
    YzObjectRange *requests = palloc(chunk_count * sizeof(YzObjectRange));
    int64 max_size = 0;
    YzProxyError error;

    Assert(chunk_count > 0);
    yz_remote_sync();
    for (int i = 0; i < chunk_count; i++) {
        int64 size = yz_object_get_stored_size(yz_chunk_get_size(&chunks[i]));

        requests[i] =
            (YzObjectRange){chunks[i].path, chunks[i].stored_bytes, 0, size, palloc(size)};
        max_size = Max(max_size, size);
    }

    char *plaintext = palloc(max_size);
    bool is_valid =
        yz_proxy_read(requests, chunk_count, YZ_CLASS_MAINTENANCE, YZ_READ_UNCACHED, &error);

    for (int i = 0; is_valid && i < chunk_count; i++) {
        YzByteRange whole_range = {0, yz_chunk_get_size(&chunks[i])};

        is_valid =
            authenticate_range(&chunks[i], whole_range, requests[i].buffer, plaintext) == nullptr;
    }
    yz_pop_temp_context(caller);
    return is_valid;
}

char *yz_remote_verify_chunk(const YzChunk *chunk)
{
    int64 size = yz_chunk_get_size(chunk);
    int64 step_bytes = Min(size, VERIFY_STEP_BYTES);
    char *ciphertext = palloc(yz_object_get_stored_size(step_bytes));
    char *plaintext = palloc(step_bytes);
    char *problem = nullptr;

    Assert(yz_chunk_has_driver(chunk, YZ_REMOTE_DRIVER));
    yz_remote_sync();
    for (int64 offset = 0; offset < size && problem == nullptr; offset += step_bytes) {
        YzByteRange plain_range = {offset, Min(step_bytes, size - offset)};

        /* Bytes can be corrupted in transit, so only a problem that recurs is reported. */
        if (verify_range(chunk, plain_range, ciphertext, plaintext) != nullptr)
            problem = verify_range(chunk, plain_range, ciphertext, plaintext);
    }
    pfree(ciphertext);
    pfree(plaintext);
    return problem;
}
