/*
 * The life cycle of a task:
 *
 * 1. YZ_TASK_QUEUED: it waits until queue.c selects it and limits.c permits a request.
 * 2. YZ_TASK_RUNNING: an attempt is in progress. A slow read gets a second attempt, the hedge, and
 *    both fill the same buffer. An attempt without activity is canceled as stalled.
 * 3. YZ_TASK_BACKOFF: after a transient failure it waits, with exponential backoff and jitter, and
 *    returns to step 1. A read resumes after the bytes that it has received.
 * 4. YZ_TASK_IDLE: it has succeeded, failed permanently or passed its deadline, and its `finish`
 *    callback is called.
 */
#include "yproxy/scheduler/task.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "yproxy/scheduler/limits.h"
#include "yproxy/scheduler/queue.h"

constexpr int TICK_MS = 10;
constexpr int64_t INITIAL_BACKOFF_US = 20 * YZ_MILLISECOND;
constexpr int64_t MAX_BACKOFF_US = YZ_SECOND;
constexpr int64_t MIN_STALL_TIMEOUT_US = YZ_SECOND;
constexpr int64_t MAX_INITIAL_STALL_TIMEOUT_US = 10 * YZ_SECOND;

/* A read that transfers less than this is hedged even if data keeps arriving. */
constexpr int MIN_BYTES_PER_US = 2;

/* One request to the store. A task has two of them while it is hedged. */
typedef struct Attempt {
    YzStoreRequest request;
    YzTask *task;
    bool is_background;
    bool has_received_data;
    int64_t started_us;
    int64_t last_activity_us; /* when `activity_count` last changed */
    int64_t activity_count;
    TAILQ_ENTRY(Attempt) link;
} Attempt;

static TAILQ_HEAD(, Attempt) attempts = TAILQ_HEAD_INITIALIZER(attempts);
static TAILQ_HEAD(, YzTask) backoff_tasks = TAILQ_HEAD_INITIALIZER(backoff_tasks);
static int background_attempt_count;
static int64_t retry_timeout_us;
static int64_t last_progress_us; /* when any request last made progress */
static int64_t next_check_us;

void yz_task_configure(const YzProxySettings *settings)
{
    retry_timeout_us = settings->retry_timeout_ms * YZ_MILLISECOND;
    yz_limits_configure((int)settings->max_requests, settings->max_bandwidth);
}

static bool is_write(const YzStoreRequestParams *params)
{
    return params->operation == YZ_OP_PUT || params->operation == YZ_OP_PUT_PART;
}

static void enqueue_task(YzTask *task)
{
    task->state = YZ_TASK_QUEUED;
    task->queued_us = yz_get_monotonic_us();
    yz_queue_add(task);
}

void yz_task_submit(YzTask *task, YzFlow *flow, YzRequestClass class)
{
    assert(task->store != nullptr);
    assert((task->buffer != nullptr) == (task->params.operation == YZ_OP_READ));

    yz_task_cancel(task);
    task->filled_bytes = task->try_count = task->failed_attempt_count = 0;
    task->flow = yz_flow_retain(flow);
    task->class = class;
    enqueue_task(task);
}

void yz_task_delay(YzTask *task, int64_t delay_us)
{
    assert(task->state == YZ_TASK_QUEUED && task->try_count == 0);
    yz_queue_remove(task);
    task->wake_us = yz_get_monotonic_us() + delay_us;
    task->state = YZ_TASK_BACKOFF;
    TAILQ_INSERT_TAIL(&backoff_tasks, task, link);
}

void yz_task_promote(YzTask *task, YzFlow *flow, YzRequestClass class)
{
    if (task->state == YZ_TASK_IDLE || class >= task->class)
        return;
    if (task->state == YZ_TASK_QUEUED)
        yz_queue_remove(task);
    yz_flow_retain(flow);
    yz_flow_release(task->flow);
    task->flow = flow;
    task->class = class;
    if (task->state == YZ_TASK_QUEUED)
        yz_queue_add(task);
}

/* Frees `attempt`, whose request must have finished or been canceled. */
static void free_attempt(Attempt *attempt)
{
    assert(attempt->task->running_attempt_count > 0);

    YzStoreRequest *request = &attempt->request;

    TAILQ_REMOVE(&attempts, attempt, link);
    attempt->task->running_attempt_count--;
    background_attempt_count -= attempt->is_background;
    yz_counters[YZ_STAT_RUNNING]--;
    yz_counters[YZ_STAT_REQUEST_US] += yz_get_monotonic_us() - attempt->started_us;
    if (is_write(&request->params))
        yz_counters[YZ_STAT_BYTES_WRITTEN] += request->sent_bytes;
    if (request->sent_bytes > request->send_limit) /* the file:// store ignores the limit */
        yz_limits_consume_bandwidth(request->sent_bytes - request->send_limit);
    yz_store_result_free(&request->result);
    free(attempt);
}

