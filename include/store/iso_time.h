/* ISO 8601 timestamps. */
#ifndef YZ_STORE_ISO_TIME_H
#define YZ_STORE_ISO_TIME_H

#include <stdint.h>

/*
 * Returns the seconds since 1970 for `text`, such as "2013-05-24T00:00:00.000Z" or
 * "2013-05-24T02:00:00+02:00", or 0 if it is malformed.
 */
int64_t yz_parse_iso_time(const char *text);

#endif
