#include "proxy_client/client.h"

#include "proxy_client/disk_cache_reader.h"
#include "proxy_client/supervisor.h"

YzProxyUsage yz_proxy_usage;

static void raise_out_of_memory(void)
{
    ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"),
            errdetail("Failed while building a request to YProxy."));
}

void yz_proxy_init(void)
{
    yz_out_of_memory_hook = raise_out_of_memory;
    yz_proxy_settings_init();
    yz_cache_reader_init();
    yz_supervisor_init();
}
