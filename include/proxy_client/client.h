/*
 * The client through which a backend reaches the object store. Every request goes to YProxy.
 *
 * Keys are relative to yezzey.storage_url: segments joined by single slashes, none empty, "." or
 * "..". Requests are retried for yezzey.retry_timeout, and sent again if YProxy dies. Every wait
 * checks for interrupts, and the client stays usable after any error. Functions raise errors unless
 * they say otherwise. Results are allocated in the current memory context.
 */
#ifndef YZ_PROXY_CLIENT_CLIENT_H
#define YZ_PROXY_CLIENT_CLIENT_H

#include "postgres.h"

#include "proxy_client/conditional_put.h"
#include "proxy_client/errors.h"
#include "proxy_client/object_ops.h"
#include "proxy_client/prefetch.h"
#include "proxy_client/reads.h"
#include "proxy_client/settings.h"
#include "proxy_client/uploads.h"

/*
 * This backend's cumulative counters. A prefetch counts for the backend that first reads its data.
 */
typedef struct YzProxyUsage {
    int64 request_count;   /* requests to the store */
    int64 bytes;           /* downloaded or uploaded by those requests */
    int64 wait_us;         /* time spent waiting for YProxy */
    int64 cache_hit_count; /* ranges read entirely from a cache */
    int64 cache_bytes;     /* bytes read from a cache */
} YzProxyUsage;

extern YzProxyUsage yz_proxy_usage;

/* Defines the settings, requests shared memory and registers the supervisor. Call from _PG_init. */
void yz_proxy_init(void);

#endif
