#include "format/encoder.h"

YzEncoder *yz_get_process_encoder(void)
{
    /* Static storage cannot fail to allocate, and uses no memory until a process encodes. */
    static YzEncoder encoder;

    return &encoder;
}
