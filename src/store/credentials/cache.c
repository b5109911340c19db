/*
 * Resolving credentials blocks, so a short-lived thread does it. The event loop fills `lookup` and
 * starts the thread, and reads `lookup` again only after joining it, so no lock is needed. The
 * current credentials stay in use during a refresh, until they expire. A failure is cached for a
 * backoff period.
 */
#include "store/credentials/cache.h"

#include <assert.h>
#include <pthread.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "common/clock.h"

constexpr int REFRESH_EARLY_SECONDS = 300;
constexpr int REREAD_SECONDS = 300;
constexpr int RETRY_REFRESH_SECONDS = 10;
constexpr int MIN_FAILURE_BACKOFF_US = 200000;
constexpr int MAX_FAILURE_BACKOFF_US = 3200000;

/* Only the thread accesses this until it is joined. */
static struct {
    YzLocation location;
    bool is_instance_expected;
    bool succeeded;
    YzCredentials credentials;
    YzStoreError error;
} lookup;

static pthread_t thread;
static bool is_resolving;

static YzCredentials current_credentials;
static int64_t generation;
static bool is_usable;
static int64_t refresh_time;
static YzStoreError last_error;
static int64_t failure_until_us;
static int64_t failure_backoff_us = MIN_FAILURE_BACKOFF_US;

static void *run_lookup(void *)
{
    lookup.succeeded = yz_credentials_resolve(&lookup.location, lookup.is_instance_expected,
                                              &lookup.credentials, &lookup.error);
    return nullptr;
}

static void apply_lookup_result(int64_t now)
{
    assert(!is_resolving);

    /* Only an unavailable service is retried, so a corrected file takes effect at once. */
    if (lookup.succeeded || lookup.error.status != YZ_STORE_UNAVAILABLE)
        failure_backoff_us = MIN_FAILURE_BACKOFF_US;
    if (!lookup.succeeded) {
        last_error = lookup.error;
        failure_until_us = yz_get_monotonic_us() + failure_backoff_us;
        failure_backoff_us = MIN(2 * failure_backoff_us, MAX_FAILURE_BACKOFF_US);
        refresh_time = now + RETRY_REFRESH_SECONDS;
        return;
    }

    const YzCredentials *resolved = &lookup.credentials;
    if (strcmp(resolved->key_id, current_credentials.key_id) != 0 ||
        strcmp(resolved->secret, current_credentials.secret) != 0 ||
        strcmp(resolved->token, current_credentials.token) != 0)
        generation++;
    current_credentials = *resolved;
    is_usable = true;

    /* The store decides whether they have already expired, since the local clock may be wrong. */
    int64_t lifetime = current_credentials.expiry_time - now;
    if (lifetime <= 0) {
        current_credentials.expiry_time = 0;
        refresh_time = now + REREAD_SECONDS;
    } else if (lifetime / 2 > REFRESH_EARLY_SECONDS) {
        refresh_time = current_credentials.expiry_time - REFRESH_EARLY_SECONDS;
    } else {
        refresh_time = now + (lifetime + 1) / 2;
    }
}

YzCredentialState yz_credentials_get(const YzLocation *location, const YzCredentials **credentials,
                                     YzStoreError *error)
{
    int64_t now = time(nullptr);

    if (is_resolving && pthread_tryjoin_np(thread, nullptr) == 0) {
        is_resolving = false;
        apply_lookup_result(now);
    }
    if (current_credentials.expiry_time != 0 && now >= current_credentials.expiry_time)
        is_usable = false;
    if (!is_usable && yz_get_monotonic_us() < failure_until_us) {
        *error = last_error;
        return YZ_CREDENTIALS_FAILED;
    }
    if (!is_resolving && (!is_usable || now >= refresh_time)) {
        lookup.location = *location;
        lookup.is_instance_expected = current_credentials.is_from_instance;
        is_resolving = pthread_create(&thread, nullptr, run_lookup, nullptr) == 0;
    }
    *credentials = &current_credentials;
    return is_usable ? YZ_CREDENTIALS_READY : YZ_CREDENTIALS_PENDING;
}

int64_t yz_credentials_get_generation(void)
{
    return generation;
}

void yz_credentials_invalidate(void)
{
    is_usable = false;
    failure_until_us = 0;
}
