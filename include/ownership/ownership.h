/*
 * Decides which of the servers that share a prefix may delete objects. The store holds one record
 * for the owner and a pin for every other server, and a server has one of them before it writes an
 * object.
 *
 * The functions that access the store require a transaction, and raise an error if a request fails.
 */
#ifndef YZ_OWNERSHIP_OWNERSHIP_H
#define YZ_OWNERSHIP_OWNERSHIP_H

#include "ownership/server_record.h"

/* yezzey.maintenance_interval in milliseconds, from which the heartbeat interval is derived. */
extern int yz_maintenance_interval_ms;

/* Requests the shared memory that records the registration. Call from _PG_init. */
void yz_ownership_init(void);

/*
 * Returns the interval at which a primary must call yz_ownership_register, and a pinned standby
 * yz_ownership_pin_replay.
 */
int yz_ownership_get_heartbeat_ms(void);

/*
 * Returns a hash of yz_server_get_id and the location of the store. It is never 0. A registration
 * is valid until this changes.
 */
uint64 yz_ownership_get_context(void);

/* Whether `record`, which may be nullptr, is this primary's and not that of a copy. */
bool yz_ownership_is_own_record(const YzServerRecord *record);

/*
 * Writes a new token and the backup horizon to this server's record. Returns true if that is the
 * owner's record, and otherwise creates or updates a pin. If the prefix has no owner and no
 * objects, this server becomes the owner if `should_claim_unused`, and otherwise writes nothing.
 * Requires that recovery has ended.
 */
bool yz_ownership_register(bool should_claim_unused);

/*
 * Call before writing an object. Registers, unless this start of the server already has in the
 * current yz_ownership_get_context.
 */
void yz_ownership_prepare_write(void);

/*
 * Sets the pin of this standby to the replay position `lsn`, or deletes it if `lsn` is invalid.
 * Does nothing after recovery has ended.
 */
void yz_ownership_pin_replay(XLogRecPtr lsn);

/* Creates or advances the pin of the copy that continued `start` and named an object at `lsn`. */
void yz_ownership_pin_copy(const YzEarlierStart *start, XLogRecPtr lsn);

/*
 * Makes this server the owner. Pins the former owner, inherits its backup horizon, and returns its
 * record. Returns nullptr if no other server was the owner.
 */
YzServerRecord *yz_ownership_claim(void);

/* Deletes the pin of `server_id`. Returns false if there is none. */
[[nodiscard]] bool yz_ownership_release_pin(uint64 server_id);

/*
 * Reports to yezzey.health those of `pins`, a list of YzServerRecord, whose servers have stopped
 * sending heartbeats.
 */
void yz_ownership_check_pins(List *pins);

#endif
