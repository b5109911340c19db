#include "crypto/openpgp.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <gpgme.h>
#include <openssl/crypto.h>

#include "crypto/subprocess.h"

/* A message contains this line and then the secret, which binds the secret to its key id. */
#define LABEL_FORMAT "yezzey data key 1 %020" PRId64 "\n"
constexpr int MAX_PAYLOAD_BYTES = 128;

constexpr int MAX_NAME_BYTES = 256;
constexpr int MAX_PASSPHRASE_BYTES = 1024;
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

typedef struct Operation {
    const YzKeyring *keyring;
    YzPgpError *error;
    bool has_failed;
    gpgme_ctx_t context;
    gpgme_data_t input;
    gpgme_data_t output;
    gpgme_key_t recipients[YZ_MAX_RECIPIENTS + 1];
    char payload[MAX_PAYLOAD_BYTES];
} Operation;

/* Records only the first failure of `operation`, which causes any later one. Returns false. */
[[gnu::format(printf, 3, 4)]] static bool set_error(Operation *operation, YzPgpFailure failure,
                                                    const char *format, ...)
{
    va_list arguments;

    if (operation->has_failed)
        return false;
    operation->has_failed = true;
    operation->error->failure = failure;
    va_start(arguments, format);
    (void)vsnprintf(operation->error->detail, sizeof(operation->error->detail), format, arguments);
    va_end(arguments);
    return false;
}

static bool check_status(Operation *operation, gpgme_error_t status)
{
    return status == 0 ||
           set_error(operation, YZ_PGP_OTHER, "GnuPG reported: %s.", gpgme_strerror(status));
}

/*
 * Writes the first line of the passphrase file to `pipe`, without any byte order mark or carriage
 * return.
 */
static bool send_passphrase(Operation *operation, int pipe)
{
    const char *path = operation->keyring->passphrase_file;
    char line[MAX_PASSPHRASE_BYTES] = "";
    FILE *file = fopen(path, "re");

    if (file == nullptr)
        return set_error(operation, YZ_PGP_BAD_PASSPHRASE,
                         "Could not open the passphrase file \"%s\": %s.", path, strerror(errno));
    (void)setvbuf(file, nullptr, _IONBF, 0);

    bool is_sent = fgets(line, sizeof(line), file) != nullptr;
    char *start = line;

    (void)fclose(file);
    if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        start += strlen(BYTE_ORDER_MARK);

    size_t length = strcspn(start, "\r\n");
    start[length] = '\n';
    is_sent = is_sent && length > 0 && gpgme_io_writen(pipe, start, length + 1) == 0;
    OPENSSL_cleanse(line, sizeof(line));
    return is_sent || set_error(operation, YZ_PGP_BAD_PASSPHRASE,
                                "The file \"%s\" holds no passphrase.", path);
}

static gpgme_error_t on_passphrase_request(void *argument, const char *, const char *,
                                           int was_wrong, int pipe)
{
    Operation *operation = argument;

    if (operation->keyring->passphrase_file[0] == '\0')
        set_error(operation, YZ_PGP_BAD_PASSPHRASE, "The secret key needs a passphrase.");
    else if (!was_wrong && send_passphrase(operation, pipe))
        return 0;
    return gpgme_error(GPG_ERR_BAD_PASSPHRASE);
}

static bool begin_operation(Operation *operation)
{
    const char *home = operation->keyring->home;
    struct stat status;

    if (gpgme_check_version(nullptr) == nullptr ||
        gpgme_engine_check_version(GPGME_PROTOCOL_OpenPGP) != 0)
        return set_error(operation, YZ_PGP_NO_GNUPG, "The program gpg was not found.");
    if (home[0] != '\0' && stat(home, &status) != 0)
        return set_error(operation, YZ_PGP_OTHER, "Could not open the GnuPG home \"%s\": %s.", home,
                         strerror(errno));
    if (!check_status(operation, gpgme_new(&operation->context)))
        return false;
    gpgme_set_offline(operation->context, 1);
    gpgme_set_passphrase_cb(operation->context, on_passphrase_request, operation);
    return check_status(operation,
                        gpgme_ctx_set_engine_info(operation->context, GPGME_PROTOCOL_OpenPGP,
                                                  nullptr, home[0] != '\0' ? home : nullptr)) &&
           check_status(operation, gpgme_set_pinentry_mode(operation->context,
                                                           GPGME_PINENTRY_MODE_LOOPBACK)) &&
           check_status(operation, gpgme_data_new(&operation->output));
}

