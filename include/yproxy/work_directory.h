/* YProxy's files in the data directory. */
#ifndef YZ_YPROXY_WORK_DIRECTORY_H
#define YZ_YPROXY_WORK_DIRECTORY_H

/* Base backups include it, so a standby or a restored server has the markers too. */
#define YZ_STORE_MARKER_DIRECTORY "yezzey_state"

/*
 * Creates YZ_PROXY_DIRECTORY, locks it until the process exits, and migrates the files of version
 * 1.0. Blocks while another YProxy holds the lock. Returns false, with errno, if it is unusable.
 */
[[nodiscard]] bool yz_work_directory_open(void);

#endif
