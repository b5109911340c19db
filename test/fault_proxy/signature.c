/* Signature Version 4. This file shares no code with the extension, so that each checks the other.
 */
#include "fault_proxy.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static Field format_hex(const unsigned char digest[SHA256_DIGEST_LENGTH])
{
    Field hex;

    for (size_t i = 0; i < SHA256_DIGEST_LENGTH; i++)
        (void)snprintf(hex.text + 2 * i, 3, "%02x", digest[i]);
    return hex;
}

static Field hash_canonical_request(const char *request, const SignatureScheme *scheme,
                                    const char *signed_names)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);

    if (!stream)
        abort();
    (void)fprintf(stream, "%s\n%s\n%s\n", make_field(request, " ").text, get_path(request).text,
                  get_query(request).text);
    for (const char *rest = signed_names; *rest; rest += strcspn(rest, ";"), rest += *rest == ';') {
        Field name = make_field(rest, ";");

        (void)fprintf(stream, "%s:%s\n", name.text, get_header(request, name.text).text);
    }
    (void)fprintf(stream, "\n%s\n%s", signed_names, get_header(request, scheme->hash_header).text);
    (void)fclose(stream);
    SHA256((unsigned char *)text, size, digest);
    free(text);
    return format_hex(digest);
}

static void compute_hmac(const void *key, size_t key_size, const char *text,
                         unsigned char digest[SHA256_DIGEST_LENGTH])
{
    if (!EVP_Q_mac(nullptr, "HMAC", nullptr, "SHA256", nullptr, key, key_size,
                   (const unsigned char *)text, strlen(text), digest, SHA256_DIGEST_LENGTH,
                   nullptr))
        abort();
}

Field compute_signature(const char *request, const SignatureScheme *scheme, const char *scope,
                        const char *signed_names, const char *secret_key)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    char *key;
    char *text;

    if (asprintf(&key, "%s%s", scheme->prefix, secret_key) < 0 ||
        asprintf(&text, "%s-HMAC-SHA256\n%s\n%s\n%s", scheme->prefix,
                 get_header(request, scheme->date_header).text, scope,
                 hash_canonical_request(request, scheme, signed_names).text) < 0)
        abort();
    compute_hmac(key, strlen(key), make_field(scope, "/").text, digest);
    for (const char *slash = scope; (slash = strchr(slash, '/')); slash++)
        compute_hmac(digest, sizeof(digest), make_field(slash + 1, "/").text, digest);
    compute_hmac(digest, sizeof(digest), text, digest);
    free(key);
    free(text);
    return format_hex(digest);
}
