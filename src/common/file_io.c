#include "common/file_io.h"

#include <errno.h>
#include <unistd.h>

static bool transfer_all(int descriptor, char *data, size_t size, int64_t offset, bool is_write)
{
    while (size > 0) {
        ssize_t transferred_size = is_write ? pwrite(descriptor, data, size, offset)
                                            : pread(descriptor, data, size, offset);

        if (transferred_size == 0)
            errno = EIO;
        if (transferred_size <= 0) {
            if (errno == EINTR)
                continue;
            return false;
        }
        data += transferred_size;
        size -= (size_t)transferred_size;
        offset += transferred_size;
    }
    return true;
}

bool yz_file_read(int descriptor, void *data, size_t size, int64_t offset)
{
    return transfer_all(descriptor, data, size, offset, false);
}

bool yz_file_write(int descriptor, const void *data, size_t size, int64_t offset)
{
    return transfer_all(descriptor, (char *)data, size, offset, true);
}
