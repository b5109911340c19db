/* Units of size, in bytes, and of time, in microseconds. */
#ifndef YZ_YPROXY_UNITS_H
#define YZ_YPROXY_UNITS_H

#include <stdint.h>

constexpr int64_t YZ_KIB = 1024;
constexpr int64_t YZ_MIB = 1024 * YZ_KIB;
constexpr int64_t YZ_MILLISECOND = 1000;
constexpr int64_t YZ_SECOND = 1000 * YZ_MILLISECOND;

#endif
