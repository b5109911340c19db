/* Fault injection, for tests. */
#ifndef YZ_BASE_FAULT_INJECTION_H
#define YZ_BASE_FAULT_INJECTION_H

#include "postgres.h"

/* Defines the superuser setting yezzey.debug_fault. Call from _PG_init. */
void yz_fault_injection_init(void);

/*
 * Does nothing unless yezzey.debug_fault is "`point_name`:action". The action is error, crash
 * (SIGKILL to this process), or wait (until advisory lock 7979 is free).
 */
void yz_inject_fault(const char *point_name);

#endif
