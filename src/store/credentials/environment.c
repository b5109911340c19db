#include "store/credentials/environment.h"

YzProviderResult yz_credentials_load_from_environment(const YzProviderContext *context)
{
    if (!yz_get_environment("AWS_ACCESS_KEY_ID") && !yz_get_environment("AWS_SECRET_ACCESS_KEY"))
        return YZ_PROVIDER_ABSENT;
    return yz_credentials_accept(
        context, "the server's environment", yz_get_environment("AWS_ACCESS_KEY_ID"),
        yz_get_environment("AWS_SECRET_ACCESS_KEY"), yz_get_environment("AWS_SESSION_TOKEN"));
}
