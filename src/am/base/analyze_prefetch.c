#include "am/base/analyze_prefetch.h"

#include "postgres.h"

#include "storage/bufmgr.h"

/* The value of maintenance_io_concurrency while ANALYZE runs with 0 instead; otherwise -1. */
static int saved_io_concurrency = -1;

void yz_restore_prefetching(void)
{
    if (saved_io_concurrency >= 0 && maintenance_io_concurrency == 0)
        maintenance_io_concurrency = saved_io_concurrency;
    saved_io_concurrency = -1;
}

static void restore_prefetching_on_reset(void *)
{
    yz_restore_prefetching();
}

void yz_suspend_prefetching(void)
{
    if (maintenance_io_concurrency == 0)
        return;

    MemoryContextCallback *callback = palloc(sizeof(*callback));

    *callback = (MemoryContextCallback){.func = restore_prefetching_on_reset};
    MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
    saved_io_concurrency = maintenance_io_concurrency;
    maintenance_io_concurrency = 0;
}
