/*
 * Each row of the key catalog holds a secret, either unwrapped or wrapped for OpenPGP recipients.
 * New objects use a key that is not retired and whose recipients equal yezzey.gpg_key_id.
 *
 * - A key's id is random and its secret never changes. So concurrent transactions that find no
 *   usable key each create one without waiting, and a cached secret is never stale, even after a
 *   rollback.
 * - Unwrapped secrets are cached in shared memory. An advisory lock per key makes concurrent cache
 *   misses run gpg once.
 * - Creating a key takes RowExclusiveLock on the catalog, and rotation ShareRowExclusiveLock. So a
 *   rotation either ends before the creator reads the keys, or sees the new key. Readers conflict
 *   with neither.
 */
#include "keys/data_key.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/lock.h"
#include "storage/spin.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "base/advisory_lock.h"
#include "base/shmem.h"
#include "catalog/key_catalog.h"
#include "crypto/openpgp.h"

static constexpr int CACHE_SET_COUNT = 512;
static constexpr int CACHE_WAY_COUNT = 8;

/* Each set lists its keys from newest to oldest. No key has the id 0. */
typedef struct KeyCache {
    slock_t mutex;
    YzDataKey sets[CACHE_SET_COUNT][CACHE_WAY_COUNT];
} KeyCache;

static KeyCache *cache;
static char *gpg_key_id;
static char *gpg_home;
static char *gpg_passphrase_file;

/* Sets the secret of `key` from the cache, by its id. Returns false on a miss. */
static bool find_cached_key(YzDataKey *key)
{
    const YzDataKey *set = cache->sets[(uint64)key->id % CACHE_SET_COUNT];
    int way = 0;

    SpinLockAcquire(&cache->mutex);
    while (way < CACHE_WAY_COUNT && set[way].id != key->id)
        way++;
    if (way < CACHE_WAY_COUNT)
        *key = set[way];
    SpinLockRelease(&cache->mutex);
    return way < CACHE_WAY_COUNT && key->id != 0;
}

static void add_cached_key(const YzDataKey *key)
{
    YzDataKey *set = cache->sets[(uint64)key->id % CACHE_SET_COUNT];

    SpinLockAcquire(&cache->mutex);
    for (int way = CACHE_WAY_COUNT - 1; way > 0; way--)
        set[way] = set[way - 1];
    set[0] = *key;
    SpinLockRelease(&cache->mutex);
}

static bool is_cancel_pending(void)
{
    return (QueryCancelPending || ProcDiePending) && INTERRUPTS_CAN_BE_PROCESSED();
}

static YzKeyring make_keyring(void)
{
    return (YzKeyring){gpg_home, gpg_passphrase_file, is_cancel_pending};
}

static const char *get_pgp_hint(YzPgpFailure failure)
{
    switch (failure) {
    case YZ_PGP_NO_GNUPG:
        return "Install GnuPG on the server.";
    case YZ_PGP_BAD_RECIPIENT:
        return "Set yezzey.gpg_key_id to the fingerprints, separated by commas, of encryption keys "
               "in the keyring at yezzey.gpg_home.";
    case YZ_PGP_NO_SECRET_KEY:
        return "Import the secret key into the keyring at yezzey.gpg_home.";
    case YZ_PGP_BAD_PASSPHRASE:
        return "Set yezzey.gpg_passphrase_file to a file that the server can read, with the "
               "passphrase on its first line.";
    default:
        return "Check that the server's user can use the keyring at yezzey.gpg_home.";
    }
}

[[noreturn]] static void raise_pgp_error(const char *action, int64 id, const YzPgpError *error)
{
    CHECK_FOR_INTERRUPTS();
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("could not %s data key %lld with OpenPGP", action, (long long)id),
            errdetail_internal("%s", error->detail), errhint("%s", get_pgp_hint(error->failure)));
}

