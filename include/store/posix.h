/*
 * The file:// store, in which an object is a file. It is written under a staging name in its final
 * directory, and is listed as an unfinished upload until it is complete, durable and linked to its
 * final name.
 */
#ifndef YZ_STORE_POSIX_H
#define YZ_STORE_POSIX_H

#include "store/store.h"

/* A staging file's name is the object's name, this infix, and the upload's id. */
#define YZ_STAGING_INFIX ".yezzey-upload-"

extern const YzStoreDriver yz_posix_driver;

/* The directory, created on demand, of the markers of stores that have been used; or nullptr. */
extern const char *yz_posix_marker_directory;

/* Returns whether any request is pending. */
bool yz_posix_is_busy(void);

/* Executes the oldest pending request, if there is one. Blocks on disk I/O. */
void yz_posix_poll(void);

/*
 * Sets the error of `request` from errno, which an attempt to `action` `path` has set. Always
 * returns false.
 */
bool yz_posix_set_error(YzStoreRequest *request, const char *action, const char *path);

#endif
