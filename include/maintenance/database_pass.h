/* One pass of background maintenance over the tables of the current database. */
#ifndef YZ_MAINTENANCE_DATABASE_PASS_H
#define YZ_MAINTENANCE_DATABASE_PASS_H

typedef struct YzDatabaseSummary {
    bool is_complete; /* nothing failed, and no table has work left */
    bool has_offloaded_tables;
    bool has_tiering_policies;
} YzDatabaseSummary;

/*
 * Maintains the tables whose policy is local or, if `is_offloaded`, all the others. Each gets a
 * transaction of its own, and its errors go to the log and to yezzey.health.
 */
YzDatabaseSummary yz_maintain_database(bool is_offloaded);

#endif