static bool end_operation(Operation *operation)
{
    gpgme_release(operation->context);
    gpgme_data_release(operation->input);
    gpgme_data_release(operation->output);
    for (gpgme_key_t *key = operation->recipients; *key != nullptr; key++)
        gpgme_key_unref(*key);
    OPENSSL_cleanse(operation->payload, sizeof(operation->payload));
    return !operation->has_failed;
}

/* Copies the output of `operation` to `buffer` and frees it. Fails if it exceeds `capacity`. */
static bool copy_output(Operation *operation, char *buffer, size_t capacity, size_t *size)
{
    char *bytes = gpgme_data_release_and_get_mem(operation->output, size);
    bool is_within_capacity = bytes != nullptr && *size <= capacity;

    operation->output = nullptr;
    if (is_within_capacity) {
        memcpy(buffer, bytes, *size);
        OPENSSL_cleanse(bytes, *size);
    }
    gpgme_free(bytes);
    return is_within_capacity ||
           set_error(operation, YZ_PGP_OTHER, "GnuPG's output has an unexpected size.");
}

static bool find_recipient(Operation *operation, const char *name, gpgme_key_t *key)
{
    gpgme_error_t status = gpgme_get_key(operation->context, name, key, 0);

    if (status != 0)
        *key = nullptr;
    if (gpgme_err_code(status) == GPG_ERR_AMBIGUOUS_NAME)
        return set_error(operation, YZ_PGP_BAD_RECIPIENT, "Several OpenPGP keys match \"%s\".",
                         name);
    if (*key == nullptr)
        return set_error(operation, YZ_PGP_BAD_RECIPIENT, "The keyring has no OpenPGP key \"%s\".",
                         name);
    if ((*key)->expired || (*key)->revoked || (*key)->disabled || !(*key)->can_encrypt)
        return set_error(operation, YZ_PGP_BAD_RECIPIENT,
                         "The OpenPGP key \"%s\" is expired, revoked or not made for encryption.",
                         name);
    return true;
}

static bool find_recipients(Operation *operation, const char *list)
{
    int recipient_count = 0;

    for (;;) {
        char name[MAX_NAME_BYTES];

        list += strspn(list, ", \t\r\n");
        if (*list == '\0')
            return recipient_count > 0 ||
                   set_error(operation, YZ_PGP_BAD_RECIPIENT, "No OpenPGP key is named.");

        size_t length = strcspn(list, ",");
        while (isspace((unsigned char)list[length - 1]) && length > 1)
            length--;
        if (recipient_count == YZ_MAX_RECIPIENTS || length >= sizeof(name))
            return set_error(operation, YZ_PGP_BAD_RECIPIENT,
                             "At most %d OpenPGP keys can be named, in under %d bytes each.",
                             YZ_MAX_RECIPIENTS, MAX_NAME_BYTES);
        memcpy(name, list, length);
        name[length] = '\0';
        if (!find_recipient(operation, name, &operation->recipients[recipient_count++]))
            return false;
        list += length;
    }
}

static size_t write_label(int64_t key_id, char *payload)
{
    return (size_t)snprintf(payload, MAX_PAYLOAD_BYTES, LABEL_FORMAT, key_id);
}

static bool wrap_key(const YzKeyring *keyring, const char *recipients, const YzDataKey *key,
                     YzWrappedKey *wrapped, YzPgpError *error)
{
    /* A key that the server's settings name is trusted, whatever the keyring's trust level. */
    constexpr gpgme_encrypt_flags_t flags =
        GPGME_ENCRYPT_ALWAYS_TRUST | GPGME_ENCRYPT_NO_ENCRYPT_TO;
    Operation operation = {.keyring = keyring, .error = error};
    size_t label_size = write_label(key->id, operation.payload);

    assert(label_size + sizeof(key->secret) <= sizeof(operation.payload));
    memcpy(operation.payload + label_size, key->secret, sizeof(key->secret));
    if (begin_operation(&operation) && find_recipients(&operation, recipients) &&
        check_status(&operation, gpgme_data_new_from_mem(&operation.input, operation.payload,
                                                         label_size + sizeof(key->secret), 0)) &&
        check_status(&operation, gpgme_op_encrypt(operation.context, operation.recipients, flags,
                                                  operation.input, operation.output)))
        copy_output(&operation, wrapped->bytes, sizeof(wrapped->bytes), &wrapped->size);
    return end_operation(&operation);
}

