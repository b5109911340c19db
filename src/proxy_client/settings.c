#include "proxy_client/settings.h"

#include "access/parallel.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "common/aws_defaults.h"

static constexpr int MEGABYTE = 1024 * 1024;
static constexpr int DEFAULT_PART_SIZE =
    YZ_MIN_PART_BYTES; /* the smallest parts use the most connections */
static constexpr int DEFAULT_MULTIPART_THRESHOLD = 8 * MEGABYTE;
static constexpr int DEFAULT_CACHE_KB = 1024 * 1024;
static constexpr int DEFAULT_MAX_REQUESTS = 64;
static constexpr int DEFAULT_RETRY_TIMEOUT_MS = 60000;

int yz_cache_size_kb = DEFAULT_CACHE_KB;
int yz_retry_timeout_ms = DEFAULT_RETRY_TIMEOUT_MS;

static char *url;
static char *endpoint;
static char *region;
static char *ca_file;
static char *storage_class;
static char *encryption;
static char *kms_key_id;
static int addressing_style = YZ_ADDRESSING_AUTO;
static int part_size = DEFAULT_PART_SIZE;
static int multipart_threshold = DEFAULT_MULTIPART_THRESHOLD;
static int max_requests = DEFAULT_MAX_REQUESTS;
static int max_bandwidth_kb;

/* The store's settings with AWS's defaults applied, as of the last yz_proxy_get_location. */
static YzStoreSettings resolved_settings;

static const struct config_enum_entry addressing_styles[] = {{"auto", YZ_ADDRESSING_AUTO},
                                                             {"path", YZ_ADDRESSING_PATH},
                                                             {"virtual", YZ_ADDRESSING_VIRTUAL},
                                                             {}};

static void define_string_setting(const char *name, const char *description, char **value,
                                  int flags)
{
    DefineCustomStringVariable(name, description, nullptr, value, "", PGC_SIGHUP, flags, nullptr,
                               nullptr, nullptr);
}

static void define_int_setting(const char *name, const char *description, int *value, int min_value,
                               int max_value, int unit)
{
    DefineCustomIntVariable(name, description, nullptr, value, *value, min_value, max_value,
                            PGC_SIGHUP, unit, nullptr, nullptr, nullptr);
}

void yz_proxy_settings_init(void)
{
    /*
     * A URL with a password is rejected, but the setting would still show it, so it is
     * superuser-only.
     */
    define_string_setting(
        "yezzey.storage_url",
        "The location of objects: s3://bucket/prefix, gs://bucket/prefix or file:///directory.",
        &url, GUC_SUPERUSER_ONLY);
    define_string_setting("yezzey.s3_endpoint",
                          "The URL of the S3 service; empty for the AWS SDKs' default.", &endpoint,
                          GUC_SUPERUSER_ONLY);
    define_string_setting("yezzey.s3_region",
                          "The bucket's region; empty for the AWS SDKs' default.", &region, 0);
    define_string_setting("yezzey.s3_ca_file",
                          "The CA certificates for the S3 service; empty for the system's.",
                          &ca_file, GUC_SUPERUSER_ONLY);
    define_string_setting("yezzey.storage_class",
                          "The storage class of new objects; empty for the bucket's.",
                          &storage_class, 0);
    define_string_setting("yezzey.s3_server_side_encryption",
                          "The server-side encryption to request: AES256, aws:kms or aws:kms:dsse.",
                          &encryption, 0);
    define_string_setting("yezzey.s3_kms_key_id", "The KMS key for server-side encryption.",
                          &kms_key_id, GUC_SUPERUSER_ONLY);
    DefineCustomEnumVariable("yezzey.s3_addressing_style",
                             "Whether the bucket goes in the path or in the host name.", nullptr,
                             &addressing_style, YZ_ADDRESSING_AUTO, addressing_styles, PGC_SIGHUP,
                             0, nullptr, nullptr, nullptr);
    define_int_setting("yezzey.multipart_chunksize", "The size of the parts of a multipart upload.",
                       &part_size, YZ_MIN_PART_BYTES, PG_INT32_MAX, GUC_UNIT_BYTE);
    define_int_setting("yezzey.multipart_threshold", "Larger objects are uploaded in parts.",
                       &multipart_threshold, 0, PG_INT32_MAX, GUC_UNIT_BYTE);
    define_int_setting("yezzey.cache_size",
                       "The disk space for cached objects; 0 turns the cache off.",
                       &yz_cache_size_kb, 0, PG_INT32_MAX, GUC_UNIT_KB);
    define_int_setting("yezzey.max_requests",
                       "The maximum number of concurrent requests to the store.", &max_requests, 1,
                       YZ_MAX_REQUEST_COUNT, 0);
    define_int_setting(
        "yezzey.max_bandwidth",
        "The maximum data transferred to and from the store per second; 0 for no limit.",
        &max_bandwidth_kb, 0, PG_INT32_MAX, GUC_UNIT_KB);
    define_int_setting("yezzey.retry_timeout",
                       "How long a request to the store is retried before the statement fails.",
                       &yz_retry_timeout_ms, 0, PG_INT32_MAX, GUC_UNIT_MS);
}

