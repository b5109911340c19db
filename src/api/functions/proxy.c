/* The SQL functions whose requests YProxy answers without the store. */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/timestamp.h"

#include "am/stripe/shared_block_cache.h"
#include "proxy_client/client.h"
#include "proxy_client/disk_cache_reader.h"
#include "proxy_client/request.h"
#include "smgr/remote/page_cache.h"

static YzReply send_proxy_request(YzMessageType type)
{
    YzBuffer *request = yz_proxy_request_begin(type, YZ_CLASS_DEMAND);
    YzReply reply;

    yz_proxy_request_end(request);
    yz_proxy_request_exchange(request, &reply);
    if (reply.error.status != YZ_STORE_OK)
        ereport(ERROR, errcode(ERRCODE_IO_ERROR), errmsg("could not reach YProxy"),
                errdetail_internal("%s", reply.error.cause),
                errhint("See the server log for the reason why YProxy is not running."));
    return reply;
}

/* Empties the lowest cache first, so that none is refilled from one that is not yet empty. */
PG_FUNCTION_INFO_V1(yz_drop_cache);
Datum yz_drop_cache(PG_FUNCTION_ARGS)
{
    send_proxy_request(YZ_MSG_DROP_CACHE);
    yz_page_cache_clear();
    yz_shared_blocks_clear();
    PG_RETURN_VOID();
}

/* Converts `value` of `counter` to the type and unit of its column in yezzey.stat_io. */
static Datum make_counter_datum(YzCounter counter, int64 value)
{
    switch (counter) {
    case YZ_STAT_QUEUE_US:
    case YZ_STAT_REQUEST_US:
    case YZ_STAT_LATENCY_US:
        return Float8GetDatum((double)value / 1000);
    case YZ_STAT_PID:
        return Int32GetDatum((int32)value);
    case YZ_STAT_STARTED:
        return TimestampTzGetDatum(time_t_to_timestamptz(value));
    default:
        return Int64GetDatum(value);
    }
}

PG_FUNCTION_INFO_V1(yz_io_statistics);
Datum yz_io_statistics(PG_FUNCTION_ARGS)
{
    YzReply reply = send_proxy_request(YZ_MSG_STATISTICS);
    int64 counters[YZ_STAT_COUNT];
    Datum values[YZ_STAT_COUNT];
    bool nulls[YZ_STAT_COUNT] = {};
    TupleDesc tuple_desc;

    if (get_call_result_type(fcinfo, nullptr, &tuple_desc) != TYPEFUNC_COMPOSITE ||
        tuple_desc->natts != YZ_STAT_COUNT || reply.data_size != sizeof(counters))
        elog(ERROR, "yezzey.stat_io does not match this version of the library");
    memcpy(counters, reply.data, sizeof(counters));
    yz_cache_reader_get_totals(&counters[YZ_STAT_CACHE_HITS], &counters[YZ_STAT_CACHE_HIT_BYTES],
                               &counters[YZ_STAT_CACHE_MISSES]);
    for (int i = 0; i < YZ_STAT_COUNT; i++)
        values[i] = make_counter_datum(i, counters[i]);
    return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(tuple_desc), values, nulls));
}