/* Sets the secret of `key`, whose id is set, from the wrapped `material`. */
static void unwrap_key(const bytea *material, YzDataKey *key)
{
    YzKeyring keyring = make_keyring();
    YzPgpError error;

    if (!yz_pgp_unwrap(&keyring, VARDATA_ANY(material), VARSIZE_ANY_EXHDR(material), key, &error))
        raise_pgp_error("unwrap", key->id, &error);
}

static bytea *make_bytea(const void *bytes, size_t size)
{
    return cstring_to_text_with_len(bytes, (int)size);
}

/*
 * Returns `key` wrapped for `recipients`. Also unwraps the result, so that no key is stored in a
 * form that this server cannot read.
 */
static bytea *wrap_key(const YzDataKey *key, const char *recipients)
{
    Assert(recipients[0] != '\0');

    YzKeyring keyring = make_keyring();
    YzWrappedKey *wrapped = palloc(sizeof(YzWrappedKey));
    YzDataKey unwrapped = {.id = key->id};
    YzPgpError error;

    if (!yz_pgp_wrap(&keyring, recipients, key, wrapped, &error))
        raise_pgp_error("wrap", key->id, &error);

    bytea *material = make_bytea(wrapped->bytes, wrapped->size);

    pfree(wrapped);
    unwrap_key(material, &unwrapped);
    explicit_bzero(&unwrapped, sizeof(unwrapped));
    return material;
}

static YzDataKeyTuple *create_key(const char *recipients, bool is_retired)
{
    YzDataKey key;

    if (!pg_strong_random(&key, sizeof(key)))
        ereport(ERROR, errcode(ERRCODE_INTERNAL_ERROR), errmsg("could not generate a data key"));
    key.id = (int64)((uint64)key.id >> 2) + 1; /* positive */

    YzDataKeyTuple *tuple = palloc(sizeof(YzDataKeyTuple));

    *tuple = (YzDataKeyTuple){.id = key.id, .is_retired = is_retired, .recipients = recipients};
    tuple->material = recipients[0] != '\0' ? wrap_key(&key, recipients)
                                            : make_bytea(key.secret, sizeof(key.secret));
    yz_key_catalog_insert(tuple);
    add_cached_key(&key);
    explicit_bzero(&key, sizeof(key));
    return tuple;
}

static YzDataKeyTuple *find_current_key(List *keys, const char *recipients)
{
    ListCell *cell;

    foreach (cell, keys) {
        YzDataKeyTuple *key = lfirst(cell);

        if (!key->is_retired && strcmp(key->recipients, recipients) == 0)
            return key;
    }
    return nullptr;
}

/*
 * Returns the recipients for a new key, given the existing `keys`. A configuration reload takes
 * effect only between statements, so while one is pending, yezzey.gpg_key_id may name an OpenPGP
 * key that the last rotation replaced and that is about to be destroyed. The recipients of a
 * retired key are those of the last rotation.
 */
static const char *choose_recipients(List *keys)
{
    ListCell *cell;

    foreach (cell, keys) {
        const YzDataKeyTuple *key = lfirst(cell);

        if (key->is_retired && ConfigReloadPending)
            return key->recipients;
    }
    return gpg_key_id;
}

static const YzDataKeyTuple *get_or_create_current_key(void)
{
    const YzDataKeyTuple *key = find_current_key(yz_key_catalog_list(), gpg_key_id);

    if (key != nullptr)
        return key;

    /* Waits for a running rotation, and blocks later ones until this transaction ends. */
    yz_key_catalog_lock(RowExclusiveLock);

    List *keys = yz_key_catalog_list();
    const char *recipients = choose_recipients(keys);

    key = find_current_key(keys, recipients);
    return key != nullptr ? key : create_key(recipients, false);
}

int64 yz_data_key_get_current_id(void)
{
    return get_or_create_current_key()->id;
}

/* The lock makes concurrent processes, such as those after a restart, run gpg once for `key`. */
static void unwrap_into_cache(const YzDataKeyTuple *tuple, YzDataKey *key)
{
    LOCKTAG tag;

    SET_LOCKTAG_ADVISORY(tag, InvalidOid, (uint32)(key->id >> 32), (uint32)key->id, YZ_LOCK_UNWRAP);
    LockAcquire(&tag, ExclusiveLock, false, false);
    if (!find_cached_key(key)) {
        unwrap_key(tuple->material, key);
        add_cached_key(key);
    }
    LockRelease(&tag, ExclusiveLock, false);
}

