/*
 * Turns prefetch requests into fetches. A session is a backend and its parallel workers, and each
 * of those processes is one reader.
 */
#ifndef YZ_YPROXY_READ_AHEAD_H
#define YZ_YPROXY_READ_AHEAD_H

#include "yproxy/fetch.h"

typedef struct YzSession YzSession;
typedef struct YzSessionReader YzSessionReader;

/* Returns a new reference to the session `id`, which it creates if needed. */
YzSession *yz_session_open(int64_t id);

/* Drops a reference to `session`, and frees it with the last one. */
void yz_session_release(YzSession *session);

/* Returns the flow in which the tasks of `session` are scheduled. */
YzFlow *yz_session_get_flow(const YzSession *session);

/* Returns a new reader of `session`, which must outlive it. */
YzSessionReader *yz_read_ahead_add_reader(YzSession *session);

/*
 * Frees `reader`. Its prefetches pass to another reader of the session, or are canceled if there is
 * none.
 */
void yz_read_ahead_remove_reader(YzSessionReader *reader);

/*
 * Appends the `length` bytes at `offset` of `object` to the prefetches of the session of `reader`,
 * until `scope` is canceled. They are fetched in `class`, but at most at the priority of
 * YZ_CLASS_READ_AHEAD. Ignores what exceeds the limits on the number of prefetches.
 */
void yz_read_ahead_add_range(YzSessionReader *reader, YzObject *object, int64_t offset,
                             int64_t length, int64_t scope, YzRequestClass class);

/* Cancels the prefetches of `scope` in the session of `reader`. */
void yz_read_ahead_cancel_scope(YzSessionReader *reader, int64_t scope);

/*
 * Moves the window of `reader` to the prefetch that contains `offset` of `object`, and starts it if
 * memory allows. If there is none, lowers `*end` to the start of the next one.
 */
void yz_read_ahead_demand_offset(YzSessionReader *reader, YzObject *object, int64_t offset,
                                 int64_t *end);

/*
 * Marks the `length` bytes at `offset` of `object` as read by `reader`. The caller must hold its
 * own reference to the fetch that has them.
 */
void yz_read_ahead_consume_range(YzSessionReader *reader, YzObject *object, int64_t offset,
                                 int64_t length);

/*
 * Starts the prefetches that fit in each reader's window. Returns whether any reader is scanning.
 */
bool yz_read_ahead_fill_windows(void);

#endif
