#include "store/credentials/credentials.h"

#include <string.h>

#include "store/credentials/environment.h"
#include "store/credentials/profile.h"
#include "store/credentials/services.h"
#include "store/credentials/sts.h"

bool yz_credentials_resolve(const YzLocation *location, bool is_instance_expected,
                            YzCredentials *credentials, YzStoreError *error)
{
    static YzProviderResult (*const providers[])(const YzProviderContext *) = {
        yz_credentials_load_from_environment, yz_credentials_load_from_web_identity,
        yz_credentials_load_from_profile, yz_credentials_load_from_container,
        yz_credentials_load_from_instance};
    YzProviderContext context = {location, is_instance_expected, credentials, error};

    memset(credentials, 0, sizeof(*credentials));
    for (size_t i = 0; i < sizeof(providers) / sizeof(*providers); i++) {
        YzProviderResult result = providers[i](&context);

        if (result != YZ_PROVIDER_ABSENT)
            return result == YZ_PROVIDER_FOUND;
    }

    YzBuffer file_explanation = {};

    yz_credentials_explain_file(&file_explanation);
    yz_store_set_error(error, YZ_STORE_NO_CREDENTIALS,
                       "No credentials were found in the server's environment, a web identity, "
                       "the shared credentials file, or a container or instance role. %s",
                       file_explanation.data);
    yz_buffer_free(&file_explanation);
    return false;
}
