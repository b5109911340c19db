/* The launcher, which starts all background work but YProxy. */
#ifndef YZ_BGWORKER_LAUNCHER_H
#define YZ_BGWORKER_LAUNCHER_H

#include "postgres.h"

#include "fmgr.h"

/* Defines yezzey.maintenance_interval and registers the launcher. Call from _PG_init. */
void yz_launcher_init(void);

/* Returns false in recovery or if yezzey.maintenance_interval is 0. Only heartbeats run then. */
bool yz_launcher_is_maintenance_enabled(void);

/* Returns whether the launcher has failed to start, as when max_worker_processes is too low. */
bool yz_launcher_is_missing(void);

/* The entry point of the launcher. */
[[noreturn]] PGDLLEXPORT void yz_launcher_main(Datum);

#endif
