/* The credential providers for a container's agent and the instance metadata service. */
#ifndef YZ_STORE_CREDENTIALS_SERVICES_H
#define YZ_STORE_CREDENTIALS_SERVICES_H

#include "store/credentials/providers.h"

/* Loads temporary credentials from the agent that the environment names into `context`. */
[[nodiscard]] YzProviderResult yz_credentials_load_from_container(const YzProviderContext *context);

/* Loads the temporary credentials of the instance's role into `context`, with IMDSv2. */
[[nodiscard]] YzProviderResult yz_credentials_load_from_instance(const YzProviderContext *context);

/*
 * Returns whether a container's credentials may be fetched from `url`: it must use HTTPS, or name a
 * local agent.
 */
bool yz_credentials_url_is_safe(const char *url);

#endif
