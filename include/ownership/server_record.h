/*
 * The objects under control/ in the store: one record for the owner, and a pin for each other
 * server. The functions that access the store raise an error if a request fails.
 */
#ifndef YZ_OWNERSHIP_SERVER_RECORD_H
#define YZ_OWNERSHIP_SERVER_RECORD_H

#include "postgres.h"

#include "datatype/timestamp.h"

#include "ownership/server_id.h"

#define YZ_OWNER_KEY "control/owner"

typedef struct YzServerRecord {
    uint64 server_id;
    uint64 system_id;
    TimeLineID timeline;

    /*
     * If `in_recovery`, the server has replayed WAL up to `lsn`, and may continue. Otherwise it
     * references no object that another server named after `lsn`.
     */
    bool in_recovery;
    XLogRecPtr lsn;
    TimestampTz write_time; /* when the record was created, or `lsn` last changed */

    XLogRecPtr backup_horizon; /* for the next owner to inherit; may be invalid */
    bool is_horizon_automatic;

    /* These are 0 in a record of version 1.0, and in a pin created on behalf of a copy. */
    YzToken token;
    uint64 control_file_id;   /* yz_server_get_file_id of pg_control */
    uint64 directory_id;      /* yz_server_get_file_id of the data directory */
    TimestampTz last_seen;    /* when `token` was written */
    int heartbeat_ms;         /* the interval between tokens */
    TimestampTz delete_after; /* until then a copy that held an earlier token may have no pin */

    char *location; /* host and data directory, for messages; printable ASCII */

    const char *etag; /* not stored: that of the object from which the record was read */
} YzServerRecord;

/* Returns the key of the pin of `server_id`. */
char *yz_server_record_make_pin_key(uint64 server_id);

/* Returns the record in the object `key`, or nullptr if there is no such object. */
YzServerRecord *yz_server_record_read(const char *key);

/*
 * Writes `record` to the object `key`. `condition` is an ETag, YZ_PUT_IF_ABSENT or YZ_PUT_ALWAYS.
 * Returns false if it does not hold.
 */
bool yz_server_record_write(const char *key, const YzServerRecord *record, const char *condition);

/* Deletes the object `key`. */
void yz_server_record_delete(const char *key);

/* Returns the pins, as a list of YzServerRecord. */
List *yz_server_record_list_pins(void);

#endif
