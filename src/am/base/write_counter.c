#include "am/base/write_counter.h"

#include "miscadmin.h"
#include "port/atomics.h"

#include "base/shmem.h"

/* Databases whose OIDs collide share a counter, which only causes needless maintenance cycles. */
static constexpr int COUNTER_COUNT = 251;

static pg_atomic_uint64 *counters;
static bool has_written;

void yz_write_counter_init(void)
{
    yz_shmem_request_counters("yezzey activity", COUNTER_COUNT, &counters);
}

void yz_write_counter_mark_written(void)
{
    has_written = true;
}

void yz_write_counter_end_transaction(void)
{
    if (has_written)
        pg_atomic_fetch_add_u64(&counters[MyDatabaseId % COUNTER_COUNT], 1);
    has_written = false;
}

uint64 yz_write_counter_get(Oid database)
{
    return pg_atomic_read_u64(&counters[database % COUNTER_COUNT]);
}
