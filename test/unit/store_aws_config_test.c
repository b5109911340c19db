/* The endpoint and region that AWS's variables and profiles select. No network is used. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>
#include <string.h>

#include "common/aws_defaults.h"
#include "proxy_fixture.h"
#include "store/credentials/sts.h"
#include "store/iso_time.h"

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");

    if (!file)
        abort();
    assert_true(fputs(text, file) >= 0);
    assert_int_equal(fclose(file), 0);
}

static int reset_environment(void **)
{
    clearenv();
    setenv("AWS_CONFIG_FILE", "config", 1);
    setenv("AWS_SHARED_CREDENTIALS_FILE", "credentials", 1);
    write_file("config", "");
    write_file("credentials", "");
    return 0;
}

/* `expected` is "host/bucket_path region", or the cause of the error. */
static void assert_location(YzStoreSettings settings, const char *expected)
{
    YzAwsDefaults defaults = {};
    YzLocation location;
    YzStoreError error;
    YzBuffer actual = {};

    if (yz_aws_defaults_apply(&defaults, &settings, &error) &&
        yz_location_parse(&settings, &location, &error))
        yz_buffer_printf(&actual, "%s%s %s", location.host, location.bucket_path, location.region);
    else
        yz_buffer_printf(&actual, "%s", error.cause);
    assert_string_equal(actual.data, expected);
    yz_buffer_free(&actual);
    yz_aws_defaults_free(&defaults);
}

static void assert_sts_url(const char *region, const char *expected)
{
    YzBuffer url = yz_sts_get_url(region);

    assert_string_equal(url.data, expected);
    yz_buffer_free(&url);
}

static const YzStoreSettings bucket = {"s3://b"};

static void applies_sources_in_order_of_precedence(void **)
{
    assert_location(bucket, "b.s3.us-east-1.amazonaws.com us-east-1");
    write_file("config", "[default]\nregion = r1\nendpoint_url = http://profile\n");
    assert_location(bucket, "profile/b r1");
    assert_sts_url("r1", "http://profile");
    write_file("config", "[services s]\ns3 =\n  endpoint_url = http://service\n"
                         "sqs =\n  endpoint_url = http://other\n"
                         "[default]\nendpoint_url = http://profile\nservices = s\n");
    write_file("credentials", "[default]\nregion = r2\n");
    assert_location(bucket, "service/b r2");
    setenv("AWS_ENDPOINT_URL", "http://global", 1);
    setenv("AWS_DEFAULT_REGION", "r3", 1);
    assert_location(bucket, "global/b r3");
    setenv("AWS_ENDPOINT_URL_S3", "http://s3", 1);
    setenv("AWS_REGION", "r4", 1);
    assert_location(bucket, "s3/b r4");
    assert_sts_url("r4", "http://global");
    assert_location((YzStoreSettings){"s3://b", "http://setting", "r5"}, "setting/b r5");
    assert_location((YzStoreSettings){"gs://b"}, "storage.googleapis.com/b auto");
    setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true", 1);
    assert_location(bucket, "b.s3.r4.amazonaws.com r4");
}

static void selects_fips_endpoints_and_partitions(void **)
{
    assert_sts_url("cn-north-1", "https://sts.cn-north-1.amazonaws.com.cn/");
    assert_sts_url("eusc-de-east-1", "https://sts.eusc-de-east-1.amazonaws.eu/");
    write_file("config", "[default]\nuse_fips_endpoint = true\nregion = us-east-2\n");
    assert_location(bucket, "b.s3-fips.us-east-2.amazonaws.com us-east-2");
    assert_sts_url("us-east-2", "https://sts-fips.us-east-2.amazonaws.com/");
    assert_sts_url("us-gov-west-1", "https://sts.us-gov-west-1.amazonaws.com/");
    setenv("AWS_USE_FIPS_ENDPOINT", "false", 1);
    assert_location(bucket, "b.s3.us-east-2.amazonaws.com us-east-2");
}

static void selects_the_addressing_style(void **)
{
    assert_location((YzStoreSettings){"s3://b", .addressing_style = YZ_ADDRESSING_PATH},
                    "s3.us-east-1.amazonaws.com/b us-east-1");
    assert_location(
        (YzStoreSettings){"s3://b", "http://store:9/x", .addressing_style = YZ_ADDRESSING_VIRTUAL},
        "b.store:9/x us-east-1");
    write_file("config", "[default]\ns3 =\n  addressing_style = virtual\n  region = nested\n"
                         "endpoint_url = http://store\n");
    assert_location(bucket, "b.store us-east-1");
    assert_location((YzStoreSettings){"s3://b", "http://setting"}, "setting/b us-east-1");
}

static void matches_whole_profile_names(void **)
{
    char name[301] = "";
    YzBuffer text = {};

    memset(name, 'p', sizeof(name) - 1);
    yz_buffer_printf(&text,
                     "[profile %s]\nregion = long\n[profile %sx]\nregion = longer\n"
                     "[profile 'a b']\nregion = quoted\n[sso-session a b]\nregion = other\n",
                     name, name);
    write_file("config", text.data);
    setenv("AWS_PROFILE", name, 1);
    assert_location(bucket, "b.s3.long.amazonaws.com long");
    setenv("AWS_PROFILE", "a b", 1);
    assert_location(bucket, "b.s3.quoted.amazonaws.com quoted");
    yz_buffer_free(&text);
}

static void takes_keys_from_one_file(void **)
{
    YzAwsProfile profile;
    YzStoreError error;

    write_file("config", "[default]\naws_access_key_id = old\naws_session_token = old\n");
    write_file("credentials", "[default]\naws_access_key_id = new\n");
    assert_true(yz_aws_profile_read(&profile, nullptr, &error));
    assert_string_equal(yz_aws_profile_get(&profile, "aws_access_key_id"), "new");
    assert_null(yz_aws_profile_get(&profile, "aws_session_token"));
    yz_aws_profile_free(&profile);
}

static void errors_name_the_origin_of_a_value(void **)
{
    setenv("AWS_ENDPOINT_URL_S3", "store:9000", 1);
    assert_location(bucket, "AWS_ENDPOINT_URL_S3 does not begin with https:// or http://.");
    write_file("config", "[default]\nregion = a/b\n");
    assert_location(bucket, "The profile's region is not a region name such as eu-west-1.");
}

static void parses_the_zone_of_an_expiration(void **)
{
    assert_int_equal(yz_parse_iso_time("1970-01-01T03:00:00Z"), 3 * 3600);
    assert_int_equal(yz_parse_iso_time("1970-01-01T03:00:00.250+02:00"), 3600);
    assert_int_equal(yz_parse_iso_time("1970-01-01T03:00:00"), 3 * 3600);
    assert_int_equal(yz_parse_iso_time("tomorrow"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(applies_sources_in_order_of_precedence, reset_environment),
        cmocka_unit_test_setup(selects_fips_endpoints_and_partitions, reset_environment),
        cmocka_unit_test_setup(selects_the_addressing_style, reset_environment),
        cmocka_unit_test_setup(matches_whole_profile_names, reset_environment),
        cmocka_unit_test_setup(takes_keys_from_one_file, reset_environment),
        cmocka_unit_test_setup(errors_name_the_origin_of_a_value, reset_environment),
        cmocka_unit_test(parses_the_zone_of_an_expiration),
    };

    yz_test_enter_directory();
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
