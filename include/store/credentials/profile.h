/* The credential provider for AWS's shared config and credentials files. */
#ifndef YZ_STORE_CREDENTIALS_PROFILE_H
#define YZ_STORE_CREDENTIALS_PROFILE_H

#include "store/credentials/providers.h"

/* Loads the credentials of the profile that AWS_PROFILE names, or of "default", into `context`. */
[[nodiscard]] YzProviderResult yz_credentials_load_from_profile(const YzProviderContext *context);

/* Appends to `text` a sentence that explains why the shared credentials file provided no keys. */
void yz_credentials_explain_file(YzBuffer *text);

#endif
