/* Allocates the modules' shared memory, and initializes the locks in it. */
#ifndef YZ_BASE_SHMEM_H
#define YZ_BASE_SHMEM_H

#include "postgres.h"

#include "port/atomics.h"
#include "storage/lwlock.h"

/* Installs the hooks that allocate what the other functions request. Call from _PG_init. */
void yz_shmem_init(void);

/*
 * Requests a region of `get_size`() bytes under the unique `name`. Call from _PG_init. Whenever the
 * server creates shared memory, the region is zeroed, `*address` is set to it, and `initialize` is
 * called unless it is nullptr.
 */
void yz_shmem_request(const char *name, Size (*get_size)(void), void **address,
                      void (*initialize)(void));

/*
 * Requests `counter_count` atomic counters that start at 0, under the unique `name`. Call from
 * _PG_init. `*counters` is set whenever the server creates shared memory.
 */
void yz_shmem_request_counters(const char *name, int counter_count, pg_atomic_uint64 **counters);

/*
 * Initializes `lock`, whose waits show as `wait_event_name`. Call from the `initialize` callback of
 * yz_shmem_request.
 */
void yz_shmem_init_lwlock(LWLock *lock, const char *wait_event_name);

#endif
