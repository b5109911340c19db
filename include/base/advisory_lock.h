/* The advisory locks that the extension takes. */
#ifndef YZ_BASE_ADVISORY_LOCK_H
#define YZ_BASE_ADVISORY_LOCK_H

#include "postgres.h"

/*
 * The last field of the extension's advisory lock tags. The locks of pg_advisory_lock() have 1 or 2
 * there, so the two never collide.
 */
typedef enum YzLockSpace : uint16 {
    YZ_LOCK_GC = 0x5950,  /* serializes garbage collections */
    YZ_LOCK_UNWRAP,       /* serializes the unwrapping of one data key */
    YZ_LOCK_LOCATION,     /* orders writes to a store location and changes of the location */
    YZ_LOCK_SERVER_RECORD /* serializes this server's updates of its control records */
} YzLockSpace;

#endif
