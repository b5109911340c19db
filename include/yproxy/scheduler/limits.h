/* The limits on concurrent requests, bandwidth and hedges, shared by all stores. */
#ifndef YZ_YPROXY_SCHEDULER_LIMITS_H
#define YZ_YPROXY_SCHEDULER_LIMITS_H

#include "yproxy/scheduler/task.h"

/* Sets the limits. `max_bandwidth` is in bytes per second, or 0 for no limit. */
void yz_limits_configure(int max_requests, int64_t max_bandwidth);

/* Updates the request and bandwidth limits for the time elapsed up to `now_us`. */
void yz_limits_advance_clock(int64_t now_us);

/* Returns how many requests may currently run at once. */
int yz_limits_get_max_requests(void);

/* Lowers the request limit, since the store throttled one of `running_count` requests. */
void yz_limits_record_slowdown(int running_count);

/* Records a completed request, which gradually restores the request limit and the hedge budget. */
void yz_limits_record_success(void);

/* Returns whether a transfer may start or continue. */
bool yz_limits_has_bandwidth(void);

/* Charges `byte_count` to the bandwidth limit. The balance may become negative. */
void yz_limits_consume_bandwidth(int64_t byte_count);

/*
 * Returns how many bytes to charge at most at once, so that other transfers are not delayed long;
 * INT64_MAX if bandwidth is unlimited.
 */
int64_t yz_limits_get_quantum_bytes(void);

/* Returns how long a read may receive nothing before it is hedged. */
int64_t yz_limits_get_hedge_timeout_us(void);

/* Adds `first_byte_us`, a read's time to its first byte, to the latency estimate. */
void yz_limits_record_latency(int64_t first_byte_us);

/*
 * Deducts one hedge from the budget. Returns false if there is none, or if the store is throttling.
 */
[[nodiscard]] bool yz_limits_try_acquire_hedge(void);

#endif
