/* Buffers the rows that the running statements insert. */
#ifndef YZ_AM_WRITE_WRITE_BUFFER_H
#define YZ_AM_WRITE_WRITE_BUFFER_H

#include "am/base/row_image.h"

typedef struct YzWriteBuffer YzWriteBuffer;

/*
 * Returns the buffer of `rel` for command `cid` and `original_xid`, creating it if needed.
 * `is_bulk` means that many rows are expected. The buffer is valid until user code runs.
 */
YzWriteBuffer *yz_write_buffer_get(Relation rel, CommandId cid, int64 original_xid, bool is_bulk);

/* Returns the number that the next row added to `buffer` will get. */
int64 yz_write_buffer_get_next_row(YzWriteBuffer *buffer, Relation rel);

/* Copies `image` into `buffer`, and returns its row number. */
int64 yz_write_buffer_add(YzWriteBuffer *buffer, Relation rel, const YzRowImage *image);

/* Returns true if `row` of table `relid` is in an unflushed buffer, and then sets `*cid`. */
bool yz_write_buffers_have_row(Oid relid, int64 row, CommandId *cid);

/* Records that the planner expects command `cid` to write many rows. */
void yz_write_buffers_expect_bulk(CommandId cid);

/* Returns true if this backend has any write buffer. */
bool yz_write_buffers_exist(void);

/* Flushes the buffers of table `relid` for commands before `cid`; all if it is InvalidCommandId. */
void yz_write_buffers_flush_table(Oid relid, CommandId cid);

/* Flushes the buffers of all tables for commands from `cid` on. */
void yz_write_buffers_flush_since(CommandId cid);

/* Passes the current subtransaction's buffers to its parent if `is_commit`, or discards them. */
void yz_write_buffers_end_subtransaction(bool is_commit);

/* Discards all buffers. A committing transaction has flushed them before. */
void yz_write_buffers_end_transaction(void);

#endif
