/* Completes empty store settings from AWS's environment variables and profile, as the SDKs do. */
#ifndef YZ_COMMON_AWS_DEFAULTS_H
#define YZ_COMMON_AWS_DEFAULTS_H

#include "common/aws_config.h"
#include "common/location.h"

/* Holds the strings that completed settings point to. Start with {}. */
typedef struct YzAwsDefaults {
    YzAwsProfile profile;
    YzBuffer fips_endpoint;
} YzAwsDefaults;

/*
 * Fills the empty region, endpoint and addressing style of an s3:// store in `settings`, which is
 * then valid until `defaults` is reused or freed. Returns false, and sets `error`, if the endpoint
 * depends on a file that cannot be read.
 */
[[nodiscard]] bool yz_aws_defaults_apply(YzAwsDefaults *defaults, YzStoreSettings *settings,
                                         YzStoreError *error);

/* Frees the strings of `defaults`, which may then be reused. */
void yz_aws_defaults_free(YzAwsDefaults *defaults);

#endif