static void stop_task(YzTask *task)
{
    if (task->state == YZ_TASK_QUEUED)
        yz_queue_remove(task);
    if (task->state == YZ_TASK_BACKOFF)
        TAILQ_REMOVE(&backoff_tasks, task, link);
    for (Attempt *attempt = TAILQ_FIRST(&attempts), *next;
         attempt && task->running_attempt_count > 0; attempt = next) {
        next = TAILQ_NEXT(attempt, link);
        if (attempt->task == task) {
            yz_store_cancel_request(&attempt->request);
            free_attempt(attempt);
        }
    }
    if (task->flow)
        yz_flow_release(task->flow);
    task->flow = nullptr;
    task->state = YZ_TASK_IDLE;
}

void yz_task_cancel(YzTask *task)
{
    stop_task(task);
    yz_store_result_free(&task->result);
    task->result = (YzStoreResult){};
}

/* Ends `task`, which takes ownership of `result`. Its callback may free it. */
static void finish_task(YzTask *task, const YzStoreResult *result)
{
    YzStoreStatus status = result->error.status;
    bool has_fallback = status == YZ_STORE_UNSUPPORTED &&
                        (task->params.condition || task->params.operation == YZ_OP_DELETE_MANY);

    stop_task(task);
    task->result = *result;
    if (status != YZ_STORE_OK && status != YZ_STORE_MISSING &&
        status != YZ_STORE_CONDITION_FAILED && !has_fallback)
        yz_counters[YZ_STAT_FAILURES]++;
    if (task->finish)
        task->finish(task);
}

static void start_backoff(YzTask *task, int64_t now_us)
{
    assert(task->running_attempt_count == 0);

    int64_t backoff_us =
        MIN(MAX_BACKOFF_US, INITIAL_BACKOFF_US << MIN(task->failed_attempt_count, 10));

    task->failed_attempt_count++;
    task->wake_us = MIN(now_us + backoff_us / 2 + random() % (backoff_us / 2), task->deadline_us);
    task->state = YZ_TASK_BACKOFF;
    TAILQ_INSERT_TAIL(&backoff_tasks, task, link);
}

static void on_finish(YzStoreRequest *request)
{
    Attempt *attempt = YZ_CONTAINER_OF(Attempt, request, request);
    YzTask *task = attempt->task;
    YzStoreResult result = request->result;
    int64_t now_us = yz_get_monotonic_us();

    if (result.error.status == YZ_STORE_SLOW_DOWN) {
        yz_counters[YZ_STAT_SLOWDOWNS]++;
        yz_limits_record_slowdown((int)yz_counters[YZ_STAT_RUNNING]);
    }
    request->result = (YzStoreResult){};
    free_attempt(attempt);

    if (task->buffer && task->filled_bytes == task->params.length)
        result.error = (YzStoreError){};
    if (result.error.status != YZ_STORE_UNAVAILABLE && result.error.status != YZ_STORE_SLOW_DOWN) {
        last_progress_us = now_us;
        yz_limits_record_success();
        finish_task(task, &result);
        return;
    }
    yz_store_result_free(&result);
    if (task->running_attempt_count > 0)
        return;
    if (now_us < task->deadline_us)
        start_backoff(task, now_us);
    else
        finish_task(task, &result);
}

/* Objects are immutable, so each byte is taken from whichever attempt receives it first. */
static void on_receive(YzStoreRequest *request, int64_t offset, const char *data, size_t size)
{
    Attempt *attempt = YZ_CONTAINER_OF(Attempt, request, request);
    YzTask *task = attempt->task;
    int64_t duplicate_bytes = task->params.offset + task->filled_bytes - offset;

    assert(duplicate_bytes >= 0);
    last_progress_us = yz_get_monotonic_us();
    if (!attempt->has_received_data)
        yz_limits_record_latency(last_progress_us - attempt->started_us);
    attempt->has_received_data = true;
    yz_counters[YZ_STAT_BYTES_READ] += (int64_t)size;
    if (duplicate_bytes < (int64_t)size) {
        memcpy(task->buffer + task->filled_bytes, data + duplicate_bytes,
               size - (size_t)duplicate_bytes);
        task->filled_bytes += (int64_t)size - duplicate_bytes;
        task->failed_attempt_count = 0;
    }
}

