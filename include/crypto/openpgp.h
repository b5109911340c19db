/* Wraps data keys to OpenPGP keys, through GPGME. Each call runs gpg in a subprocess. */
#ifndef YZ_CRYPTO_OPENPGP_H
#define YZ_CRYPTO_OPENPGP_H

#include "crypto/object.h"

constexpr int YZ_MAX_RECIPIENTS = 32;
constexpr int YZ_MAX_WRAPPED_BYTES = 65536;

typedef struct YzKeyring {
    const char *home;             /* GnuPG's default when empty */
    const char *passphrase_file;  /* empty for none */
    bool (*is_interrupted)(void); /* optional; polled while gpg runs */
} YzKeyring;

typedef enum YzPgpFailure {
    YZ_PGP_NO_GNUPG,
    YZ_PGP_BAD_RECIPIENT,
    YZ_PGP_NO_SECRET_KEY,
    YZ_PGP_BAD_PASSPHRASE,
    YZ_PGP_INTERRUPTED,
    YZ_PGP_OTHER
} YzPgpFailure;

typedef struct YzPgpError {
    YzPgpFailure failure;
    char detail[512]; /* a sentence that contains no secret */
} YzPgpError;

/* An OpenPGP message. */
typedef struct YzWrappedKey {
    size_t size;
    char bytes[YZ_MAX_WRAPPED_BYTES];
} YzWrappedKey;

/*
 * Encrypts `key` into `wrapped` for `recipients`, a comma-separated list of keys in `keyring` as
 * gpg names them. Any one of them can unwrap it. Returns false, and sets `error`, on failure.
 */
[[nodiscard]] bool yz_pgp_wrap(const YzKeyring *keyring, const char *recipients,
                               const YzDataKey *key, YzWrappedKey *wrapped, YzPgpError *error);

/*
 * Decrypts the `size` bytes of `message` with `keyring` into `key->secret`. Returns false, and sets
 * `error`, on failure or if `message` holds a key other than `key->id`.
 */
[[nodiscard]] bool yz_pgp_unwrap(const YzKeyring *keyring, const char *message, size_t size,
                                 YzDataKey *key, YzPgpError *error);

#endif
