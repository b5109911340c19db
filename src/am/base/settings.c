#include "am/base/settings.h"

#include "postgres.h"

#include <limits.h>

#include "utils/guc.h"

#include "format/block.h"

int yz_delta_threshold = 4096;
int yz_delta_flush_seconds = 60;
int yz_write_buffer_kb = 64 * 1024;
int yz_block_cache_kb = 64 * 1024;
int yz_lookup_cache_kb = 64 * 1024;

/* The initial value of `*variable` is the setting's default. */
static void define_setting(const char *name, const char *description, int *variable, int min,
                           int max, GucContext context, int unit)
{
    DefineCustomIntVariable(name, description, nullptr, variable, *variable, min, max, context,
                            unit, nullptr, nullptr, nullptr);
}

void yz_am_define_settings(void)
{
    define_setting("yezzey.delta_threshold",
                   "A statement's rows go to the delta store if there are fewer than this.",
                   &yz_delta_threshold, 0, YZ_BLOCK_MAX_ROWS, PGC_USERSET, 0);
    define_setting("yezzey.delta_flush_delay",
                   "Time after which rows in the delta store are flushed to a stripe.",
                   &yz_delta_flush_seconds, 0, PG_INT32_MAX / 1000, PGC_SIGHUP, GUC_UNIT_S);
    define_setting("yezzey.write_buffer_size",
                   "Memory for a backend's unwritten rows; the rest spill to a temporary file.",
                   &yz_write_buffer_kb, 64, MAX_KILOBYTES, PGC_USERSET, GUC_UNIT_KB);
    define_setting("yezzey.block_cache_size",
                   "Memory for a backend's cache of decoded blocks for row lookups.",
                   &yz_block_cache_kb, 64, MAX_KILOBYTES, PGC_USERSET, GUC_UNIT_KB);
    define_setting("yezzey.lookup_cache_size",
                   "Shared memory for the cache of decoded blocks for row lookups.",
                   &yz_lookup_cache_kb, 0, MAX_KILOBYTES, PGC_POSTMASTER, GUC_UNIT_KB);
}
