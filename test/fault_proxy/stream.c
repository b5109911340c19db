/* Moves bytes between sockets at a limited rate. */
#include "fault_proxy.h"

#include <assert.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

constexpr int MAX_SPLICE_BYTES = 256 * 1024;

/* A delayed sender may send a burst of this duration, as network buffers would allow. */
constexpr double MAX_BURST_SECONDS = 0.01;

double get_clock_seconds(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

void sleep_seconds(double seconds)
{
    if (seconds > 0)
        nanosleep(&(struct timespec){(time_t)seconds, (long)(seconds * 1e9) % 1000000000}, nullptr);
}

/* Sleeps until the rate limit of `sink` allows `size` more bytes, and counts them as sent. */
static void throttle(Sink *sink, size_t size)
{
    if (sink->bytes_per_second > 0) {
        double time = get_clock_seconds();

        sink->next_send_time =
            sink->sent_bytes == 0 ? time : MAX(sink->next_send_time, time - MAX_BURST_SECONDS);
        sink->next_send_time += (double)size / (double)sink->bytes_per_second;
        if (sink->next_send_time - time > 1e-4)
            sleep_seconds(sink->next_send_time - time);
    }
    sink->sent_bytes += (int64_t)size;
}

/* Reads more bytes into the buffer of `source`. Returns false at the end of the stream. */
static bool fill_buffer(Source *source)
{
    memmove(source->buffer, source->buffer + source->start, source->end - source->start);
    source->end -= source->start;
    source->start = 0;
    assert(source->end + MAX_HEADER_BYTES <= sizeof(source->buffer));

    ssize_t size = recv(source->socket, source->buffer + source->end, MAX_HEADER_BYTES, 0);
    source->end += size > 0 ? (size_t)size : 0;
    return size > 0;
}

bool read_until(Source *source, const char *delimiter, char *text)
{
    do {
        const char *start = source->buffer + source->start;
        size_t buffered = source->end - source->start;
        const char *found =
            memmem(start, MIN(buffered, MAX_HEADER_BYTES - 1), delimiter, strlen(delimiter));

        if (found) {
            size_t size = (size_t)(found - start) + strlen(delimiter);

            text[size] = '\0';
            return read_exactly(source, text, size);
        }
        if (buffered >= MAX_HEADER_BYTES)
            return false;
    } while (fill_buffer(source));
    return false;
}

bool read_exactly(Source *source, char *data, size_t size)
{
    while (size > 0 && (source->start < source->end || fill_buffer(source))) {
        size_t chunk_size = MIN(size, source->end - source->start);

        memcpy(data, source->buffer + source->start, chunk_size);
        source->start += chunk_size;
        data += chunk_size;
        size -= chunk_size;
    }
    return size == 0;
}

bool send_bytes(Sink *sink, char *data, size_t size)
{
    size_t allowed_size = (size_t)MIN((int64_t)size, sink->truncate_offset - sink->sent_bytes);

    if (sink->flip_offset >= sink->sent_bytes &&
        sink->flip_offset < sink->sent_bytes + (int64_t)allowed_size)
        data[sink->flip_offset - sink->sent_bytes] ^= 1;
    throttle(sink, allowed_size);
    return (sink->socket < 0 ||
            send(sink->socket, data, allowed_size, 0) == (ssize_t)allowed_size) &&
           allowed_size == size;
}

/* Forwards up to `size` bytes without copying, to use little CPU time during benchmarks. */
static ssize_t splice_bytes(const Source *source, Sink *sink, int64_t size)
{
    ssize_t chunk_size =
        splice(source->socket, nullptr, sink->pipe[1], nullptr, MIN(size, MAX_SPLICE_BYTES), 0);

    if (chunk_size > 0)
        throttle(sink, (size_t)chunk_size);
    for (ssize_t remaining = chunk_size, sent; remaining > 0; remaining -= sent) {
        if ((sent = splice(sink->pipe[0], nullptr, sink->socket, nullptr, (size_t)remaining, 0)) <=
            0)
            return -1;
    }
    return chunk_size;
}

bool copy_bytes(Source *source, Sink *sink, int64_t size)
{
    bool can_splice =
        sink->socket >= 0 && sink->truncate_offset == NO_OFFSET && sink->flip_offset == NO_OFFSET;

    for (int64_t chunk_size; size > 0; size -= chunk_size) {
        if (source->start == source->end && can_splice) {
            if ((chunk_size = splice_bytes(source, sink, size)) <= 0)
                return false;
            continue;
        }
        if (source->start == source->end && !fill_buffer(source))
            return false;
        chunk_size = MIN(size, (int64_t)(source->end - source->start));
        if (!send_bytes(sink, source->buffer + source->start, (size_t)chunk_size))
            return false;
        source->start += (size_t)chunk_size;
    }
    return true;
}
