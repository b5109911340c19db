/*
 * Three independent controls:
 *
 * - The request limit is AIMD: throttling halves it, and successes raise it by one.
 * - Bandwidth is a token bucket that holds BURST_SECONDS of transfer.
 * - Hedges are a token bucket that successes refill, which limits them to a share of all requests.
 *   Their timeout follows the observed latency.
 */
#include "yproxy/scheduler/limits.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

constexpr double BURST_SECONDS = 0.05;
constexpr int64_t MIN_QUANTUM_BYTES = 8 * YZ_KIB;

/* Requests that were already running will be throttled too, and count as the same event. */
constexpr int64_t SLOWDOWN_DEBOUNCE_US = 200 * YZ_MILLISECOND;
constexpr int64_t SLOWDOWN_RESET_US = 10 * YZ_SECOND;
constexpr int SUCCESSES_PER_INCREASE = 4;

constexpr int64_t MIN_HEDGE_TIMEOUT_US = 50 * YZ_MILLISECOND;
constexpr int SUCCESSES_PER_HEDGE = 10;
constexpr int MAX_HEDGE_BURST = 8;

static int configured_request_limit = 1;
static int request_limit = 1;
static int success_count;
static int64_t last_slowdown_us;

static int64_t bandwidth_limit;
static double bandwidth_tokens;
static int64_t clock_us;

static int64_t latency_us = 50 * YZ_MILLISECOND;
static int64_t latency_deviation_us = 25 * YZ_MILLISECOND;
static int hedge_tokens = MAX_HEDGE_BURST * SUCCESSES_PER_HEDGE;

void yz_limits_configure(int max_requests, int64_t max_bandwidth)
{
    assert(max_requests >= 1 && max_bandwidth >= 0);

    if (max_requests != configured_request_limit)
        request_limit = configured_request_limit = max_requests;
    if (max_bandwidth != bandwidth_limit)
        bandwidth_tokens = 0;
    bandwidth_limit = max_bandwidth;
    yz_store_limit_connections(max_requests);
}

void yz_limits_advance_clock(int64_t now_us)
{
    bandwidth_tokens += (double)bandwidth_limit * (double)(now_us - clock_us) / YZ_SECOND;
    bandwidth_tokens = MIN(bandwidth_tokens, (double)bandwidth_limit * BURST_SECONDS);
    clock_us = now_us;
    if (now_us - last_slowdown_us > SLOWDOWN_RESET_US)
        request_limit = configured_request_limit;
}

int yz_limits_get_max_requests(void)
{
    return request_limit;
}

void yz_limits_record_slowdown(int running_count)
{
    if (clock_us - last_slowdown_us < SLOWDOWN_DEBOUNCE_US)
        return;
    last_slowdown_us = clock_us;
    request_limit = MAX(1, MIN(running_count, request_limit) / 2);
    success_count = 0;
}

void yz_limits_record_success(void)
{
    hedge_tokens = MIN(hedge_tokens + 1, MAX_HEDGE_BURST * SUCCESSES_PER_HEDGE);
    if (request_limit < configured_request_limit && ++success_count == SUCCESSES_PER_INCREASE) {
        request_limit++;
        success_count = 0;
    }
}

bool yz_limits_has_bandwidth(void)
{
    return bandwidth_tokens >= 0;
}

void yz_limits_consume_bandwidth(int64_t byte_count)
{
    assert(byte_count >= 0);

    if (bandwidth_limit > 0)
        bandwidth_tokens -= (double)byte_count;
}

int64_t yz_limits_get_quantum_bytes(void)
{
    return bandwidth_limit > 0
               ? MAX(MIN_QUANTUM_BYTES, (int64_t)((double)bandwidth_limit * BURST_SECONDS))
               : INT64_MAX;
}

int64_t yz_limits_get_hedge_timeout_us(void)
{
    return MAX(MIN_HEDGE_TIMEOUT_US, latency_us + MAX(latency_us, 4 * latency_deviation_us));
}

/*
 * Like TCP's round-trip estimator, but samples are capped, so that one straggler does not raise the
 * timeout enough to hide the next.
 */
void yz_limits_record_latency(int64_t first_byte_us)
{
    int64_t error_us = MIN(first_byte_us, yz_limits_get_hedge_timeout_us()) - latency_us;

    latency_us += error_us / 8;
    latency_deviation_us += (llabs(error_us) - latency_deviation_us) / 8;
    yz_counters[YZ_STAT_LATENCY_US] = latency_us;
}

bool yz_limits_try_acquire_hedge(void)
{
    if (hedge_tokens < SUCCESSES_PER_HEDGE || request_limit < configured_request_limit)
        return false;
    hedge_tokens -= SUCCESSES_PER_HEDGE;
    return true;
}
