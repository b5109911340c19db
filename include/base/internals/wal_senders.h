/* The state of the WAL senders. */
#ifndef YZ_BASE_INTERNALS_WAL_SENDERS_H
#define YZ_BASE_INTERNALS_WAL_SENDERS_H

#include "postgres.h"

#include "access/xlogdefs.h"

typedef struct YzWalSenderState {
    int pid;
    bool has_replied;
    XLogRecPtr replay_lsn; /* invalid if the client has reported none */
} YzWalSenderState;

/*
 * Copies the state of the WAL sender at `index`, which is below max_wal_senders, to `state`.
 * Returns false if there is none, or if it has not started streaming or sends a base backup.
 */
bool yz_get_wal_sender_state(int index, YzWalSenderState *state);

#endif
