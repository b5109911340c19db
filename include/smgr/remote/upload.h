/* The remote driver's writes, which are asynchronous and belong to a subtransaction. */
#ifndef YZ_SMGR_REMOTE_UPLOAD_H
#define YZ_SMGR_REMOTE_UPLOAD_H

#include "postgres.h"

#include "access/xact.h"

#include "smgr/driver.h"
#include "smgr/storage_ref.h"

/*
 * Encrypts `data` and starts uploading it as the object of `chunk`, using the I/O options of
 * `storage`. May first wait for earlier uploads, and raise their errors.
 */
void yz_remote_write(const YzStorageRef *storage, const YzChunk *chunk, const char *data);

/* Waits for all of this backend's uploads, and raises the error of the oldest that has failed. */
void yz_remote_sync(void);

/* Cancels all uploads if `event` is an abort. */
void yz_remote_on_xact_event(XactEvent event);

/* Cancels the uploads of `subtransaction` and of its children if `event` is an abort. */
void yz_remote_on_subxact_event(SubXactEvent event, SubTransactionId subtransaction);

#endif