void yz_data_key_get(int64 id, YzDataKey *key)
{
    key->id = id;
    if (find_cached_key(key))
        return;

    const YzDataKeyTuple *tuple = yz_key_catalog_find(id);

    if (tuple != nullptr && tuple->recipients[0] != '\0') {
        unwrap_into_cache(tuple, key);
    } else if (tuple != nullptr && VARSIZE_ANY_EXHDR(tuple->material) == sizeof(key->secret)) {
        memcpy(key->secret, VARDATA_ANY(tuple->material), sizeof(key->secret));
        add_cached_key(key);
    } else {
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("data key %lld is missing from yezzey.data_key or corrupted", (long long)id),
                errhint("Restore the database from a backup."));
    }
}

void yz_data_key_check_ready(void)
{
    /* One check per statement suffices, even if the statement offloads many partitions. */
    static TimestampTz checked_statement_start;
    static int64 checked_key_id;

    if (gpg_key_id[0] == '\0')
        return;

    const YzDataKeyTuple *tuple = get_or_create_current_key();
    YzDataKey key = {.id = tuple->id};

    if (key.id != checked_key_id || GetCurrentStatementStartTimestamp() != checked_statement_start)
        unwrap_key(tuple->material, &key);
    checked_key_id = key.id;
    checked_statement_start = GetCurrentStatementStartTimestamp();
    explicit_bzero(&key, sizeof(key));
}

int yz_data_key_rotate_all(void)
{
    ListCell *cell;

    if (gpg_key_id[0] == '\0')
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("there is no OpenPGP key to wrap data keys to"),
                errhint("Set yezzey.gpg_key_id and reload the configuration."));

    /* Waits for transactions that have created a key, and for another rotation. */
    yz_key_catalog_lock(ShareRowExclusiveLock);

    List *keys = yz_key_catalog_list();

    /* choose_recipients needs a retired key from which to read the new recipients. */
    if (keys == NIL)
        create_key(gpg_key_id, true);
    foreach (cell, keys) {
        YzDataKeyTuple *tuple = lfirst(cell);
        YzDataKey key;

        yz_data_key_get(tuple->id, &key);

        /* Backups contain the key as it was wrapped before, so it must not encrypt new objects. */
        tuple->is_retired = true;
        tuple->recipients = gpg_key_id;
        tuple->material = wrap_key(&key, gpg_key_id);
        explicit_bzero(&key, sizeof(key));
        yz_key_catalog_update(tuple);
    }
    return list_length(keys);
}

static Size get_shared_size(void)
{
    return sizeof(KeyCache);
}

static void initialize_shared(void)
{
    SpinLockInit(&cache->mutex);
}

void yz_data_key_init(void)
{
    DefineCustomStringVariable("yezzey.gpg_key_id", "OpenPGP keys that data keys are wrapped to.",
                               "Separate several with commas. When empty, data keys are stored "
                               "unwrapped, in a catalog that only superusers can read.",
                               &gpg_key_id, "", PGC_SIGHUP, GUC_SUPERUSER_ONLY, nullptr, nullptr,
                               nullptr);
    DefineCustomStringVariable("yezzey.gpg_home", "Directory of the GnuPG keyring.",
                               "When empty, GnuPG's default for the server's user.", &gpg_home, "",
                               PGC_SIGHUP, GUC_SUPERUSER_ONLY, nullptr, nullptr, nullptr);
    DefineCustomStringVariable("yezzey.gpg_passphrase_file",
                               "File whose first line is the secret key's passphrase.", nullptr,
                               &gpg_passphrase_file, "", PGC_SIGHUP, GUC_SUPERUSER_ONLY, nullptr,
                               nullptr, nullptr);
    yz_shmem_request("yezzey data keys", get_shared_size, (void **)&cache, initialize_shared);
}
