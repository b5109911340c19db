/* A record is a header line, and a line "name=value" for each field. Numbers are hexadecimal. */
#include "ownership/server_record.h"

#include <inttypes.h>

#include "proxy_client/client.h"

#define PIN_PREFIX "control/pin-"
#define RECORD_HEADER "yezzey server record 1\n"

char *yz_server_record_make_pin_key(uint64 server_id)
{
    return psprintf(PIN_PREFIX "%s", yz_server_id_to_text(server_id));
}

bool yz_server_record_write(const char *key, const YzServerRecord *record, const char *condition)
{
    Assert(record->location && !strchr(record->location, '\n'));

    char *text = psprintf(
        RECORD_HEADER "server=%" PRIx64 "\ncluster=%" PRIx64 "\ntimeline=%x\nin_recovery=%x\n"
                      "lsn=%" PRIx64 "\nhorizon=%" PRIx64 "\nwritten=%" PRIx64 "\nlocation=%s\n"
                      "automatic=%x\ngeneration=%" PRIx64 "\nboot_id=%x\nnonce=%x\n"
                      "instance=%" PRIx64 "\nlast_seen=%" PRIx64 "\nheartbeat_ms=%x\n"
                      "delete_after=%" PRIx64 "\ndirectory=%" PRIx64 "\n",
        record->server_id, record->system_id, record->timeline, record->in_recovery, record->lsn,
        record->backup_horizon, (uint64)record->write_time, record->location,
        record->is_horizon_automatic, record->token.generation, record->token.boot_id,
        record->token.nonce, record->control_file_id, (uint64)record->last_seen,
        record->heartbeat_ms, (uint64)record->delete_after, record->directory_id);

    return yz_proxy_put_object(key, text, (int)strlen(text), condition);
}

[[noreturn]] static void report_invalid_record(const char *key)
{
    ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
            errmsg("object \"%s\" is not a server record that this version of yezzey can read",
                   yz_proxy_get_full_key(key)),
            errhint("If no newer version wrote it, remove the object from the store."));
}

/* Returns the start of the value of field `name` in `text`, or nullptr. */
static const char *find_field(const char *text, const char *name)
{
    char *label = psprintf("\n%s=", name);
    const char *match = strstr(text, label);

    return match ? match + strlen(label) : nullptr;
}

/* Returns the value of field `name` in `text`, the contents of the object `key`. */
static uint64 parse_number(const char *key, const char *text, const char *name)
{
    const char *digits = find_field(text, name);
    char *end;

    if (!digits)
        report_invalid_record(key);

    uint64 value = strtou64(digits, &end, 16);
    if (end == digits || *end != '\n')
        report_invalid_record(key);
    return value;
}

YzServerRecord *yz_server_record_read(const char *key)
{
    YzSmallObject *object = yz_proxy_get_object(key);

    if (!object)
        return nullptr;

    const char *text = object->data;
    const char *location = find_field(text, "location");
    if (strncmp(text, RECORD_HEADER, strlen(RECORD_HEADER)) != 0 || !location)
        report_invalid_record(key);

    YzServerRecord *record = palloc(sizeof(YzServerRecord));
    *record = (YzServerRecord){
        .server_id = parse_number(key, text, "server"),
        .system_id = parse_number(key, text, "cluster"),
        .timeline = (TimeLineID)parse_number(key, text, "timeline"),
        .in_recovery = parse_number(key, text, "in_recovery") != 0,
        .lsn = parse_number(key, text, "lsn"),
        .backup_horizon = parse_number(key, text, "horizon"),
        .write_time = (TimestampTz)parse_number(key, text, "written"),
        .location = yz_make_printable(pnstrdup(location, strcspn(location, "\n"))),
        .etag = object->etag,
    };

    /* Version 1.0 wrote none of the other fields. */
    if (find_field(text, "generation")) {
        record->is_horizon_automatic = parse_number(key, text, "automatic") != 0;
        record->token.generation = parse_number(key, text, "generation");
        record->token.boot_id = (uint32)parse_number(key, text, "boot_id");
        record->token.nonce = (uint32)parse_number(key, text, "nonce");
        record->control_file_id = parse_number(key, text, "instance");
        record->directory_id = parse_number(key, text, "directory");
        record->last_seen = (TimestampTz)parse_number(key, text, "last_seen");
        record->heartbeat_ms = (int)parse_number(key, text, "heartbeat_ms");
        record->delete_after = (TimestampTz)parse_number(key, text, "delete_after");
    }
    return record;
}

void yz_server_record_delete(const char *key)
{
    char *error;

    yz_proxy_delete_objects(&key, 1, &error);
    if (error)
        ereport(ERROR, errcode(ERRCODE_IO_ERROR),
                errmsg("could not delete object \"%s\"", yz_proxy_get_full_key(key)),
                errdetail_internal("%s", error), errhint("Check the bucket's access policy."));
}

static bool append_pin(void *argument, const YzListedObject *object)
{
    List **pins = argument;
    uint64 server_id;
    YzServerRecord *pin = yz_server_id_parse(object->key + strlen(PIN_PREFIX), &server_id)
                              ? yz_server_record_read(object->key)
                              : nullptr;

    if (pin)
        *pins = lappend(*pins, pin);
    return true;
}

List *yz_server_record_list_pins(void)
{
    List *pins = NIL;

    yz_proxy_list_objects(PIN_PREFIX, append_pin, &pins);
    return pins;
}
