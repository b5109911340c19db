/*
 * Removes cache files in a background thread. Freeing a file's blocks can take milliseconds, for
 * example on a file system that discards them, and a batch of a thousand deletes would block every
 * session.
 */
#ifndef YZ_YPROXY_ASYNC_UNLINK_H
#define YZ_YPROXY_ASYNC_UNLINK_H

/* Starts the thread, which first removes the files that an earlier process left in the trash. */
void yz_async_unlink_start(void);

/*
 * Removes the cache file at `path`, if it exists. Its name disappears at once, and its disk space
 * is freed later.
 */
void yz_async_unlink_file(const char *path);

#endif
