/*
 * Relies on WalSnd of walsender_private.h. pg_stat_get_wal_senders() is public, but returns nulls
 * to a role without pg_read_all_stats.
 */
#include "base/internals/wal_senders.h"

#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/spin.h"

bool yz_get_wal_sender_state(int index, YzWalSenderState *state)
{
    Assert(index >= 0 && index < max_wal_senders);

    WalSnd *sender = &WalSndCtl->walsnds[index];

    SpinLockAcquire(&sender->mutex);
    *state = (YzWalSenderState){
        .pid = sender->pid, .has_replied = sender->replyTime != 0, .replay_lsn = sender->apply};
    WalSndState phase = sender->state;
    SpinLockRelease(&sender->mutex);

    return state->pid != 0 && phase != WALSNDSTATE_STARTUP && phase != WALSNDSTATE_BACKUP;
}
