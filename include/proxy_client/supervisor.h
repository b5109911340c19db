/* Starts YProxy, restarts it when it fails, and connects backends to it. */
#ifndef YZ_PROXY_CLIENT_SUPERVISOR_H
#define YZ_PROXY_CLIENT_SUPERVISOR_H

#include "postgres.h"

#include "fmgr.h"

/* Creates the listener that all server processes inherit, and registers the supervisor worker. */
void yz_supervisor_init(void);

/*
 * Returns a non-blocking socket connected to YProxy, or -1 with errno set. A single-user server has
 * no background workers, so there this also starts YProxy.
 */
[[nodiscard]] int yz_supervisor_connect(void);

/* If a single-user server's YProxy has exited, closes its pending connections. Call in waits. */
void yz_supervisor_reap_single_user_proxy(void);

/* The entry point of the supervisor worker. */
[[noreturn]] PGDLLEXPORT void yz_supervisor_main(Datum);

#endif
