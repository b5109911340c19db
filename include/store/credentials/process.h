/* The credential provider for a profile's credential_process, a command that prints JSON. */
#ifndef YZ_STORE_CREDENTIALS_PROCESS_H
#define YZ_STORE_CREDENTIALS_PROCESS_H

#include "store/credentials/providers.h"

/* Runs the shell `command`, and loads the credentials that it prints into `context`. */
[[nodiscard]] YzProviderResult yz_credentials_load_from_process(const YzProviderContext *context,
                                                                const char *command);

#endif