/* A failed reload may free a setting's string without changing PgReloadTime. */
static const char *copy_setting(YzBuffer *copy, const char *value)
{
    copy->size = 0;
    yz_buffer_append(copy, value, strlen(value));
    return copy->data;
}

static YzStoreSettings copy_store_settings(void)
{
    static YzBuffer copies[7];

    return (YzStoreSettings){.url = copy_setting(&copies[0], url),
                             .endpoint = copy_setting(&copies[1], endpoint),
                             .region = copy_setting(&copies[2], region),
                             .ca_file = copy_setting(&copies[3], ca_file),
                             .storage_class = copy_setting(&copies[4], storage_class),
                             .encryption = copy_setting(&copies[5], encryption),
                             .kms_key_id = copy_setting(&copies[6], kms_key_id),
                             .addressing_style = addressing_style};
}

const YzLocation *yz_proxy_get_location(YzStoreError *error)
{
    static YzLocation location;
    static YzAwsDefaults defaults;
    static TimestampTz parsed_reload_time = DT_NOBEGIN;

    if (parsed_reload_time != PgReloadTime) {
        resolved_settings = copy_store_settings();
        if (!yz_aws_defaults_apply(&defaults, &resolved_settings, error) ||
            !yz_location_parse(&resolved_settings, &location, error))
            return nullptr;
        parsed_reload_time = PgReloadTime;
    }
    return &location;
}

void yz_proxy_append_settings_message(YzBuffer *buffer)
{
    YzStoreError ignored_error;

    /* YProxy applies no defaults itself, so it always uses the same location as this process. */
    YzStoreSettings store =
        yz_proxy_get_location(&ignored_error) ? resolved_settings : (YzStoreSettings){};
    size_t start = yz_message_begin(buffer, YZ_MSG_SETTINGS);

    /* A parallel worker has its leader's settings, which may be older than its own PgReloadTime. */
    yz_buffer_put_int(buffer, IsParallelWorker() ? MyProc->lockGroupLeader->pid : MyProcPid);
    yz_message_put_settings(
        buffer, &(YzProxySettings){.loaded_at = IsParallelWorker() ? DT_NOBEGIN : PgReloadTime,
                                   .store = store,
                                   .part_size = part_size,
                                   .multipart_threshold = multipart_threshold,
                                   .cache_size = yz_cache_size_kb * INT64CONST(1024),
                                   .max_requests = max_requests,
                                   .max_bandwidth = max_bandwidth_kb * INT64CONST(1024),
                                   .retry_timeout_ms = yz_retry_timeout_ms});
    yz_message_end(buffer, start);
}

bool yz_proxy_is_configured(void)
{
    return url[0] != '\0';
}

bool yz_proxy_cache_is_enabled(void)
{
    return yz_cache_size_kb > 0;
}

void yz_proxy_require_settings(void)
{
    YzStoreError error;

    if (!yz_proxy_get_location(&error))
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("the object store is not configured%s",
                       yz_proxy_is_configured() ? " correctly" : ""),
                errdetail_internal("%s", error.cause),
                errhint("Set yezzey.storage_url to s3://bucket/prefix, gs://bucket/prefix or "
                        "file:///directory, and "
                        "yezzey.s3_endpoint for a store other than AWS or Google. Then reload the "
                        "configuration."));
}

char *yz_proxy_get_location_id(void)
{
    YzStoreError ignored_error;

    yz_proxy_require_settings();

    const YzLocation *location = yz_proxy_get_location(&ignored_error);

    if (location->is_directory)
        return pstrdup(location->prefix);
    return psprintf("%s%s/%s", location->host, location->bucket_path, location->prefix);
}

char *yz_proxy_get_full_key(const char *key)
{
    YzStoreError error;
    const YzLocation *location = yz_proxy_get_location(&error);

    return psprintf("%s%s", location ? location->prefix : "", key);
}
