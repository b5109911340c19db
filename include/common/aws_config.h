/* The configuration that AWS's SDKs share: environment variables, and profiles in two files. */
#ifndef YZ_COMMON_AWS_CONFIG_H
#define YZ_COMMON_AWS_CONFIG_H

#include "common/buffer.h"
#include "common/status.h"

typedef struct YzAwsProfile {
    const char *name;
    YzBuffer properties; /* packed names and values; a later one overrides an earlier one */
} YzAwsProfile;

/* Returns the value of the environment variable `name`, or nullptr if it is unset or empty. */
const char *yz_get_environment(const char *name);

/*
 * Merges the profile `name` from the config and the credentials file; nullptr selects AWS_PROFILE
 * or "default". An absent file or profile has no properties. Returns false if a file exists and
 * cannot be read. Free `profile` in either case; `name` must outlive it.
 */
bool yz_aws_profile_read(YzAwsProfile *profile, const char *name, YzStoreError *error);

/* Frees the properties of `profile`. */
void yz_aws_profile_free(YzAwsProfile *profile);

/*
 * Returns the value of `property` in `profile`, or nullptr if it is unset or empty. A nested
 * property is named like "s3.addressing_style", and one of the profile's services section like
 * "services.s3.endpoint_url".
 */
const char *yz_aws_profile_get(const YzAwsProfile *profile, const char *property);

/*
 * Returns whether the environment variable `variable` is "true" or, if it is unset, whether
 * `property` of `profile` is.
 */
bool yz_aws_option_is_true(const YzAwsProfile *profile, const char *variable, const char *property);

typedef enum YzAwsService {
    YZ_AWS_S3,
    YZ_AWS_STS,
} YzAwsService;

/*
 * Returns the endpoint URL that the environment or `profile` configures for `service`, or nullptr.
 * Sets `*origin` to the name of the variable or property that supplied it.
 */
const char *yz_aws_find_endpoint(const YzAwsProfile *profile, YzAwsService service,
                                 const char **origin);

/* Returns the domain of the partition that `region` is in, such as "amazonaws.com". */
const char *yz_aws_get_dns_suffix(const char *region);

/* Returns the path of the shared credentials file. The caller frees the result. */
YzBuffer yz_aws_get_credentials_path(void);

#endif
