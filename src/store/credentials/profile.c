/*
 * A profile's credentials come from its role, or else its keys, or else its credential_process.
 * Assuming a role requires source credentials, which may recursively come from another profile.
 */
#include "store/credentials/profile.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "store/credentials/environment.h"
#include "store/credentials/process.h"
#include "store/credentials/services.h"
#include "store/credentials/sts.h"

constexpr int MAX_ROLE_CHAIN_LENGTH = 8;

static YzProviderResult resolve_profile(const YzProviderContext *context, const char *name,
                                        int depth);

static YzProviderResult reject_profile(const YzProviderContext *context,
                                       const YzAwsProfile *profile, const char *reason)
{
    yz_store_set_error(context->error, YZ_STORE_NO_CREDENTIALS, "The AWS profile \"%.100s\" %s",
                       profile->name, reason);
    return YZ_PROVIDER_FAILED;
}

static bool has_keys(const YzAwsProfile *profile)
{
    return yz_aws_profile_get(profile, "aws_access_key_id") ||
           yz_aws_profile_get(profile, "aws_secret_access_key");
}

/* Loads the credentials of `profile`, ignoring its role. */
static YzProviderResult resolve_own_credentials(const YzProviderContext *context,
                                                const YzAwsProfile *profile)
{
    const char *command = yz_aws_profile_get(profile, "credential_process");

    if (has_keys(profile))
        return yz_credentials_accept(context, "the AWS profile",
                                     yz_aws_profile_get(profile, "aws_access_key_id"),
                                     yz_aws_profile_get(profile, "aws_secret_access_key"),
                                     yz_aws_profile_get(profile, "aws_session_token"));
    if (command)
        return yz_credentials_load_from_process(context, command);
    if (yz_aws_profile_get(profile, "sso_session") ||
        yz_aws_profile_get(profile, "sso_start_url") ||
        yz_aws_profile_get(profile, "login_session"))
        return reject_profile(context, profile,
                              "uses single sign-on or a console login, which is not supported. "
                              "Use a profile with \"credential_process = aws configure "
                              "export-credentials --profile NAME\" instead.");
    return YZ_PROVIDER_ABSENT;
}

static YzProviderResult resolve_credential_source(const YzProviderContext *context,
                                                  const YzAwsProfile *profile, const char *source)
{
    YzProviderContext instance_context = *context;

    instance_context.is_instance_expected = true;
    if (strcasecmp(source, "Environment") == 0)
        return yz_credentials_load_from_environment(context);
    if (strcasecmp(source, "EcsContainer") == 0)
        return yz_credentials_load_from_container(context);
    if (strcasecmp(source, "Ec2InstanceMetadata") == 0)
        return yz_credentials_load_from_instance(&instance_context);
    return reject_profile(context, profile,
                          "has a credential_source other than Environment, EcsContainer or "
                          "Ec2InstanceMetadata.");
}

static YzProviderResult resolve_role(const YzProviderContext *context, const YzAwsProfile *profile,
                                     int depth)
{
    assert(depth <= MAX_ROLE_CHAIN_LENGTH);

    const char *source_profile = yz_aws_profile_get(profile, "source_profile");
    const char *source = yz_aws_profile_get(profile, "credential_source");
    const char *token_file = yz_aws_profile_get(profile, "web_identity_token_file");
    YzRole role = {.arn = yz_aws_profile_get(profile, "role_arn"),
                   .session_name = yz_aws_profile_get(profile, "role_session_name"),
                   .external_id = yz_aws_profile_get(profile, "external_id"),
                   .duration_seconds = yz_aws_profile_get(profile, "duration_seconds")};
    YzProviderResult result;

    if (token_file)
        return yz_sts_assume_role_with_web_identity(context, &role, token_file);
    if (yz_aws_profile_get(profile, "mfa_serial"))
        return reject_profile(context, profile,
                              "has mfa_serial, but a server cannot ask for a code. Use a role that "
                              "does not require one.");
    if (source_profile && source)
        return reject_profile(context, profile,
                              "has both source_profile and credential_source. Remove one.");
    if (depth == MAX_ROLE_CHAIN_LENGTH)
        return reject_profile(context, profile,
                              "is in a cycle or an overlong chain of source_profile. End the chain "
                              "at a profile with credentials.");

    if (source)
        result = resolve_credential_source(context, profile, source);
    else if (source_profile && strcmp(source_profile, profile->name) != 0)
        result = resolve_profile(context, source_profile, depth + 1);
    else
        result = resolve_own_credentials(context, profile);
    if (result == YZ_PROVIDER_ABSENT)
        return reject_profile(context, profile,
                              "has role_arn, but no credentials to assume it with. Check its "
                              "source_profile, credential_source or web_identity_token_file.");
    return result == YZ_PROVIDER_FOUND ? yz_sts_assume_role(context, &role) : result;
}

/*
 * Loads the credentials of the profile `name`. `depth` is its position in a chain of
 * source_profile; in a source profile, keys take precedence over a role.
 */
static YzProviderResult resolve_profile(const YzProviderContext *context, const char *name,
                                        int depth)
{
    YzAwsProfile profile;
    YzProviderResult result;

    if (!yz_aws_profile_read(&profile, name, context->error))
        result = YZ_PROVIDER_FAILED;
    else if (yz_aws_profile_get(&profile, "role_arn") && (depth == 0 || !has_keys(&profile)))
        result = resolve_role(context, &profile, depth);
    else
        result = resolve_own_credentials(context, &profile);

    if (result == YZ_PROVIDER_ABSENT && depth == 0 && strcmp(profile.name, "default") != 0) {
        yz_store_set_error(
            context->error, YZ_STORE_NO_CREDENTIALS,
            "AWS_PROFILE names \"%s\", which has no credentials in the shared files.",
            profile.name);
        result = YZ_PROVIDER_FAILED;
    }
    yz_aws_profile_free(&profile);
    return result;
}

YzProviderResult yz_credentials_load_from_profile(const YzProviderContext *context)
{
    return resolve_profile(context, nullptr, 0);
}

void yz_credentials_explain_file(YzBuffer *text)
{
    YzBuffer path = yz_aws_get_credentials_path();

    if (access(path.data, R_OK) == 0)
        yz_buffer_printf(text, "\"%s\" has no aws_access_key_id under [default], or is not UTF-8.",
                         path.data);
    else
        yz_buffer_printf(text, "Could not read \"%s\": %s.", path.data, strerror(errno));
    yz_buffer_free(&path);
}
