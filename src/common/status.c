#include "common/status.h"

#include <stdarg.h>
#include <stdio.h>

bool yz_store_set_error(YzStoreError *error, YzStoreStatus status, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(error->cause, sizeof(error->cause), format, arguments);
    va_end(arguments);

    /* A cause may quote the store's response, and is written to logs of any encoding. */
    for (char *character = error->cause; *character; character++) {
        if (*character < ' ' || *character > '~')
            *character = '?';
    }
    error->status = status;
    return false;
}
