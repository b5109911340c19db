/* The monotonic clock. */
#ifndef YZ_COMMON_CLOCK_H
#define YZ_COMMON_CLOCK_H

#include <stdint.h>

/* Returns the microseconds since an arbitrary origin. */
int64_t yz_get_monotonic_us(void);

#endif
