/* Matches requests against the fault rules, logs them, and executes control commands. */
#include "fault_proxy.h"

#include <assert.h>
#include <inttypes.h>
#include <pthread.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

constexpr int MAX_RULE_COUNT = 64;
constexpr long MAX_REQUEST_LOG_BYTES = 16L * 1024 * 1024;

typedef struct Rule {
    Fault fault;
    regex_t pattern;
    int64_t remaining_count; /* negative for no limit */
    int64_t match_interval;  /* the rule applies to every nth match */
    int64_t amount_step;     /* added to the fault's amount after each application */
    int64_t match_count;
} Rule;

static const char *const action_names[] = {
    [PASS] = "pass",
    [DELAY] = "delay",
    [TRUNCATE_RESPONSE] = "truncate_response",
    [TRUNCATE_REQUEST] = "truncate_request",
    [STALL] = "stall",
    [FLIP_BIT] = "flip_bit",
    [DROP_RESPONSE] = "drop_response",
    [IGNORE_RANGE] = "ignore_range",
    [RESPOND] = "respond",
};

/* Protects all the variables below. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Rule rules[MAX_RULE_COUNT];
static int rule_count;
static int64_t request_count;
static int64_t fault_count;
static int64_t running_count;
static int64_t peak_running_count;
static FILE *request_log;
static char *request_log_text;
static size_t request_log_size;

Fault begin_request(const char *request)
{
    Fault fault = {PASS};

    pthread_mutex_lock(&lock);
    request_count++;
    if (++running_count > peak_running_count)
        peak_running_count = running_count;
    if (request_log && ftell(request_log) < MAX_REQUEST_LOG_BYTES)
        (void)fprintf(request_log, "%s\f", request);
    for (Rule *rule = rules; rule < rules + rule_count; rule++) {
        if (rule->remaining_count == 0 || regexec(&rule->pattern, request, 0, nullptr, 0) != 0 ||
            ++rule->match_count % rule->match_interval != 0)
            continue;
        fault = rule->fault;
        fault.response = strdup(fault.response);
        rule->fault.amount += rule->amount_step;
        rule->remaining_count--;
        fault_count++;
        break;
    }
    pthread_mutex_unlock(&lock);
    return fault;
}

void end_request(void)
{
    pthread_mutex_lock(&lock);
    assert(running_count > 0);
    running_count--;
    pthread_mutex_unlock(&lock);
}

/* Parses `text`: a line "ACTION AMOUNT STEP TIMES EVERY", a line with a pattern, and a response. */
static bool add_rule(const char *text)
{
    char action[32];
    char pattern[1024];
    int length = 0;
    Rule *rule = &rules[rule_count];

    if (rule_count == MAX_RULE_COUNT)
        return false;
    *rule = (Rule){.fault.action = PASS};

    /* FaultProxy.pm prints these numbers, so they are in range. */
    /* NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion) */
    if (sscanf(text, "%31s %" SCNd64 " %" SCNd64 " %" SCNd64 " %" SCNd64 "\n%1023[^\n]%n", action,
               &rule->fault.amount, &rule->amount_step, &rule->remaining_count,
               &rule->match_interval, pattern, &length) != 6 ||
        rule->match_interval < 1 || text[length] != '\n')
        return false;
    while (strcmp(action, action_names[rule->fault.action]) != 0) {
        if (rule->fault.action++ == RESPOND)
            return false;
    }
    if (regcomp(&rule->pattern, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    rule->fault.response = strdup(text + length + 1);
    rule_count++;
    return true;
}

static void reset_state(void)
{
    for (; rule_count > 0; rule_count--) {
        regfree(&rules[rule_count - 1].pattern);
        free(rules[rule_count - 1].fault.response);
    }
    request_count = fault_count = peak_running_count = 0;
    if (request_log)
        (void)fclose(request_log);
    free(request_log_text);
    request_log = open_memstream(&request_log_text, &request_log_size);
}

char *run_command(const char *command, const char *body)
{
    char *response = nullptr;

    pthread_mutex_lock(&lock);
    if (strcmp(command, "rule") == 0) {
        response = strdup(add_rule(body) ? "ok" : "bad rule");
    } else if (strcmp(command, "profile") == 0) {
        response = strdup(set_profile(body) ? "ok" : "bad profile");
    } else if (strcmp(command, "violations") == 0) {
        response = take_violations();
    } else if (strcmp(command, "reset") == 0) {
        reset_state();
    } else if (strcmp(command, "record") == 0 && request_log && fflush(request_log) == 0) {
        response = strdup(request_log_text);
    } else if (strcmp(command, "counts") == 0) {
        (void)!asprintf(&response,
                        "requests %" PRId64 " faults %" PRId64 " running %" PRId64 " peak %" PRId64,
                        request_count, fault_count, running_count, peak_running_count);
    }
    pthread_mutex_unlock(&lock);
    return response ? response : strdup("");
}
