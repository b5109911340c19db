/*
 * A growable byte buffer, and the serialization of fields into one. Integers are in native byte
 * order, so the reader must run on the same machine.
 */
#ifndef YZ_COMMON_BUFFER_H
#define YZ_COMMON_BUFFER_H

#include <stddef.h>
#include <stdint.h>

/* Returns the `type` whose field `member` is at `pointer`. */
#define YZ_CONTAINER_OF(type, member, pointer)                                                     \
    ((type *)((char *)(pointer) - offsetof(type, member)))

/* Called when an allocation fails; must not return. If it is nullptr, the process exits. */
extern void (*yz_out_of_memory_hook)(void);

/* Returns `memory`, the result of an allocation. Does not return if that is nullptr. */
[[gnu::returns_nonnull]] void *yz_check_allocation(void *memory);

/* Initialize with {}. After any append, a zero byte follows the `size` bytes of `data`. */
typedef struct YzBuffer {
    char *data;
    size_t size;
    size_t capacity;
} YzBuffer;

/* Frees the memory of `buffer` and leaves it empty. */
void yz_buffer_free(YzBuffer *buffer);

/* Appends the `size` bytes at `data` to `buffer`. */
void yz_buffer_append(YzBuffer *buffer, const void *data, size_t size);

/* Appends the text that printf makes of `format` to `buffer`. */
void yz_buffer_printf(YzBuffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Returns the contents of `buffer` as a C string, which is "" if it is empty. */
const char *yz_buffer_get_text(const YzBuffer *buffer);

/* Appends `value` to `buffer` as an integer field. */
void yz_buffer_put_int(YzBuffer *buffer, int64_t value);

/* Appends the `size` bytes at `data` to `buffer` as a length-prefixed field. */
void yz_buffer_put_bytes(YzBuffer *buffer, const void *data, size_t size);

/* Appends `string` to `buffer` as a length-prefixed field. nullptr is written as "". */
void yz_buffer_put_string(YzBuffer *buffer, const char *string);

/*
 * A cursor over serialized fields. A truncated or invalid field sets `is_malformed`, and all later
 * reads return 0 or "", so a caller can check once after the last field.
 */
typedef struct YzBufferReader {
    const char *next;
    size_t remaining_size;
    bool is_malformed;
} YzBufferReader;

/* Returns a reader of the `size` bytes at `data`, which must outlive it. */
YzBufferReader yz_buffer_make_reader(const char *data, size_t size);

/* Returns the next field of `reader`, an integer. */
int64_t yz_buffer_get_int(YzBufferReader *reader);

/*
 * Returns the next field of `reader`, an integer. If it is not between `min` and `max` inclusive,
 * marks `reader` as malformed and returns `min`.
 */
int64_t yz_buffer_get_bounded_int(YzBufferReader *reader, int64_t min, int64_t max);

/*
 * Returns the next field of `reader` and sets `*size` to its length. The result points into the
 * reader's data, and a zero byte follows it.
 */
const char *yz_buffer_get_bytes(YzBufferReader *reader, size_t *size);

/* Returns the next field of `reader` as a C string that points into the reader's data. */
const char *yz_buffer_get_string(YzBufferReader *reader);

#endif
