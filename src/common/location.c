#include "common/location.h"

#include <arpa/inet.h>
#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/aws_config.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define GOOGLE_ENDPOINT "https://storage.googleapis.com"
#define GOOGLE_DOMAIN ".googleapis.com"
#define GOOGLE_REGION "auto"
constexpr int MAX_KEY_LENGTH = YZ_KEY_SIZE - 1 - YZ_SETTING_SIZE;

bool yz_copy_trimmed(char *target, int capacity, const char *text)
{
    assert(capacity > 0);

    static const char blanks[] = " \t\r\n";

    text += strspn(text, blanks);
    size_t length = strlen(text);
    while (length > 0 && strchr(blanks, text[length - 1]))
        length--;
    if (length >= (size_t)capacity)
        return false;
    memcpy(target, text, length);
    target[length] = '\0';
    return true;
}

static bool has_only_characters(const char *text, const char *allowed)
{
    return text[strspn(text, allowed)] == '\0';
}

static bool has_control_character(const char *text)
{
    for (; *text; text++) {
        if ((unsigned char)*text < ' ')
            return true;
    }
    return false;
}

static bool is_dot_segment(const char *segment, size_t length)
{
    return length > 0 && length <= 2 && strncmp(segment, "..", length) == 0;
}

bool yz_key_prefix_is_valid(const char *prefix)
{
    if (strlen(prefix) > MAX_KEY_LENGTH || has_control_character(prefix))
        return false;
    while (*prefix) {
        size_t length = strcspn(prefix, "/");

        if (length == 0 || is_dot_segment(prefix, length))
            return false;
        prefix += length + (prefix[length] == '/');
    }
    return true;
}

bool yz_key_is_valid(const char *key)
{
    return key[0] != '\0' && key[strlen(key) - 1] != '/' && yz_key_prefix_is_valid(key);
}

