/* The outcome of each tiering policy's last run. Only the tiering worker writes here. */
#ifndef YZ_AM_CATALOG_TIERING_RUNS_H
#define YZ_AM_CATALOG_TIERING_RUNS_H

#include "postgres.h"

#include "nodes/pg_list.h"

/* Replaces the last run of the partitioned table `parent_relid`. `error` may be nullptr. */
void yz_tiering_run_record(Oid parent_relid, const char *result, const char *error);

/* Deletes the runs of all tables that are not in the OID list `parent_relids`. */
void yz_tiering_runs_retain(List *parent_relids);

#endif
