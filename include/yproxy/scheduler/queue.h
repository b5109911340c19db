/* The queue of tasks: weighted fair among request classes, and fair among the flows of a class. */
#ifndef YZ_YPROXY_SCHEDULER_QUEUE_H
#define YZ_YPROXY_SCHEDULER_QUEUE_H

#include "yproxy/scheduler/task.h"

/* Returns a new flow with one reference. */
YzFlow *yz_flow_create(void);

/* Adds a reference to `flow`, and returns it. */
YzFlow *yz_flow_retain(YzFlow *flow);

/* Drops a reference to `flow`, and frees it with the last one. */
void yz_flow_release(YzFlow *flow);

/* Enqueues `task` by its `flow` and `class`. A retry goes to the front of its flow. */
void yz_queue_add(YzTask *task);

/* Removes `task`, which must be queued. */
void yz_queue_remove(YzTask *task);

/*
 * Removes and returns the next task to run, or nullptr. `is_demand_only` considers only
 * YZ_CLASS_DEMAND.
 */
YzTask *yz_queue_pop_next(bool is_demand_only);

/* Returns any task that has been queued since before `time_us`, or nullptr. */
YzTask *yz_queue_find_older(int64_t time_us);

#endif
