/* Positioned reads and writes that continue after a partial transfer. */
#ifndef YZ_COMMON_FILE_IO_H
#define YZ_COMMON_FILE_IO_H

#include <stddef.h>
#include <stdint.h>

/*
 * Reads `size` bytes at `offset` of `descriptor` into `data`. Returns false, with errno, unless it
 * reads them all. The end of the file sets errno to EIO.
 */
[[nodiscard]] bool yz_file_read(int descriptor, void *data, size_t size, int64_t offset);

/*
 * Writes the `size` bytes of `data` at `offset` of `descriptor`. Returns false, with errno, unless
 * it writes them all.
 */
[[nodiscard]] bool yz_file_write(int descriptor, const void *data, size_t size, int64_t offset);

#endif
