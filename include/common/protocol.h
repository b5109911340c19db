/*
 * The protocol between backends and YProxy. A message is a YzMessageHeader followed by fields that
 * buffer.h serializes. A connection has at most one request in progress, and closing the connection
 * cancels that request.
 */
#ifndef YZ_COMMON_PROTOCOL_H
#define YZ_COMMON_PROTOCOL_H

#include "common/buffer.h"
#include "common/clock.h"
#include "common/list_entry.h"
#include "common/location.h"
#include "common/range.h"
#include "common/request_types.h"

/* A macro, since the supervisor passes it to YProxy as a string. */
#define YZ_PROTOCOL_VERSION 2

/* In the data directory. Base backups skip names that begin with pgsql_tmp. */
#define YZ_PROXY_DIRECTORY "pgsql_tmp.yezzey"

constexpr int YZ_MAX_MESSAGE_BYTES = 4 * 1024 * 1024;
constexpr int YZ_MAX_MESSAGE_RANGES = 4096;
constexpr int64_t YZ_MAX_OBJECT_BYTES = INT64_C(1) << 35;
constexpr int YZ_MIN_PART_BYTES = 5 * 1024 * 1024;
constexpr int YZ_MAX_REQUEST_COUNT = 4096;

/* Scheduling priorities, from highest to lowest. */
typedef enum YzRequestClass : int32_t {
    YZ_CLASS_DEMAND,
    YZ_CLASS_READ_AHEAD, /* internal to YProxy: prefetches of the demand class */
    YZ_CLASS_MAINTENANCE,
} YzRequestClass;

constexpr int YZ_CLASS_COUNT = YZ_CLASS_MAINTENANCE + 1;

constexpr int YZ_READ_REFETCH = 0x01;    /* bypass and replace any cached or prefetched copy */
constexpr int YZ_READ_UNCACHED = 0x02;   /* bypass the cache, and do not update it */
constexpr int YZ_READ_INTO_CACHE = 0x04; /* only fill the cache; internal to prewarming */
constexpr int YZ_UPLOAD_UNCACHED = 0x01; /* do not write through to the cache */

/* Each type is listed with the fields of its message. */
typedef enum YzMessageType : int32_t {
    /* These have no reply. */
    YZ_MSG_SETTINGS,        /* session, settings; comes first, and again when they change */
    YZ_MSG_PREFETCH,        /* class, scope, ranges */
    YZ_MSG_CANCEL_PREFETCH, /* scope */

    /* These are answered by a YZ_MSG_REPLY. */
    YZ_MSG_READ,        /* class, flags, ranges; YZ_MSG_DATA comes before the reply */
    YZ_MSG_PASSTHROUGH, /* class, request parameters */
    YZ_MSG_UPLOAD,      /* class, flags, key, token, size; a sealed memfd is attached */
    YZ_MSG_DROP_CACHE,
    YZ_MSG_STATISTICS, /* the reply's data is each YzCounter */

    YZ_MSG_DATA, /* the next bytes of the requested ranges, without any framing */
    YZ_MSG_REPLY,
} YzMessageType;

/* The lifetime of a prefetch. Any other value identifies a query of the session's leader. */
constexpr int YZ_SCOPE_TRANSACTION = 0; /* canceling it cancels every scope */
constexpr int YZ_SCOPE_WORKER = 1;      /* canceled with any query */

typedef struct YzMessageHeader {
    YzMessageType type;
    uint32_t size; /* in bytes, excluding this header */
} YzMessageHeader;

static_assert(sizeof(YzMessageHeader) == 8);

/* Appends the header of a message of `type` to `buffer`. Returns the offset of its fields. */
size_t yz_message_begin(YzBuffer *buffer, YzMessageType type);

/* Sets the size of the last message in `buffer`. `start` is the result of yz_message_begin. */
void yz_message_end(YzBuffer *buffer, size_t start);

/*
 * Each backend sends its own settings, so a request always goes to the store that its sender is
 * configured for. The server-wide limits are taken from the settings with the latest `loaded_at`.
 */
typedef struct YzProxySettings {
    int64_t loaded_at;
    YzStoreSettings store;
    int64_t part_size;
    int64_t multipart_threshold;
    int64_t cache_size;
    int64_t max_requests;
    int64_t max_bandwidth;
    int64_t retry_timeout_ms;
} YzProxySettings;

typedef struct YzReply {
    YzStoreError error;
    int64_t failed_range_index;
    int64_t request_count; /* the requests to the store that this operation caused */
    int64_t byte_count;    /* the bytes that those requests transfer */

    /* The fields of the store's YzStoreResult. */
    int64_t size;
    const char *etag;
    const char *handle;
    const char *data;
    size_t data_size;
} YzReply;

/* Appends the protocol version and `settings` to `buffer`. */
void yz_message_put_settings(YzBuffer *buffer, const YzProxySettings *settings);

/*
 * Reads `settings`, whose strings point into the data of `reader`. Another protocol version or a
 * value out of range marks `reader` as malformed.
 */
void yz_message_get_settings(YzBufferReader *reader, YzProxySettings *settings);

/* Appends `range`, without its buffer, to `buffer`. */
void yz_message_put_range(YzBuffer *buffer, const YzObjectRange *range);

/*
 * Reads `range`, whose key points into the data of `reader`. An invalid key, or a range that is
 * empty or exceeds the object, marks `reader` as malformed.
 */
void yz_message_get_range(YzBufferReader *reader, YzObjectRange *range);

/* Appends to `buffer` the fields of `params` that a pass-through request uses. */
void yz_message_put_params(YzBuffer *buffer, const YzStoreRequestParams *params);

/*
 * Reads `params`, whose strings point into the data of `reader`. An invalid key, or an operation
 * that is not allowed in a pass-through request, marks `reader` as malformed.
 */
void yz_message_get_params(YzBufferReader *reader, YzStoreRequestParams *params);

/* Appends `reply` to `buffer`. */
void yz_message_put_reply(YzBuffer *buffer, const YzReply *reply);

/* Reads `reply`, whose strings and data point into the data of `reader`. */
void yz_message_get_reply(YzBufferReader *reader, YzReply *reply);

/* In the order of the columns of yezzey.stat_io. */
typedef enum YzCounter {
    YZ_STAT_REQUESTS,
    YZ_STAT_READS,
    YZ_STAT_WRITES,
    YZ_STAT_BYTES_READ,
    YZ_STAT_BYTES_WRITTEN,
    YZ_STAT_RETRIES,
    YZ_STAT_HEDGES,
    YZ_STAT_SLOWDOWNS,
    YZ_STAT_FAILURES,
    YZ_STAT_SHARED_READS,
    YZ_STAT_RUNNING,
    YZ_STAT_QUEUED,
    YZ_STAT_REQUEST_LIMIT,
    YZ_STAT_QUEUE_US,
    YZ_STAT_REQUEST_US,
    YZ_STAT_LATENCY_US,
    YZ_STAT_CACHE_HITS,
    YZ_STAT_CACHE_HIT_BYTES,
    YZ_STAT_CACHE_MISSES,
    YZ_STAT_CACHE_BYTES,
    YZ_STAT_CACHE_EVICTIONS,
    YZ_STAT_CACHE_ERRORS,
    YZ_STAT_BUFFER_BYTES,
    YZ_STAT_PID,
    YZ_STAT_STARTED, /* seconds since 1970 */
    YZ_STAT_COUNT,
} YzCounter;

#endif
