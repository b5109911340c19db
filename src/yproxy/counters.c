#include "yproxy/counters.h"

int64_t yz_counters[YZ_STAT_COUNT];
