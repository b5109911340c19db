/* A WAL record that only takes up a position. */
#ifndef YZ_BASE_INTERNALS_NOOP_RECORD_H
#define YZ_BASE_INTERNALS_NOOP_RECORD_H

#include "postgres.h"

#include "access/xlogdefs.h"

/*
 * Inserts a record that recovery and logical decoding ignore, and returns its end, unflushed.
 * `label` is only for a reader of the WAL.
 */
XLogRecPtr yz_log_noop_record(int64 label);

#endif
