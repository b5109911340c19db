/* The credentials of the process, which are refreshed before they expire. */
#ifndef YZ_STORE_CREDENTIALS_CACHE_H
#define YZ_STORE_CREDENTIALS_CACHE_H

#include "store/credentials/credentials.h"

typedef enum YzCredentialState {
    YZ_CREDENTIALS_READY,
    YZ_CREDENTIALS_PENDING, /* a thread is resolving them; call again soon */
    YZ_CREDENTIALS_FAILED,
} YzCredentialState;

/*
 * Never blocks, but starts resolving credentials for `location` if necessary. For
 * YZ_CREDENTIALS_READY sets `*credentials`, which is valid until the next call; for
 * YZ_CREDENTIALS_FAILED sets `error`.
 */
[[nodiscard]] YzCredentialState yz_credentials_get(const YzLocation *location,
                                                   const YzCredentials **credentials,
                                                   YzStoreError *error);

/* Returns a counter that is incremented whenever resolving yields different credentials. */
int64_t yz_credentials_get_generation(void);

/* Makes the next yz_credentials_get resolve the credentials again. */
void yz_credentials_invalidate(void);

#endif
