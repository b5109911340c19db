#include "ownership/object_name.h"

#include <inttypes.h>

#include "access/xact.h"
#include "access/xlog.h"

#include "base/internals/noop_record.h"
#include "base/random.h"
#include "ownership/ownership.h"

#define HEX64 "%016" PRIx64
#define NAME_FORMAT HEX64 "/" HEX64 "-" HEX64 "-%08" PRIx32 "-" HEX64 "-" HEX64 "-" HEX64 ".yz1"

static void format_name(const YzObjectName *name, char path[YZ_CHUNK_PATH_SIZE])
{
    snprintf(path, YZ_CHUNK_PATH_SIZE, NAME_FORMAT, name->system_id, name->storage, name->server_id,
             name->boot_id, name->lsn, name->xid, name->nonce);
}

/*
 * Returns the last byte of a new WAL record, after flushing it. A server whose recovery ended
 * before that byte is therefore a copy that was made before the object was named.
 */
static XLogRecPtr write_naming_record(int64 storage)
{
    XLogRecPtr end = yz_log_noop_record(storage);

    XLogFlush(end);
    return end - 1;
}

void yz_object_name_generate(int64 storage, char path[YZ_CHUNK_PATH_SIZE])
{
    Assert(IsTransactionState() && !RecoveryInProgress());
    yz_ownership_prepare_write();

    /*
     * The LSN is taken before the server id is read. If the id changes in between, the LSN of the
     * pin for the new id therefore covers the object.
     */
    XLogRecPtr lsn = write_naming_record(storage);
    YzObjectName name = {
        .system_id = GetSystemIdentifier(),
        .storage = storage,
        .server_id = yz_server_get_id(),
        .boot_id = yz_server_get_boot_id(),
        .lsn = lsn,
        .xid = U64FromFullTransactionId(GetTopFullTransactionId()),
        .nonce = yz_generate_random_id(),
    };
    format_name(&name, path);
}

/* Parses a hexadecimal number, and advances `*cursor` past it and the separator after it. */
static uint64 parse_next_field(const char **cursor)
{
    char *end;
    uint64 value = strtou64(*cursor, &end, 16);

    *cursor = *end == '\0' ? end : end + 1;
    return value;
}

bool yz_object_name_parse(const char *path, YzObjectName *name)
{
    const char *cursor = path;
    char canonical_path[YZ_CHUNK_PATH_SIZE];

    name->system_id = parse_next_field(&cursor);
    name->storage = parse_next_field(&cursor);
    name->server_id = parse_next_field(&cursor);
    name->boot_id = (uint32)parse_next_field(&cursor);
    name->lsn = parse_next_field(&cursor);
    name->xid = parse_next_field(&cursor);
    name->nonce = parse_next_field(&cursor);
    format_name(name, canonical_path);
    return strcmp(canonical_path, path) == 0;
}