bool yz_host_is_loopback(const char *host)
{
    char name[INET_ADDRSTRLEN];
    struct in_addr address;
    size_t length = strcspn(host, ":");

    if (strncmp(host, "[::1]", strlen("[::1]")) == 0)
        return true;
    if (length >= sizeof(name))
        return false;
    memcpy(name, host, length);
    name[length] = '\0';
    return strcasecmp(name, "localhost") == 0 ||
           (inet_pton(AF_INET, name, &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
}

/* Copies `value`, trimmed, to `target`. `name` is the setting's name for `error`. */
static bool copy_setting(char *target, const char *value, const char *name, YzStoreError *error)
{
    if (!yz_copy_trimmed(target, YZ_SETTING_SIZE, value ? value : ""))
        return yz_store_set_error(error, YZ_STORE_BAD_SETTINGS, "%s is longer than %d bytes.", name,
                                  YZ_SETTING_SIZE - 1);
    if (has_control_character(target))
        return yz_store_set_error(error, YZ_STORE_BAD_SETTINGS, "%s contains a control character.",
                                  name);
    return true;
}

/* Returns the part of `url` after `scheme`, or nullptr if it has another scheme. */
static char *skip_scheme(char *url, const char *scheme)
{
    return strncasecmp(url, scheme, strlen(scheme)) == 0 ? url + strlen(scheme) : nullptr;
}

/* Appends each segment of `path` and one slash, so that "a", "a/" and "/a//" are the same. */
static bool append_segments(char *prefix, const char *path, YzStoreError *error)
{
    char *end = prefix + strlen(prefix);

    for (path += strspn(path, "/"); *path; path += strspn(path, "/")) {
        size_t length = strcspn(path, "/");

        if (is_dot_segment(path, length))
            return yz_store_set_error(error, YZ_STORE_BAD_SETTINGS,
                                      "yezzey.storage_url has \".\" or \"..\" in its path.");
        memcpy(end, path, length);
        end += length;
        *end++ = '/';
        path += length;
    }
    return true;
}

static void convert_to_lower_case(char *text)
{
    for (; *text; text++)
        *text = (char)(*text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text);
}

static bool has_prefix(const char *text, const char *prefix)
{
    return strncasecmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_google_host(const char *host)
{
    size_t length = strcspn(host, ":/");

    return length > strlen(GOOGLE_DOMAIN) &&
           has_prefix(host + length - strlen(GOOGLE_DOMAIN), GOOGLE_DOMAIN);
}

/*
 * Returns whether `bucket` can be the first label of a host name. A wildcard certificate covers
 * only one label, and host names are in lower case.
 */
static bool is_host_label(const char *bucket)
{
    return has_only_characters(bucket, "abcdefghijklmnopqrstuvwxyz0123456789-");
}

static bool parse_endpoint(char *endpoint, const char *origin, YzAddressingStyle style,
                           YzLocation *location, YzStoreError *error)
{
    char *host = skip_scheme(endpoint, "https://");

    location->uses_tls = host != nullptr;
    if (!host)
        host = skip_scheme(endpoint, "http://");
    if (!host)
        return yz_store_set_error(error, YZ_STORE_BAD_SETTINGS,
                                  "%s does not begin with https:// or http://.", origin);

    for (size_t length = strlen(host); length > 0 && host[length - 1] == '/'; length--)
        host[length - 1] = '\0';
    int host_length = (int)strcspn(host, "/");
    if (host_length == 0 || !has_only_characters(host, ALPHANUMERIC ".-_:[]/"))
        return yz_store_set_error(error, YZ_STORE_BAD_SETTINGS,
                                  "%s must consist of a host, an optional port and an optional "
                                  "path, without credentials.",
                                  origin);
    location->is_google |= is_google_host(host);

    /* These endpoints of AWS have no path style. */
    bool is_virtual = style == YZ_ADDRESSING_VIRTUAL ||
                      (style == YZ_ADDRESSING_AUTO &&
                       (has_prefix(host, "s3-fips.") || has_prefix(host, "s3-accelerate.")));
    if (is_virtual && !is_host_label(location->bucket))
        return yz_store_set_error(
            error, YZ_STORE_BAD_SETTINGS,
            "The bucket of yezzey.storage_url has a dot, an underscore or a "
            "capital letter, and so cannot be part of a host name. Use another bucket, or "
            "set yezzey.s3_addressing_style to path.");
    (void)snprintf(location->host, sizeof(location->host), "%s%s%.*s",
                   is_virtual ? location->bucket : "", is_virtual ? "." : "", host_length, host);
    (void)snprintf(location->bucket_path, sizeof(location->bucket_path), "%s%s%s",
                   host + host_length, is_virtual ? "" : "/", is_virtual ? "" : location->bucket);
    return true;
}

static bool parse_address(const YzStoreSettings *settings, YzLocation *location,
                          YzStoreError *error)
{
    const char *origin =
        settings->endpoint_origin ? settings->endpoint_origin : "yezzey.s3_endpoint";
    YzAddressingStyle style = settings->addressing_style;
    char endpoint[2 * YZ_SETTING_SIZE] = "";

    if (!copy_setting(endpoint, settings->endpoint, origin, error))
        return false;
    if (!endpoint[0] && location->is_google) {
        (void)snprintf(endpoint, sizeof(endpoint), GOOGLE_ENDPOINT);
    } else if (!endpoint[0]) {
        convert_to_lower_case(location->region);
        (void)snprintf(endpoint, sizeof(endpoint), "https://s3.%s.%s", location->region,
                       yz_aws_get_dns_suffix(location->region));
        if (style == YZ_ADDRESSING_AUTO && is_host_label(location->bucket))
            style = YZ_ADDRESSING_VIRTUAL;
    }
    return parse_endpoint(endpoint, origin, style, location, error);
}

static bool parse_region(const YzStoreSettings *settings, YzLocation *location, YzStoreError *error)
{
    const char *origin = settings->region_origin ? settings->region_origin : "yezzey.s3_region";

    if (!copy_setting(location->region, settings->region, origin, error))
        return false;
    if (!location->region[0])
        (void)snprintf(location->region, sizeof(location->region), "%s",
                       location->is_google ? GOOGLE_REGION : YZ_DEFAULT_REGION);
    return has_only_characters(location->region, ALPHANUMERIC "-_") ||
           yz_store_set_error(error, YZ_STORE_BAD_SETTINGS,
                              "%s is not a region name such as eu-west-1.", origin);
}

static bool parse_storage_class(const char *setting, YzLocation *location, YzStoreError *error)
{
    if (!copy_setting(location->storage_class, setting, "yezzey.storage_class", error))
        return false;
    for (char *character = location->storage_class; *character; character++)
        *character =
            (char)(*character >= 'a' && *character <= 'z' ? *character - 'a' + 'A' : *character);
    if (!has_only_characters(location->storage_class, ALPHANUMERIC "-_"))
        return yz_store_set_error(error, YZ_STORE_BAD_SETTINGS,
                                  "yezzey.storage_class is not a class name such as STANDARD.");
    if (strcmp(location->storage_class, "GLACIER") == 0 ||
        strcmp(location->storage_class, "DEEP_ARCHIVE") == 0)
        return yz_store_set_error(
            error, YZ_STORE_BAD_SETTINGS,
            "yezzey.storage_class is %s, whose objects cannot be read without a "
            "restore; GLACIER_IR is the coldest class that works.",
            location->storage_class);
    return true;
}

static bool parse_encryption(const YzStoreSettings *settings, YzLocation *location,
                             YzStoreError *error)
{
    char *algorithm = location->encryption;

    if (!copy_setting(algorithm, settings->encryption, "yezzey.s3_server_side_encryption", error) ||
        !copy_setting(location->kms_key_id, settings->kms_key_id, "yezzey.s3_kms_key_id", error))
        return false;
    if (!algorithm[0] && !location->kms_key_id[0])
        return true;
    if (location->is_google)
        return yz_store_set_error(
            error, YZ_STORE_BAD_SETTINGS,
            "yezzey.s3_server_side_encryption and yezzey.s3_kms_key_id must be "
            "empty for Google Cloud Storage. Set the bucket's default key instead.");
    if (!has_only_characters(location->kms_key_id, ALPHANUMERIC ":/_-."))
        return yz_store_set_error(error, YZ_STORE_BAD_SETTINGS,
                                  "yezzey.s3_kms_key_id is not a key id, an alias or an ARN.");

    convert_to_lower_case(algorithm);
    if (!algorithm[0])
        (void)snprintf(algorithm, YZ_SETTING_SIZE, "aws:kms");
    if (strcmp(algorithm, "aws:kms") == 0 || strcmp(algorithm, "aws:kms:dsse") == 0)
        return true;
    if (strcmp(algorithm, "aes256") != 0 || location->kms_key_id[0])
        return yz_store_set_error(
            error, YZ_STORE_BAD_SETTINGS,
            "yezzey.s3_server_side_encryption must be aws:kms, aws:kms:dsse or, "
            "without yezzey.s3_kms_key_id, AES256.");
    (void)snprintf(algorithm, YZ_SETTING_SIZE, "AES256");
    return true;
}

static bool parse_s3(const char *path, const YzStoreSettings *settings, YzLocation *location,
                     YzStoreError *error)
{
    size_t bucket_length = strcspn(path, "/");

    memcpy(location->bucket, path, bucket_length);
    if (!isalnum((unsigned char)path[0]) ||
        !has_only_characters(location->bucket, ALPHANUMERIC ".-_"))
        return yz_store_set_error(error, YZ_STORE_BAD_SETTINGS,
                                  "yezzey.storage_url does not have a bucket name after %s://.",
                                  location->is_google ? "gs" : "s3");
    return append_segments(location->prefix, path + bucket_length, error) &&
           parse_region(settings, location, error) && parse_address(settings, location, error) &&
           copy_setting(location->ca_file, settings->ca_file, "yezzey.s3_ca_file", error) &&
           parse_storage_class(settings->storage_class, location, error) &&
           parse_encryption(settings, location, error);
}

bool yz_location_parse(const YzStoreSettings *settings, YzLocation *location, YzStoreError *error)
{
    char url[YZ_SETTING_SIZE] = "";

    memset(location, 0, sizeof(*location));
    if (!copy_setting(url, settings->url, "yezzey.storage_url", error))
        return false;
    if (url[0] == '\0')
        return yz_store_set_error(error, YZ_STORE_BAD_SETTINGS, "yezzey.storage_url is not set.");

    const char *path = skip_scheme(url, "gs://");
    location->is_google = path != nullptr;
    if (!path)
        path = skip_scheme(url, "s3://");
    if (path)
        return parse_s3(path, settings, location, error);

    path = skip_scheme(url, "file://");
    if (!path)
        return yz_store_set_error(
            error, YZ_STORE_BAD_SETTINGS,
            "yezzey.storage_url does not begin with s3://, gs:// or file://.");
    if (path[0] != '/' || has_only_characters(path, "/"))
        return yz_store_set_error(error, YZ_STORE_BAD_SETTINGS,
                                  "yezzey.storage_url does not have an absolute directory after "
                                  "file://.");
    location->is_directory = true;
    location->prefix[0] = '/';
    return append_segments(location->prefix, path, error);
}
