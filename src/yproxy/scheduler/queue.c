/*
 * Start-time fair queueing on two levels. Each class, and each flow within a class, has a virtual
 * time that advances by the cost of the tasks it dispatches; the lowest virtual time goes next. One
 * that was idle resumes at the virtual time of the last dispatch, so idleness earns no credit.
 */
#include "yproxy/scheduler/queue.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

/* The fixed cost of a request: about what a connection transfers in one round trip. */
constexpr int64_t REQUEST_COST_BYTES = 256 * YZ_KIB;

/* A flow's tasks of one class. */
typedef struct FlowQueue {
    TAILQ_HEAD(, YzTask) tasks;
    int64_t virtual_time;
    TAILQ_ENTRY(FlowQueue) link;
} FlowQueue;

struct YzFlow {
    int reference_count;
    FlowQueue queues[YZ_CLASS_COUNT];
};

/* The nonempty flow queues of one class. */
typedef struct ClassQueue {
    TAILQ_HEAD(, FlowQueue) flow_queues;
    int64_t cost_factor; /* the inverse of the class's weight */
    int64_t virtual_time;
    int64_t last_flow_time;
} ClassQueue;

static ClassQueue class_queues[YZ_CLASS_COUNT] = {
    {TAILQ_HEAD_INITIALIZER(class_queues[YZ_CLASS_DEMAND].flow_queues), .cost_factor = 1},
    {TAILQ_HEAD_INITIALIZER(class_queues[YZ_CLASS_READ_AHEAD].flow_queues), .cost_factor = 4},
    {TAILQ_HEAD_INITIALIZER(class_queues[YZ_CLASS_MAINTENANCE].flow_queues), .cost_factor = 16},
};
static int64_t last_class_time;

YzFlow *yz_flow_create(void)
{
    YzFlow *flow = yz_check_allocation(calloc(1, sizeof(*flow)));

    for (int i = 0; i < YZ_CLASS_COUNT; i++)
        TAILQ_INIT(&flow->queues[i].tasks);
    return yz_flow_retain(flow);
}

YzFlow *yz_flow_retain(YzFlow *flow)
{
    flow->reference_count++;
    return flow;
}

void yz_flow_release(YzFlow *flow)
{
    assert(flow->reference_count > 0);

    if (--flow->reference_count == 0)
        free(flow);
}

void yz_queue_add(YzTask *task)
{
    assert(task->flow != nullptr && task->class < YZ_CLASS_COUNT);

    ClassQueue *class_queue = &class_queues[task->class];
    FlowQueue *flow_queue = &task->flow->queues[task->class];

    if (TAILQ_EMPTY(&class_queue->flow_queues))
        class_queue->virtual_time = MAX(class_queue->virtual_time, last_class_time);
    if (TAILQ_EMPTY(&flow_queue->tasks)) {
        flow_queue->virtual_time = MAX(flow_queue->virtual_time, class_queue->last_flow_time);
        TAILQ_INSERT_HEAD(&class_queue->flow_queues, flow_queue, link); /* a new flow wins a tie */
    }
    if (task->try_count > 0)
        TAILQ_INSERT_HEAD(&flow_queue->tasks, task, link);
    else
        TAILQ_INSERT_TAIL(&flow_queue->tasks, task, link);
    yz_counters[YZ_STAT_QUEUED]++;
}

void yz_queue_remove(YzTask *task)
{
    assert(!TAILQ_EMPTY(&task->flow->queues[task->class].tasks));

    FlowQueue *flow_queue = &task->flow->queues[task->class];

    TAILQ_REMOVE(&flow_queue->tasks, task, link);
    if (TAILQ_EMPTY(&flow_queue->tasks))
        TAILQ_REMOVE(&class_queues[task->class].flow_queues, flow_queue, link);
    yz_counters[YZ_STAT_QUEUED]--;
}

YzTask *yz_queue_pop_next(bool is_demand_only)
{
    int class_count = is_demand_only ? YZ_CLASS_DEMAND + 1 : YZ_CLASS_COUNT;
    ClassQueue *class_queue = nullptr;

    for (int i = 0; i < class_count; i++) {
        if (!TAILQ_EMPTY(&class_queues[i].flow_queues) &&
            (!class_queue || class_queues[i].virtual_time < class_queue->virtual_time))
            class_queue = &class_queues[i];
    }
    if (!class_queue)
        return nullptr;

    FlowQueue *flow_queue = TAILQ_FIRST(&class_queue->flow_queues);
    for (FlowQueue *candidate = flow_queue; candidate; candidate = TAILQ_NEXT(candidate, link)) {
        if (candidate->virtual_time < flow_queue->virtual_time)
            flow_queue = candidate;
    }

    YzTask *task = TAILQ_FIRST(&flow_queue->tasks);
    int64_t cost = REQUEST_COST_BYTES + task->params.length + task->params.body_size;
    last_class_time = MAX(last_class_time, class_queue->virtual_time);
    class_queue->virtual_time += cost * class_queue->cost_factor;
    class_queue->last_flow_time = flow_queue->virtual_time;
    flow_queue->virtual_time += cost;
    yz_queue_remove(task);
    return task;
}

YzTask *yz_queue_find_older(int64_t time_us)
{
    for (int i = 0; i < YZ_CLASS_COUNT; i++) {
        FlowQueue *flow_queue;
        YzTask *task;

        TAILQ_FOREACH(flow_queue, &class_queues[i].flow_queues, link)
        {
            TAILQ_FOREACH(task, &flow_queue->tasks, link)
            {
                if (task->queued_us < time_us)
                    return task;
            }
        }
    }
    return nullptr;
}