static bool check_decryption(Operation *operation, gpgme_error_t status)
{
    gpgme_decrypt_result_t result = gpgme_op_decrypt_result(operation->context);

    if (gpgme_err_code(status) == GPG_ERR_BAD_PASSPHRASE)
        return set_error(operation, YZ_PGP_BAD_PASSPHRASE, "The passphrase in \"%s\" is wrong.",
                         operation->keyring->passphrase_file);
    if (gpgme_err_code(status) == GPG_ERR_NO_SECKEY && result != nullptr &&
        result->recipients != nullptr)
        return set_error(operation, YZ_PGP_NO_SECRET_KEY,
                         "The keyring has no secret key for OpenPGP key %s%s.",
                         result->recipients->keyid,
                         result->recipients->next != nullptr ? " or the other recipients" : "");
    return check_status(operation, status);
}

static bool unwrap_key(const YzKeyring *keyring, const char *message, size_t size, YzDataKey *key,
                       YzPgpError *error)
{
    Operation operation = {.keyring = keyring, .error = error};
    char label[MAX_PAYLOAD_BYTES];
    size_t label_size = write_label(key->id, label);
    size_t payload_size = 0;

    if (begin_operation(&operation) &&
        check_status(&operation, gpgme_data_new_from_mem(&operation.input, message, size, 0)) &&
        check_decryption(&operation,
                         gpgme_op_decrypt(operation.context, operation.input, operation.output)) &&
        copy_output(&operation, operation.payload, sizeof(operation.payload), &payload_size)) {
        if (payload_size == label_size + sizeof(key->secret) &&
            memcmp(operation.payload, label, label_size) == 0)
            memcpy(key->secret, operation.payload + label_size, sizeof(key->secret));
        else
            set_error(&operation, YZ_PGP_OTHER, "The OpenPGP message does not hold this data key.");
    }
    return end_operation(&operation);
}

/*
 * The arguments and results of one call. Results are stored inline, since the subprocess does not
 * share the memory that a pointer would refer to.
 */
typedef struct SubprocessCall {
    const YzKeyring *keyring;
    const char *recipients; /* for wrapping */
    const char *message;    /* for unwrapping */
    size_t message_size;
    YzDataKey key;
    YzWrappedKey wrapped;
    YzPgpError error;
    bool succeeded;
} SubprocessCall;

static void run_wrap(void *state)
{
    SubprocessCall *call = state;

    call->succeeded =
        wrap_key(call->keyring, call->recipients, &call->key, &call->wrapped, &call->error);
}

static void run_unwrap(void *state)
{
    SubprocessCall *call = state;

    call->succeeded =
        unwrap_key(call->keyring, call->message, call->message_size, &call->key, &call->error);
}

static bool run_call(void (*work)(void *state), SubprocessCall *call, YzPgpError *error)
{
    Operation operation = {.error = error};

    switch (yz_run_in_subprocess(work, call, sizeof(*call), call->keyring->is_interrupted)) {
    case YZ_SUBPROCESS_NOT_STARTED:
        return set_error(&operation, YZ_PGP_OTHER, "Could not start a process: %s.",
                         strerror(errno));
    case YZ_SUBPROCESS_INTERRUPTED:
        return set_error(&operation, YZ_PGP_INTERRUPTED, "The wait for GnuPG was interrupted.");
    case YZ_SUBPROCESS_CRASHED:
        return set_error(&operation, YZ_PGP_OTHER, "The process that calls GnuPG was terminated.");
    case YZ_SUBPROCESS_DONE:
        break;
    }
    *error = call->error;
    return call->succeeded;
}

bool yz_pgp_wrap(const YzKeyring *keyring, const char *recipients, const YzDataKey *key,
                 YzWrappedKey *wrapped, YzPgpError *error)
{
    SubprocessCall call = {.keyring = keyring, .recipients = recipients, .key = *key};
    bool succeeded = run_call(run_wrap, &call, error);

    if (succeeded)
        *wrapped = call.wrapped;
    OPENSSL_cleanse(&call.key, sizeof(call.key));
    return succeeded;
}

bool yz_pgp_unwrap(const YzKeyring *keyring, const char *message, size_t size, YzDataKey *key,
                   YzPgpError *error)
{
    SubprocessCall call = {
        .keyring = keyring, .message = message, .message_size = size, .key.id = key->id};
    bool succeeded = run_call(run_unwrap, &call, error);

    if (succeeded)
        *key = call.key;
    OPENSSL_cleanse(&call.key, sizeof(call.key));
    return succeeded;
}
