/*
 * Append-only record buffers. All buffers of a backend share the memory limit
 * yezzey.write_buffer_size; beyond it, the largest spill to a temporary file.
 */
#ifndef YZ_AM_WRITE_SPILL_BUFFER_H
#define YZ_AM_WRITE_SPILL_BUFFER_H

#include "postgres.h"

#include "nodes/pg_list.h"

typedef struct YzSpillBuffer YzSpillBuffer;

/*
 * Creates a buffer that is freed with the current memory context, which must not outlive the
 * transaction.
 */
YzSpillBuffer *yz_spill_buffer_create(void);

/*
 * Appends a MAXALIGNed record of `size` bytes to `buffer` and returns it. Fill it in before the
 * next call to this module.
 */
void *yz_spill_buffer_append(YzSpillBuffer *buffer, size_t size);

/*
 * Returns a palloc'd array of the records of `buffer`, reading spilled ones into the current memory
 * context. Valid until `buffer` changes or yz_spill_buffers_enforce_limit is called.
 */
const void **yz_spill_buffer_get_records(const YzSpillBuffer *buffer);

/* Removes all records from `buffer`. Cannot fail. */
void yz_spill_buffer_clear(YzSpillBuffer *buffer);

/* Moves the records of `source` to the end of `target`, in the same memory context. Cannot fail. */
void yz_spill_buffer_transfer(YzSpillBuffer *source, YzSpillBuffer *target);

/* Spills buffers, largest first, until their memory is within yezzey.write_buffer_size. */
void yz_spill_buffers_enforce_limit(void);

/*
 * Closes the temporary file if no buffer exists. With `is_transaction_end`, only drops the
 * reference to it, because the resource owner closes it.
 */
void yz_spill_buffers_release_file(bool is_transaction_end);

#endif
