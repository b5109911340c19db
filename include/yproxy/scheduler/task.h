/*
 * A task is a store operation that is queued, runs within the server's limits, and is retried and
 * hedged until it ends or its retry timeout expires.
 */
#ifndef YZ_YPROXY_SCHEDULER_TASK_H
#define YZ_YPROXY_SCHEDULER_TASK_H

#include "common/protocol.h"
#include "store/store.h"
#include "yproxy/counters.h"
#include "yproxy/units.h"

/* The tasks of one session. Flows get equal shares of a request class. */
typedef struct YzFlow YzFlow;

typedef enum YzTaskState {
    YZ_TASK_IDLE, /* not submitted, finished or canceled */
    YZ_TASK_QUEUED,
    YZ_TASK_RUNNING,
    YZ_TASK_BACKOFF, /* waiting until `wake_us` to be queued */
} YzTaskState;

typedef struct YzTask YzTask;

struct YzTask {
    /* The caller sets these, and holds a reference to `store`. */
    YzStore *store;
    YzStoreRequestParams params;
    char *buffer;                 /* receives the bytes of a read */
    void (*finish)(YzTask *task); /* optional; never called from submit or cancel */

    /* The remaining fields must be zero before the first submission. */
    YzStoreResult result;
    int64_t filled_bytes; /* the length of the received prefix of `buffer` */
    int try_count;        /* how often it has left the queue; hedges do not count */
    YzTaskState state;

    YzFlow *flow;
    YzRequestClass class;
    int running_attempt_count;
    int failed_attempt_count; /* since the last progress */
    bool is_hedged;
    int64_t queued_us;
    int64_t deadline_us;
    int64_t wake_us;
    TAILQ_ENTRY(YzTask) link;
};

/*
 * Queues `task` in `flow` and `class`, discarding any earlier result. A finished task may be
 * submitted again with other `params`.
 */
void yz_task_submit(YzTask *task, YzFlow *flow, YzRequestClass class);

/* Keeps `task`, which has just been submitted, out of the queue for `delay_us`. */
void yz_task_delay(YzTask *task, int64_t delay_us);

/* Moves `task` to `flow` and `class`, if it is unfinished and `class` has a higher priority. */
void yz_task_promote(YzTask *task, YzFlow *flow, YzRequestClass class);

/* Stops `task` if it is unfinished, and frees its result. */
void yz_task_cancel(YzTask *task);

/* Applies the retry timeout and the limits in `settings`. */
void yz_task_configure(const YzProxySettings *settings);

/*
 * Handles timeouts, and starts as many attempts as the limits allow. Returns the milliseconds
 * within which to call it again, or -1 if there are no tasks.
 */
int yz_task_schedule_all(void);

#endif
