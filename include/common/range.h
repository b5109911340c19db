/* Ranges of bytes. */
#ifndef YZ_COMMON_RANGE_H
#define YZ_COMMON_RANGE_H

#include <stdint.h>

typedef struct YzByteRange {
    int64_t offset;
    int64_t length;
} YzByteRange;

/* A byte range of the immutable object `key`. */
typedef struct YzObjectRange {
    const char *key;
    int64_t object_size;
    int64_t offset;
    int64_t length;
    char *buffer; /* receives the bytes of a backend's read; otherwise unused */
} YzObjectRange;

#endif
