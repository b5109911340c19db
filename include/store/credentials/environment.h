/* The credential provider for AWS_ACCESS_KEY_ID and its related variables. */
#ifndef YZ_STORE_CREDENTIALS_ENVIRONMENT_H
#define YZ_STORE_CREDENTIALS_ENVIRONMENT_H

#include "store/credentials/providers.h"

/* Loads the keys in the environment into `context`. */
[[nodiscard]] YzProviderResult
yz_credentials_load_from_environment(const YzProviderContext *context);

#endif
