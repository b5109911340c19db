/*
 * Object stores behind one asynchronous interface, for a single thread. A request is one attempt;
 * the caller is responsible for retries.
 */
#ifndef YZ_STORE_STORE_H
#define YZ_STORE_STORE_H

#include <sys/queue.h>

#include "common/buffer.h"
#include "common/clock.h"
#include "common/list_entry.h"
#include "common/location.h"
#include "common/request_types.h"

typedef struct YzStoreResult {
    YzStoreError error;
    int64_t size;
    char etag[YZ_ETAG_SIZE];         /* from YZ_OP_GET, an opaque version for `condition` */
    char checksum[YZ_CHECKSUM_SIZE]; /* empty unless YZ_OP_FINISH_UPLOAD requires it */
    char token[YZ_TOKEN_SIZE];
    YzBuffer handle;
    YzBuffer data;
} YzStoreResult;

typedef struct YzStore YzStore;
typedef struct YzStoreRequest YzStoreRequest;

struct YzStoreRequest {
    YzStoreRequestParams params;
    bool needs_fresh_connection;
    int64_t send_limit; /* the body pauses after this many bytes */

    /* Receives the bytes of a read, in order. Must not start or cancel requests. */
    void (*receive)(YzStoreRequest *request, int64_t offset, const char *data, size_t size);

    /* Called once, from yz_store_poll, unless the request is canceled first. */
    void (*finish)(YzStoreRequest *request);

    /* The remaining fields must be zero at the start. The caller frees `result`. */
    YzStoreResult result;
    int64_t sent_bytes;     /* of the body */
    int64_t activity_count; /* increases whenever anything is sent or received */
    YzStore *store;
    void *driver_state;
    TAILQ_ENTRY(YzStoreRequest) link;
};

/* Frees the buffers of `result`. */
void yz_store_result_free(YzStoreResult *result);

typedef struct YzStoreDriver {
    bool is_networked; /* supports multipart uploads, and benefits from hedging */
    void (*start)(YzStoreRequest *request);
    void (*cancel)(YzStoreRequest *request);
    void (*resume)(YzStoreRequest *request); /* optional; called after `send_limit` is raised */
} YzStoreDriver;

struct YzStore {
    const YzStoreDriver *driver;
    YzLocation location;
    int reference_count;
    int64_t clock_offset_seconds; /* the store's clock minus the local clock */

    /* Learned from rejected uploads, so that later ones are sent only once. */
    bool requires_checksums;
    bool lacks_conditional_writes;

    LIST_ENTRY(YzStore) link;
};

/* Returns a new reference to the store at `location`. Equal locations share one store. */
YzStore *yz_store_open(const YzLocation *location);

/* Adds a reference to `store`, and returns it. */
YzStore *yz_store_retain(YzStore *store);

/* Drops a reference to `store`, and frees it with the last one. */
void yz_store_release(YzStore *store);

/*
 * Starts `request` on `store`. The request, and everything that its `params` point to, must stay
 * valid until it finishes or is canceled.
 */
void yz_store_start_request(YzStore *store, YzStoreRequest *request);

/* Cancels `request`, which must be running. Its `finish` callback is not called. */
void yz_store_cancel_request(YzStoreRequest *request);

/* Lets `request` send `byte_count` more bytes of its body. */
void yz_store_raise_send_limit(YzStoreRequest *request, int64_t byte_count);

/* Returns a descriptor that is readable when yz_store_poll has work to do. */
int yz_store_get_descriptor(void);

/* Returns how soon yz_store_poll must be called even without I/O, or -1 for no limit. */
int yz_store_get_timeout_ms(void);

/* Advances the running requests, and calls their callbacks. */
void yz_store_poll(void);

/* Limits the connection pool, which all stores share, to `max_count` connections. */
void yz_store_limit_connections(int max_count);

#endif
