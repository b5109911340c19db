#include "proxy_client/errors.h"

#include "proxy_client/settings.h"

static const struct {
    int sqlstate;
    const char *hint;
} error_by_status[] = {
    [YZ_STORE_MISSING] = {ERRCODE_DATA_CORRUPTED,
                          "Check that yezzey.storage_url is the location to which the table was "
                          "offloaded, or restore the object from a copy of the bucket."},
    [YZ_STORE_WRONG_SIZE] = {ERRCODE_DATA_CORRUPTED,
                             "The object was modified or replaced. Restore it from a copy of the "
                             "bucket; yezzey_verify() lists every corrupted object."},
    [YZ_STORE_CONDITION_FAILED] = {ERRCODE_DUPLICATE_FILE,
                                   "Objects are never overwritten. Retry the statement, and check "
                                   "what else writes under yezzey.storage_url."},
    [YZ_STORE_NO_BUCKET] = {ERRCODE_UNDEFINED_FILE,
                            "Create the bucket or directory, or correct yezzey.storage_url."},
    [YZ_STORE_NO_CREDENTIALS] = {ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION,
                                 "Give the server credentials: AWS_ACCESS_KEY_ID and "
                                 "AWS_SECRET_ACCESS_KEY in its environment, ~/.aws/credentials of "
                                 "its user, or a role."},
    [YZ_STORE_DENIED] = {ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION,
                         "Check the server's credentials (AWS_ACCESS_KEY_ID and "
                         "AWS_SECRET_ACCESS_KEY, the shared credentials file, or its role) and the "
                         "bucket's access policy. If that requires server-side encryption, set "
                         "yezzey.s3_server_side_encryption or yezzey.s3_kms_key_id."},
    [YZ_STORE_WRONG_REGION] = {ERRCODE_CONFIG_FILE_ERROR,
                               "Set yezzey.s3_region to the bucket's region."},
    [YZ_STORE_UNTRUSTED] =
        {ERRCODE_SQLCLIENT_UNABLE_TO_ESTABLISH_SQLCONNECTION,
         "Check that the host name in yezzey.s3_endpoint matches the store's certificate. For a "
         "private certificate authority, set yezzey.s3_ca_file."},
    [YZ_STORE_ARCHIVED] = {ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                           "Restore the object, and keep the bucket's lifecycle rules from "
                           "archiving objects under yezzey.storage_url."},
    [YZ_STORE_BAD_SETTINGS] =
        {ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
         "Set yezzey.storage_url to s3://bucket/prefix, gs://bucket/prefix or file:///directory, "
         "and yezzey.s3_endpoint for a store other than AWS or Google."},
    [YZ_STORE_UNSUPPORTED] = {ERRCODE_FEATURE_NOT_SUPPORTED,
                              "The store does not implement an S3 operation that yezzey requires."},
    [YZ_STORE_REJECTED] = {ERRCODE_IO_ERROR,
                           "Check yezzey.storage_url and yezzey.s3_endpoint, and the store's "
                           "permissions and free space."},
    [YZ_STORE_UNAVAILABLE] = {ERRCODE_IO_ERROR,
                              "The request was retried for yezzey.retry_timeout. Check that the "
                              "store is running and reachable at yezzey.s3_endpoint."},
    [YZ_STORE_SLOW_DOWN] = {ERRCODE_IO_ERROR,
                            "The store is overloaded. Lower yezzey.max_requests, or raise "
                            "yezzey.retry_timeout."},
    [YZ_STORE_NO_PROXY] = {ERRCODE_IO_ERROR, "See the server log for the cause. YProxy requires "
                                             "one of the max_worker_processes slots."},
};

bool yz_proxy_set_error(YzProxyError *error, const YzStoreError *cause, const char *action,
                        const char *key)
{
    Assert(cause->status != YZ_STORE_OK);
    error->store = *cause;
    error->action = action;
    strlcpy(error->key, key, sizeof(error->key));
    return false;
}

void yz_proxy_raise_error(const YzProxyError *error, const char *table_name)
{
    const char *key = yz_proxy_get_full_key(error->key);
    YzStoreStatus status = error->store.status;

    Assert(status < lengthof(error_by_status) && error_by_status[status].hint != nullptr);
    ereport(ERROR, errcode(error_by_status[status].sqlstate),
            table_name ? errmsg("could not %s object \"%s\" of table \"%s\"", error->action, key,
                                table_name)
                       : errmsg("could not %s \"%s\" in the object store", error->action, key),
            errdetail_internal("%s", error->store.cause),
            errhint("%s", error_by_status[status].hint));
    pg_unreachable();
}

void yz_proxy_check_key(const char *key)
{
    if (!yz_key_is_valid(key))
        ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
                errmsg("\"%s\" is not a valid object key", key));
}
