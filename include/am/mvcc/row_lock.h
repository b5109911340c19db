/* Row locks and tombstones, which are both stored as row marks. */
#ifndef YZ_AM_MVCC_ROW_LOCK_H
#define YZ_AM_MVCC_ROW_LOCK_H

#include "postgres.h"

#include "access/tableam.h"
#include "storage/lmgr.h"

#include "am/mvcc/row_lookup.h"

constexpr int YZ_NOT_LOCKED = -1;

typedef struct YzRowLockRequest {
    /* Set by the caller. */
    Relation rel;
    int64 row;
    CommandId cid;
    LockTupleMode mode;
    LockWaitPolicy wait_policy;
    XLTW_Oper operation;

    /* Set by yz_row_lock_acquire. */
    int own_mode;         /* our strongest existing lock, or YZ_NOT_LOCKED */
    List *key_share_xids; /* other transactions that hold FOR KEY SHARE */
    YzRowMark tombstone;  /* with TM_Ok, at most an update compatible with FOR KEY SHARE */
} YzRowLockRequest;

/*
 * Waits for conflicting transactions as `request->wait_policy` allows. On TM_Ok the caller holds
 * the row range's lock and must call yz_row_lock_release; any other result fills in `*failure`.
 */
[[nodiscard]] TM_Result yz_row_lock_acquire(YzRowLockRequest *request, TM_FailureData *failure);

/*
 * Adds a mark of `kind` to the row of the acquired `request`. Unless `next_version` is YZ_NO_ROW,
 * that row inherits the FOR KEY SHARE locks of other transactions.
 */
void yz_row_lock_add_mark(const YzRowLockRequest *request, YzRowMarkKind kind, int64 next_version);

/* Releases the row range's lock of `request`. Its marks stay in effect. */
void yz_row_lock_release(const YzRowLockRequest *request);

/* Resets the backend's state. Call when a transaction ends. */
void yz_row_lock_reset(void);

#endif