static void start_attempt(YzTask *task, int64_t now_us)
{
    assert(task->state == YZ_TASK_RUNNING);

    Attempt *attempt = yz_check_allocation(calloc(1, sizeof(*attempt)));
    YzStoreRequest *request = &attempt->request;

    request->params = task->params;
    request->receive = on_receive;
    request->finish = on_finish;
    request->send_limit = INT64_MAX;

    /* The failure of one pooled connection may affect them all. */
    request->needs_fresh_connection = task->failed_attempt_count > 0;
    if (task->buffer) {
        request->params.offset += task->filled_bytes;
        request->params.length -= task->filled_bytes;
        yz_limits_consume_bandwidth(request->params.length);
        yz_counters[YZ_STAT_READS]++;
    } else if (is_write(&task->params)) {
        request->send_limit = yz_limits_get_quantum_bytes();
        yz_limits_consume_bandwidth(MIN(request->send_limit, task->params.body_size));
        yz_counters[YZ_STAT_WRITES]++;
    }
    attempt->task = task;
    attempt->is_background = task->class != YZ_CLASS_DEMAND;
    attempt->started_us = attempt->last_activity_us = now_us;
    TAILQ_INSERT_TAIL(&attempts, attempt, link);
    task->running_attempt_count++;
    background_attempt_count += attempt->is_background;
    yz_counters[YZ_STAT_RUNNING]++;
    yz_counters[YZ_STAT_REQUESTS]++;
    yz_store_start_request(task->store, request);
}

static bool can_start_request(void)
{
    return yz_counters[YZ_STAT_RUNNING] < yz_limits_get_max_requests() && yz_limits_has_bandwidth();
}

static bool start_next_task(int64_t now_us)
{
    /* An eighth of the request limit is reserved for the demand class, so that it seldom waits. */
    int background_limit = yz_limits_get_max_requests() - (yz_limits_get_max_requests() + 4) / 8;
    YzTask *task = can_start_request()
                       ? yz_queue_pop_next(background_attempt_count >= background_limit)
                       : nullptr;

    if (!task)
        return false;
    yz_counters[YZ_STAT_QUEUE_US] += MAX(0, now_us - task->queued_us);

    /*
     * Time in the queue counts toward the retry timeout only while no request made progress, and
     * not at all under a bandwidth limit.
     */
    if (task->try_count++ == 0)
        task->deadline_us =
            (yz_limits_get_quantum_bytes() < INT64_MAX ? now_us
                                                       : MAX(task->queued_us, last_progress_us)) +
            retry_timeout_us;
    else
        yz_counters[YZ_STAT_RETRIES]++;
    task->state = YZ_TASK_RUNNING;
    task->is_hedged = false;
    start_attempt(task, now_us);
    return true;
}

static bool is_waiting_for_bandwidth(const Attempt *attempt)
{
    const YzStoreRequest *request = &attempt->request;

    return request->sent_bytes == request->send_limit &&
           request->sent_bytes < request->params.body_size;
}

/*
 * Raises the send limit of one upload that is near it, round-robin. Returns false if there is none.
 */
static bool grant_upload_bandwidth(int64_t now_us)
{
    Attempt *attempt;

    if (!yz_limits_has_bandwidth())
        return false;
    TAILQ_FOREACH(attempt, &attempts, link)
    {
        YzStoreRequest *request = &attempt->request;

        if (request->send_limit < request->params.body_size &&
            request->send_limit - request->sent_bytes <= yz_limits_get_quantum_bytes() / 2) {
            int64_t byte_count =
                MIN(yz_limits_get_quantum_bytes(), request->params.body_size - request->send_limit);

            yz_limits_consume_bandwidth(byte_count);
            yz_store_raise_send_limit(request, byte_count);
            last_progress_us = attempt->last_activity_us = now_us;
            TAILQ_REMOVE(&attempts, attempt, link);
            TAILQ_INSERT_TAIL(&attempts, attempt, link);
            return true;
        }
    }
    return false;
}

