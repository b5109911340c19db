#include "common/aws_defaults.h"

#include <assert.h>
#include <string.h>
#include <strings.h>

#define BLANKS " \t\r\n"

static bool is_blank(const char *text)
{
    return !text || text[strspn(text, BLANKS)] == '\0';
}

static void apply_region(const YzAwsProfile *profile, YzStoreSettings *settings)
{
    const char *const candidates[][2] = {
        {"AWS_REGION", yz_get_environment("AWS_REGION")},
        {"AWS_DEFAULT_REGION", yz_get_environment("AWS_DEFAULT_REGION")},
        {"The profile's region", yz_aws_profile_get(profile, "region")},
    };

    for (size_t i = 0; i < sizeof(candidates) / sizeof(*candidates); i++) {
        if (is_blank(settings->region) && !is_blank(candidates[i][1])) {
            settings->region_origin = candidates[i][0];
            settings->region = candidates[i][1];
        }
    }
}

static void apply_endpoint(YzAwsDefaults *defaults, YzStoreSettings *settings)
{
    char region[YZ_SETTING_SIZE] = YZ_DEFAULT_REGION;

    settings->endpoint =
        yz_aws_find_endpoint(&defaults->profile, YZ_AWS_S3, &settings->endpoint_origin);
    if (settings->endpoint ||
        !yz_aws_option_is_true(&defaults->profile, "AWS_USE_FIPS_ENDPOINT", "use_fips_endpoint"))
        return;

    /* yz_location_parse rejects a malformed region before it looks at the endpoint. */
    if (!is_blank(settings->region))
        yz_copy_trimmed(region, sizeof(region), settings->region);
    yz_buffer_printf(&defaults->fips_endpoint, "https://s3-fips.%s.%s", region,
                     yz_aws_get_dns_suffix(region));
    settings->endpoint = defaults->fips_endpoint.data;
}

bool yz_aws_defaults_apply(YzAwsDefaults *defaults, YzStoreSettings *settings, YzStoreError *error)
{
    assert(settings->url != nullptr);

    const char *url = settings->url + strspn(settings->url, BLANKS);
    bool needs_endpoint = is_blank(settings->endpoint);
    YzStoreError read_error;

    yz_aws_defaults_free(defaults);
    if (strncasecmp(url, "s3://", strlen("s3://")) != 0)
        return true;

    /* Falling back to AWS could send the data to a different store than the file names. */
    if (!yz_aws_profile_read(&defaults->profile, nullptr, &read_error) && needs_endpoint)
        return yz_store_set_error(error, YZ_STORE_BAD_SETTINGS,
                                  "%s It may name the endpoint, since yezzey.s3_endpoint is empty.",
                                  read_error.cause);
    apply_region(&defaults->profile, settings);
    if (!needs_endpoint)
        return true;
    apply_endpoint(defaults, settings);

    /* The profile's style describes the profile's endpoint, not one from yezzey.s3_endpoint. */
    const char *style = yz_aws_profile_get(&defaults->profile, "s3.addressing_style");
    if (style && settings->endpoint && settings->addressing_style == YZ_ADDRESSING_AUTO &&
        strcmp(style, "virtual") == 0)
        settings->addressing_style = YZ_ADDRESSING_VIRTUAL;
    return true;
}

void yz_aws_defaults_free(YzAwsDefaults *defaults)
{
    yz_aws_profile_free(&defaults->profile);
    yz_buffer_free(&defaults->fips_endpoint);
}
