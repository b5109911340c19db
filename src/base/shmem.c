#include "base/shmem.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/memutils.h"

#include "base/compat.h"

typedef struct ShmemRequest {
    const char *name;
    Size (*get_size)(void);
    void **address;
    void (*initialize)(void);
    int counter_count; /* for an array of counters, which has neither callback */
} ShmemRequest;

static List *requests;
static shmem_request_hook_type next_request_hook;
static shmem_startup_hook_type next_startup_hook;

void yz_shmem_request(const char *name, Size (*get_size)(void), void **address,
                      void (*initialize)(void))
{
    Assert(process_shared_preload_libraries_in_progress);

    MemoryContext old_context = MemoryContextSwitchTo(TopMemoryContext);
    ShmemRequest *request = palloc(sizeof(ShmemRequest));

    *request = (ShmemRequest){name, get_size, address, initialize};
    requests = lappend(requests, request);
    MemoryContextSwitchTo(old_context);
}

void yz_shmem_request_counters(const char *name, int counter_count, pg_atomic_uint64 **counters)
{
    Assert(counter_count > 0);
    yz_shmem_request(name, nullptr, (void **)counters, nullptr);
    ((ShmemRequest *)llast(requests))->counter_count = counter_count;
}

void yz_shmem_init_lwlock(LWLock *lock, const char *wait_event_name)
{
    LWLockInitialize(lock, LWLockNewTrancheId(wait_event_name));
}

static Size get_request_size(const ShmemRequest *request)
{
    return request->get_size ? request->get_size()
                             : request->counter_count * sizeof(pg_atomic_uint64);
}

static void reserve_shared_memory(void)
{
    ListCell *cell;

    if (next_request_hook)
        next_request_hook();
    foreach (cell, requests)
        RequestAddinShmemSpace(CACHELINEALIGN(get_request_size(lfirst(cell))));
}

static void attach_shared_memory(void)
{
    ListCell *cell;

    if (next_startup_hook)
        next_startup_hook();
    LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
    foreach (cell, requests) {
        ShmemRequest *request = lfirst(cell);
        bool is_found;

        *request->address = ShmemInitStruct(request->name, get_request_size(request), &is_found);
        if (is_found)
            continue;
        memset(*request->address, 0, get_request_size(request));
        for (int i = 0; i < request->counter_count; i++)
            pg_atomic_init_u64((pg_atomic_uint64 *)*request->address + i, 0);
        if (request->initialize)
            request->initialize();
    }
    LWLockRelease(AddinShmemInitLock);
}

void yz_shmem_init(void)
{
    next_request_hook = shmem_request_hook;
    shmem_request_hook = reserve_shared_memory;
    next_startup_hook = shmem_startup_hook;
    shmem_startup_hook = attach_shared_memory;
}
