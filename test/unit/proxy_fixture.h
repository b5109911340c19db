/* Runs YProxy's event loop in this process, on a file:// store in a temporary directory. */
#ifndef YZ_TEST_PROXY_FIXTURE_H
#define YZ_TEST_PROXY_FIXTURE_H

#include "yproxy/server.h"

/* Changes to the temporary directory, which is created once and removed at exit. */
void yz_test_enter_directory(void);

/* Restores the working directory from before yz_test_enter_directory. */
void yz_test_leave_directory(void);

/* Empties the store and the cache. */
void yz_test_reset_store(void);

/* Returns a new reference to the store. */
YzStore *yz_test_open_store(void);

/* Writes to `target` the `length` bytes that every test object has at `offset`. */
void yz_test_fill_pattern(char *target, int64_t offset, int64_t length);

/* Creates the object `key` with `size` bytes of the pattern. */
void yz_test_create_object(const char *key, int64_t size);

/*
 * Returns the backend's socket of a new connection, after sending settings with `session` and
 * `cache_size`.
 */
int yz_test_connect(int64_t session, int64_t cache_size);

/*
 * Sends a message of `type` with `fields` on `socket`, and attaches `file` unless it is -1. Returns
 * false if YProxy has closed the connection.
 */
bool yz_test_send(int socket, uint32_t type, const YzBuffer *fields, int file);

/*
 * Runs the loop until `reply` arrives on `socket`, and appends the preceding bytes to `data`.
 * Returns false if there is no reply.
 */
bool yz_test_receive(int socket, YzBuffer *data, YzReply *reply);

/* Runs the loop until no task is queued or running. */
void yz_test_run_until_idle(void);

#endif
