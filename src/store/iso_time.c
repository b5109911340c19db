#include "store/iso_time.h"

#include <string.h>
#include <time.h>

int64_t yz_parse_iso_time(const char *text)
{
    struct tm fields = {};
    struct tm zone = {};
    const char *suffix = strptime(text, "%Y-%m-%dT%H:%M:%S", &fields);

    if (!suffix)
        return 0;
    suffix += strspn(suffix, ".0123456789");
    return timegm(&fields) - (strptime(suffix, "%z", &zone) ? zone.tm_gmtoff : 0);
}
