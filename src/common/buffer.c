#include "common/buffer.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void (*yz_out_of_memory_hook)(void);

void *yz_check_allocation(void *memory)
{
    if (memory)
        return memory;
    if (yz_out_of_memory_hook)
        yz_out_of_memory_hook();
    (void)fputs("yproxy: out of memory\n", stderr);
    _Exit(1);
}

/* Grows `buffer` by `size` bytes and a terminator. Returns the address of the new bytes. */
static char *extend_buffer(YzBuffer *buffer, size_t size)
{
    assert(buffer->size <= buffer->capacity);

    size_t required_capacity = buffer->size + size + 1;

    if (!buffer->data || required_capacity > buffer->capacity) {
        size_t capacity = required_capacity + required_capacity / 2 + 256;

        buffer->data = yz_check_allocation(realloc(buffer->data, capacity));
        buffer->capacity = capacity;
    }
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
    return buffer->data + buffer->size - size;
}

void yz_buffer_free(YzBuffer *buffer)
{
    free(buffer->data);
    *buffer = (YzBuffer){};
}

void yz_buffer_append(YzBuffer *buffer, const void *data, size_t size)
{
    assert(data != nullptr || size == 0);

    char *target = extend_buffer(buffer, size);

    if (size > 0)
        memcpy(target, data, size);
}

void yz_buffer_printf(YzBuffer *buffer, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(nullptr, 0, format, arguments);
    va_end(arguments);

    char *target = extend_buffer(buffer, size);
    va_start(arguments, format);
    (void)vsnprintf(target, size + 1, format, arguments);
    va_end(arguments);
}

const char *yz_buffer_get_text(const YzBuffer *buffer)
{
    return buffer->size > 0 ? buffer->data : "";
}

void yz_buffer_put_int(YzBuffer *buffer, int64_t value)
{
    yz_buffer_append(buffer, &value, sizeof(value));
}

void yz_buffer_put_bytes(YzBuffer *buffer, const void *data, size_t size)
{
    yz_buffer_put_int(buffer, (int64_t)size);
    yz_buffer_append(buffer, data, size);
    yz_buffer_append(buffer, "", 1);
}

void yz_buffer_put_string(YzBuffer *buffer, const char *string)
{
    yz_buffer_put_bytes(buffer, string, string ? strlen(string) : 0);
}

YzBufferReader yz_buffer_make_reader(const char *data, size_t size)
{
    return (YzBufferReader){.next = data, .remaining_size = size};
}

static void mark_malformed(YzBufferReader *reader)
{
    reader->is_malformed = true;
    reader->remaining_size = 0;
}

int64_t yz_buffer_get_int(YzBufferReader *reader)
{
    int64_t value;

    if (reader->remaining_size < sizeof(value)) {
        mark_malformed(reader);
        return 0;
    }
    memcpy(&value, reader->next, sizeof(value));
    reader->next += sizeof(value);
    reader->remaining_size -= sizeof(value);
    return value;
}

int64_t yz_buffer_get_bounded_int(YzBufferReader *reader, int64_t min, int64_t max)
{
    int64_t value = yz_buffer_get_int(reader);

    if (value >= min && value <= max)
        return value;
    mark_malformed(reader);
    return min;
}

const char *yz_buffer_get_bytes(YzBufferReader *reader, size_t *size)
{
    *size = (size_t)yz_buffer_get_int(reader);
    if (*size >= reader->remaining_size || reader->next[*size] != '\0') {
        mark_malformed(reader);
        *size = 0;
        return "";
    }

    const char *bytes = reader->next;
    reader->next += *size + 1;
    reader->remaining_size -= *size + 1;
    return bytes;
}

const char *yz_buffer_get_string(YzBufferReader *reader)
{
    size_t size;

    return yz_buffer_get_bytes(reader, &size);
}
