/*
 * Conditions that need an operator, kept in shared memory for the view yezzey.health. The code that
 * detects a condition reports it, and clears it when it no longer holds. A restart clears them all.
 */
#ifndef YZ_BASE_HEALTH_H
#define YZ_BASE_HEALTH_H

#include "postgres.h"

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef enum YzHealthKind {
    YZ_HEALTH_NOT_OWNER,
    YZ_HEALTH_STALE_PIN,
    YZ_HEALTH_STUCK_HORIZON,
    YZ_HEALTH_UNREPORTED_BACKUP,
    YZ_HEALTH_LAGGING_REPLICA,
    YZ_HEALTH_NO_WORKER_SLOT,
    YZ_HEALTH_STORE_FAILING,
    YZ_HEALTH_UPLOAD_FAILING,
    YZ_HEALTH_MAINTENANCE_FAILING,
    YZ_HEALTH_COLLECTION_FAILING,
    YZ_HEALTH_DELETE_FAILING
} YzHealthKind;

/* Identifies a condition. `database` and `object_id` are 0 if it concerns the whole server. */
typedef struct YzHealthKey {
    YzHealthKind kind;
    Oid database;
    uint64 object_id; /* a table's OID or a server's id */
} YzHealthKey;

typedef struct YzHealthCondition {
    YzHealthKey key;
    TimestampTz first_reported;
    TimestampTz last_reported;
    char detail[512]; /* in the encoding of the reporter's database */
} YzHealthCondition;

/* Requests the shared memory for the conditions. Call from _PG_init. */
void yz_health_init(void);

/* Returns the value of the column yezzey.health.condition for `kind`. */
const char *yz_health_get_name(YzHealthKind kind);

/* Returns the value of the column yezzey.health.remedy for `kind`. */
const char *yz_health_get_hint(YzHealthKind kind);

/*
 * Records the condition `key` or updates its `detail`. A new condition is logged; it is not
 * recorded if shared memory is full.
 */
void yz_health_report(YzHealthKey key, const char *detail);

/* Removes the condition `key` if it is recorded. */
void yz_health_clear(YzHealthKey key);

/* Clears the conditions of `kind` in `database` that were last reported before `cutoff`. */
void yz_health_clear_older(YzHealthKind kind, Oid database, TimestampTz cutoff);

/*
 * Clears the server-wide conditions that concern the object store. Call when no store is
 * configured, since no heartbeat or collection then runs to clear them.
 */
void yz_health_clear_store_conditions(void);

/* Whether the condition `key` is recorded. */
bool yz_health_is_reported(YzHealthKey key);

/* Returns copies of the current conditions, as a list of YzHealthCondition. */
List *yz_health_list_conditions(void);

#endif
