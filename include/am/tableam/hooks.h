/* The access method's work at the start and end of statements and transactions. */
#ifndef YZ_AM_TABLEAM_HOOKS_H
#define YZ_AM_TABLEAM_HOOKS_H

#include "postgres.h"

#include "access/xact.h"
#include "catalog/objectaccess.h"

/* Flushes the write buffers of commands from `cid` on, and waits for this backend's uploads. */
void yz_am_finish_writes(CommandId cid);

/* Finishes writes before a commit or prepare `event`, and resets state after a transaction. */
void yz_am_on_xact_event(XactEvent event);

/* Updates write buffers and caches when `event` ends the subtransaction `subxact_id`. */
void yz_am_on_subxact_event(SubXactEvent event, SubTransactionId subxact_id);

/* Drops the storage of `object_id` if `access` is the drop of an append-optimized table. */
void yz_am_on_object_access(ObjectAccessType access, Oid class_id, Oid object_id, int column);

/* Installs the ExecutorStart and ExecutorFinish hooks. */
void yz_am_install_executor_hooks(void);

#endif
