/* YProxy's statistics, which yezzey.stat_io shows. */
#ifndef YZ_YPROXY_COUNTERS_H
#define YZ_YPROXY_COUNTERS_H

#include "common/protocol.h"

/* Indexed by YzCounter. Gauges such as YZ_STAT_RUNNING also drive scheduling and eviction. */
extern int64_t yz_counters[YZ_STAT_COUNT];

#endif
