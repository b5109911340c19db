/*
 * The files in the directory yezzey_state. Each is a series of checksummed entries, and is replaced
 * as a whole by a durable rename. They apply to the whole cluster, and are neither transactional
 * nor replicated.
 */
#ifndef YZ_OWNERSHIP_STATE_FILE_H
#define YZ_OWNERSHIP_STATE_FILE_H

#include "postgres.h"

#include "storage/fd.h"

/* Backup tools and pg_rewind omit a file whose name begins with this. */
#define YZ_STATE_FILE_NOT_BACKED_UP "pgsql_tmp."

/* Returns the path of the state file `name`, relative to the data directory. */
char *yz_state_file_get_path(const char *name);

/*
 * Opens the state file `name` for reading; close it with FreeFile. Returns nullptr if it does not
 * exist.
 */
[[nodiscard]] FILE *yz_state_file_open(const char *name);

/*
 * Reads the next entry of `file` into `buffer`, and returns its size. Returns 0 at the end of the
 * file, or if the entry is corrupted or larger than `capacity`.
 */
[[nodiscard]] size_t yz_state_file_read(FILE *file, void *buffer, size_t capacity);

/*
 * Creates the temporary file `temp_name` for writing. Concurrent writers must use different names.
 */
[[nodiscard]] FILE *yz_state_file_create_temp(const char *temp_name);

/* Appends `size` bytes of `data` to `file` as one entry. yz_state_file_commit reports a failure. */
void yz_state_file_write(FILE *file, const void *data, size_t size);

/*
 * Closes `file`, the temporary file `temp_name`, and durably renames it to the state file `name`.
 */
void yz_state_file_commit(FILE *file, const char *temp_name, const char *name);

#endif
