/*
 * This server's identity among those that share a prefix: an id, and a token that distinguishes
 * this data directory from copies that have the same id. ownership.c describes the protocol. Both
 * are kept in a state file that base backups omit.
 */
#ifndef YZ_OWNERSHIP_SERVER_ID_H
#define YZ_OWNERSHIP_SERVER_ID_H

#include "postgres.h"

#include "access/xlogdefs.h"
#include "nodes/pg_list.h"

typedef struct YzToken {
    uint64 generation; /* 0 if there is no token yet */
    uint32 boot_id;    /* of the server start that created it */
    uint32 nonce;
} YzToken;

typedef struct YzIdentity {
    uint64 server_id;
    YzToken token;
} YzIdentity;

/* A server has one identity during recovery, and another for each timeline that it writes. */
typedef enum YzServerRole {
    YZ_ROLE_STANDBY = 0,
    YZ_ROLE_PRIMARY = 1
} YzServerRole;

/* A boot id that matches every start that is not listed, such as those under version 1.0. */
static constexpr uint32 YZ_UNRECORDED_STARTS = 0;

/*
 * An earlier start of this server. An object with its boot id and an LSN at or after `end_lsn` was
 * written by a copy of the data directory, in which that start kept running.
 */
typedef struct YzEarlierStart {
    uint32 boot_id;        /* or YZ_UNRECORDED_STARTS */
    XLogRecPtr end_lsn;    /* where the next start continued the WAL */
    uint64 copy_server_id; /* the id that such a copy takes */
} YzEarlierStart;

/* Requests the shared memory that holds the identity. Call from _PG_init. */
void yz_server_id_init(void);

/* Returns YZ_ROLE_STANDBY during recovery, and otherwise YZ_ROLE_PRIMARY. */
YzServerRole yz_server_get_role(void);

/* Returns the identity for `role`. YZ_ROLE_PRIMARY requires that recovery has ended. */
YzIdentity yz_server_get_identity(YzServerRole role);

/*
 * Returns the id for the current role. It survives restarts and changes of the host name. It
 * changes with the system identifier, the timeline, the data directory's path or inode, and
 * yz_server_fork_id.
 */
uint64 yz_server_get_id(void);

/*
 * Returns the id of the current start, which is never 0. It changes whenever shared memory is
 * created, so no running transaction belongs to an earlier one, unless it is prepared.
 */
uint32 yz_server_get_boot_id(void);

/* Whether `boot_id` is that of the current start, or of an earlier one under the primary's id. */
bool yz_server_has_boot_id(uint32 boot_id);

/*
 * Returns the token for `role`. First replaces it durably unless its generation is above
 * `generation`.
 */
YzToken yz_server_advance_token(YzServerRole role, uint64 generation);

/*
 * Durably gives `role` a new id and a first token. Call when a copy has taken over the current id.
 */
void yz_server_fork_id(YzServerRole role);

/* Returns the primary's earlier starts under its current id, as a list of YzEarlierStart. */
List *yz_server_list_earlier_starts(void);

/*
 * Durably attributes to this server all objects of the earlier start that has `copy_server_id`, so
 * that they no longer indicate a copy.
 */
void yz_server_accept_earlier_start(uint64 copy_server_id);

/*
 * Returns a hash of the device and inode of `path`, and of the kernel's boot id. PostgreSQL's lock
 * file allows one server per data directory, so an earlier server that had the same value has
 * stopped.
 */
uint64 yz_server_get_file_id(const char *path);

/* Replaces each byte of `text` that is not printable ASCII with "?", and returns `text`. */
char *yz_make_printable(char *text);

/* Returns "host:data directory" in printable ASCII. */
char *yz_server_get_location(void);

/* Returns `server_id` as 16 hexadecimal digits. */
char *yz_server_id_to_text(uint64 server_id);

/* Parses `text` into `*server_id`. Returns false unless it is 16 hexadecimal digits. */
[[nodiscard]] bool yz_server_id_parse(const char *text, uint64 *server_id);

#endif