/* The timeout doubles with each failed attempt, so that a slow store can still respond. */
static bool has_stalled(const Attempt *attempt, int64_t now_us)
{
    const YzTask *task = attempt->task;
    int64_t idle_us = now_us - attempt->last_activity_us;
    int64_t stall_timeout_us =
        MAX(MIN_STALL_TIMEOUT_US, MIN(retry_timeout_us / 4, MAX_INITIAL_STALL_TIMEOUT_US));

    /*
     * Past the deadline the minimum timeout applies, except to a transfer that has been making
     * progress for longer than the retry timeout.
     */
    if (now_us >= task->deadline_us &&
        now_us - attempt->started_us <= retry_timeout_us + stall_timeout_us)
        return idle_us >= MIN_STALL_TIMEOUT_US;
    return idle_us >= stall_timeout_us << MIN(task->failed_attempt_count, 3);
}

static bool should_hedge(const Attempt *attempt, int64_t now_us)
{
    const YzTask *task = attempt->task;
    int64_t hedge_timeout_us = yz_limits_get_hedge_timeout_us();

    return task->buffer && !task->is_hedged && task->filled_bytes < task->params.length &&
           task->store->driver->is_networked &&
           (now_us - attempt->last_activity_us > hedge_timeout_us ||
            now_us - attempt->started_us >
                hedge_timeout_us + task->params.length / MIN_BYTES_PER_US);
}

/* Records the activity of attempts and starts hedges. Returns a stalled attempt, or nullptr. */
static Attempt *monitor_attempts(int64_t now_us)
{
    Attempt *attempt;

    TAILQ_FOREACH(attempt, &attempts, link)
    {
        if (attempt->request.activity_count != attempt->activity_count ||
            is_waiting_for_bandwidth(attempt)) {
            attempt->activity_count = attempt->request.activity_count;
            attempt->last_activity_us = now_us;
            if (is_write(&attempt->request.params))
                last_progress_us = now_us;
        }
        if (has_stalled(attempt, now_us))
            return attempt;
        if (should_hedge(attempt, now_us) && can_start_request() && yz_limits_try_acquire_hedge()) {
            attempt->task->is_hedged = true;
            yz_counters[YZ_STAT_HEDGES]++;
            start_attempt(attempt->task, now_us);
        }
    }
    return nullptr;
}

static void cancel_stalled_attempts(int64_t now_us)
{
    bool found_stall = false;

    for (Attempt *attempt; (attempt = monitor_attempts(now_us)); found_stall = true) {
        yz_store_cancel_request(&attempt->request);
        yz_store_set_error(&attempt->request.result.error, YZ_STORE_UNAVAILABLE,
                           "The store did not answer for %" PRId64 " ms.",
                           (now_us - attempt->last_activity_us) / YZ_MILLISECOND);
        on_finish(&attempt->request);
    }

    /*
     * If the store is unresponsive, fail the queued tasks too. Each would otherwise wait for its
     * own stall timeout.
     */
    if (!found_stall || now_us - last_progress_us < retry_timeout_us)
        return;
    for (YzTask *task; (task = yz_queue_find_older(now_us - retry_timeout_us));) {
        YzStoreResult result = {};

        yz_store_set_error(&result.error, YZ_STORE_UNAVAILABLE,
                           "The request timed out in the queue after %" PRId64
                           " ms (yezzey.retry_timeout).",
                           (now_us - task->queued_us) / YZ_MILLISECOND);
        finish_task(task, &result);
    }
}

static void requeue_after_backoff(int64_t now_us)
{
    for (YzTask *task = TAILQ_FIRST(&backoff_tasks), *next; task; task = next) {
        next = TAILQ_NEXT(task, link);
        if (now_us >= task->wake_us) {
            TAILQ_REMOVE(&backoff_tasks, task, link);
            enqueue_task(task);
        }
    }
}

int yz_task_schedule_all(void)
{
    static bool should_prefer_uploads;
    int64_t now_us = yz_get_monotonic_us();

    yz_limits_advance_clock(now_us);
    if (now_us >= next_check_us) {
        next_check_us = now_us + TICK_MS * YZ_MILLISECOND / 2;
        cancel_stalled_attempts(now_us);
        requeue_after_backoff(now_us);
    }

    /* Running uploads and new requests alternate, to share the bandwidth. */
    while (should_prefer_uploads ? grant_upload_bandwidth(now_us) || start_next_task(now_us)
                                 : start_next_task(now_us) || grant_upload_bandwidth(now_us))
        should_prefer_uploads = !should_prefer_uploads;

    yz_counters[YZ_STAT_REQUEST_LIMIT] = yz_limits_get_max_requests();
    return TAILQ_EMPTY(&attempts) && TAILQ_EMPTY(&backoff_tasks) && yz_counters[YZ_STAT_QUEUED] == 0
               ? -1
               : TICK_MS;
}
