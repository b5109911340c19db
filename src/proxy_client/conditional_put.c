/*
 * Compare-and-swap of a small object, on stores whose conditional writes differ.
 *
 * 1. Compare the version, since some stores ignore the condition of a write.
 * 2. Write with the condition. If the store rejects that although the version still matches, write
 *    once more, with the ETag unquoted: some releases of Ceph match only that form.
 * 3. If the store has no usable conditional write, compare again, write without a condition, wait,
 *    and read back. Of two concurrent writers the later one wins and the earlier one notices,
 *    unless the later write takes longer than the wait. This step is not atomic.
 */
#include "proxy_client/conditional_put.h"

#include "utils/timestamp.h"

#include "proxy_client/connection.h"
#include "proxy_client/errors.h"
#include "proxy_client/object_ops.h"

static constexpr int MAX_CONDITIONAL_ATTEMPTS = 2;
static constexpr int RETRY_DELAY_MS = 20;
static constexpr int MIN_READ_BACK_DELAY_MS = 500;
static constexpr int MAX_READ_BACK_DELAY_MS = 5000;

static bool has_version(const YzSmallObject *stored, const char *version)
{
    return version[0] == '\0' ? stored == nullptr : stored && strcmp(stored->etag, version) == 0;
}

static bool has_contents(const YzSmallObject *stored, const char *data, int size)
{
    return stored && stored->size == size && memcmp(stored->data, data, size) == 0;
}

static const char *unquote_etag(const char *etag)
{
    size_t length = strlen(etag);

    return length > 2 && etag[0] == '"' && etag[length - 1] == '"' ? pnstrdup(etag + 1, length - 2)
                                                                   : etag;
}

/* The caller has compared the version, starting at `compare_time`. */
static bool put_and_read_back(const char *key, const char *data, int size, TimestampTz compare_time)
{
    yz_proxy_send_put(key, data, size, YZ_PUT_ALWAYS);

    /* A concurrent writer's compare and write take about as long as ours did. */
    long elapsed_ms = TimestampDifferenceMilliseconds(compare_time, GetCurrentTimestamp());
    yz_proxy_sleep(Min(MIN_READ_BACK_DELAY_MS + 2 * elapsed_ms, MAX_READ_BACK_DELAY_MS),
                   YZ_WAIT_CONTROL);
    return has_contents(yz_proxy_get_object(key), data, size);
}

static bool put_conditionally(const char *key, const char *data, int size, const char *version)
{
    TimestampTz compare_time = 0;

    if (!has_version(yz_proxy_get_object(key), version))
        return false;
    for (int attempt = 0; attempt < MAX_CONDITIONAL_ATTEMPTS; attempt++) {
        YzReply reply =
            yz_proxy_send_put(key, data, size, attempt == 0 ? version : unquote_etag(version));

        if (reply.error.status == YZ_STORE_OK)
            return true;
        yz_proxy_sleep(RETRY_DELAY_MS << attempt, YZ_WAIT_CONTROL);
        compare_time = GetCurrentTimestamp();

        /*
         * Our own PUT may have changed the version, and been retried because its response was lost.
         */
        const YzSmallObject *stored = yz_proxy_get_object(key);
        if (!has_version(stored, version))
            return has_contents(stored, data, size);
        if (reply.error.status == YZ_STORE_UNSUPPORTED)
            break;
    }
    Assert(compare_time != 0);
    return put_and_read_back(key, data, size, compare_time);
}

bool yz_proxy_put_object(const char *key, const char *data, int size, const char *condition)
{
    Assert(size >= 0);
    yz_proxy_check_key(key);
    if (size > YZ_SMALL_OBJECT_LIMIT)
        elog(ERROR, "size %d of object \"%s\" exceeds the limit of %d bytes", size, key,
             YZ_SMALL_OBJECT_LIMIT);
    if (condition != YZ_PUT_ALWAYS)
        return put_conditionally(key, data, size, condition);
    yz_proxy_send_put(key, data, size, YZ_PUT_ALWAYS);
    return true;
}
