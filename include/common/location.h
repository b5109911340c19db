/* The location of a store: its settings as the user wrote them, and their parsed form. */
#ifndef YZ_COMMON_LOCATION_H
#define YZ_COMMON_LOCATION_H

#include <stdint.h>

#include "common/status.h"

constexpr int YZ_SETTING_SIZE = 512;
#define YZ_DEFAULT_REGION "us-east-1"

/* Whether the bucket goes in the path or in the host name. */
typedef enum YzAddressingStyle {
    YZ_ADDRESSING_AUTO,
    YZ_ADDRESSING_PATH,
    YZ_ADDRESSING_VIRTUAL,
} YzAddressingStyle;

/* A null string counts as empty. */
typedef struct YzStoreSettings {
    const char *url;
    const char *endpoint;
    const char *region;
    const char *ca_file;
    const char *storage_class;
    const char *encryption;
    const char *kms_key_id;
    YzAddressingStyle addressing_style;

    /* For error messages: where a value came from, if not from its yezzey setting. */
    const char *endpoint_origin;
    const char *region_origin;
} YzStoreSettings;

typedef struct YzLocation {
    bool is_directory;
    char prefix[YZ_SETTING_SIZE + 2]; /* prepended to every key: "", "a/b/" or "/directory/" */

    /* The rest is for S3. A request's URL is scheme://host, then `bucket_path`, "/" and the key. */
    bool uses_tls;
    bool is_google; /* uses x-goog headers, and generations instead of ETag conditions */
    char bucket[YZ_SETTING_SIZE];
    char host[3 * YZ_SETTING_SIZE];
    char bucket_path[2 * YZ_SETTING_SIZE];
    char region[YZ_SETTING_SIZE];
    char ca_file[YZ_SETTING_SIZE];
    char storage_class[YZ_SETTING_SIZE];
    char encryption[YZ_SETTING_SIZE]; /* the server-side encryption algorithm */
    char kms_key_id[YZ_SETTING_SIZE];
} YzLocation;

/*
 * Validates `settings` and fills `location`, whose unused bytes are zero so that two can be
 * compared with memcmp. Returns false, and sets `error`, if a setting is invalid.
 */
[[nodiscard]] bool yz_location_parse(const YzStoreSettings *settings, YzLocation *location,
                                     YzStoreError *error);

/* Returns whether `key` is a nonempty relative path that cannot escape the store's prefix. */
bool yz_key_is_valid(const char *key);

/*
 * Returns whether `prefix` is valid for a listing: "", or a valid key with an optional final slash.
 */
bool yz_key_prefix_is_valid(const char *prefix);

/* Returns whether `host`, which may include a port, is a loopback name or address. */
bool yz_host_is_loopback(const char *host);

/*
 * Copies `text` to `target` without its leading and trailing white space. Returns false if the
 * result and its terminator exceed `capacity` bytes.
 */
bool yz_copy_trimmed(char *target, int capacity, const char *text);

#endif
