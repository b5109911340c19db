/* The state of a connection from a backend or the supervisor. */
#ifndef YZ_YPROXY_CLIENT_H
#define YZ_YPROXY_CLIENT_H

#include "yproxy/read_ahead.h"

/* The callbacks of a request in progress. Each kind of request embeds this in its state. */
typedef struct YzClientRequest {
    void (*advance)(struct YzClientRequest *request); /* optional; called in each loop iteration */
    void (*cancel)(struct YzClientRequest *request);  /* called if the client disconnects */
} YzClientRequest;

typedef struct YzClient {
    int socket;
    int received_descriptor; /* the memfd of the next upload, or -1 */
    bool is_supervisor;      /* YProxy exits when this connection closes */
    bool is_broken;          /* it is closed at the end of this loop iteration */
    bool is_blocked;         /* its socket's send buffer is full */
    YzBuffer input;
    YzBuffer output;

    YzSession *session; /* nullptr until it has sent settings */
    YzStore *store;     /* nullptr while those settings are invalid */
    int64_t part_size;
    int64_t multipart_threshold;
    YzSessionReader *reader;
    YzClientRequest *request; /* nullptr if none is in progress */

    bool is_active; /* it has a request, pending output or an event to process */
    LIST_ENTRY(YzClient) active_link;
} YzClient;

#endif
