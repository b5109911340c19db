/*
 * Simulates several backends against YProxy's event loop. A message is well formed, or has one byte
 * changed, or is raw input. Settings are parsed but never sent, so the store is always the
 * fixture's.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../unit/proxy_fixture.h"
#include "yproxy/disk_cache.h"

constexpr int CLIENT_COUNT = 3;
constexpr int64_t OBJECT_SIZE = 100 * YZ_KIB;
constexpr int64_t CACHE_SIZE = 200 * YZ_KIB;
constexpr int MAX_STEPS = 40;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *const keys[] = {"a", "b", "c/d", "missing"};
static const uint8_t *input;
static size_t remaining_input_size;
static bool is_store_modified = true;

static unsigned int read_input_byte(void)
{
    if (remaining_input_size == 0)
        return 0;
    remaining_input_size--;
    return *input++;
}

static void append_input(YzBuffer *fields)
{
    size_t size = read_input_byte();

    size = size < remaining_input_size ? size : remaining_input_size;
    yz_buffer_append(fields, input, size);
    input += size;
    remaining_input_size -= size;
}

static void build_ranges(YzBuffer *fields)
{
    for (unsigned int count = 1 + read_input_byte() % 4; count > 0; count--) {
        YzObjectRange range = {keys[read_input_byte() % 4], OBJECT_SIZE, read_input_byte() * 397};

        range.length = 1 + read_input_byte() * 397 % (OBJECT_SIZE - range.offset);
        yz_message_put_range(fields, &range);
    }
}

static void build_fields(YzBuffer *fields, uint32_t type)
{
    YzBuffer body = {};

    yz_buffer_put_int(fields, read_input_byte() % YZ_CLASS_COUNT);
    if (type == YZ_MSG_PREFETCH || type == YZ_MSG_READ) {
        yz_buffer_put_int(fields, read_input_byte() % 5);
        build_ranges(fields);
    } else if (type == YZ_MSG_UPLOAD) {
        yz_buffer_put_int(fields, read_input_byte() % 2);
        yz_buffer_put_string(fields, keys[read_input_byte() % 4]);
        yz_buffer_put_string(fields, "0a");
        yz_buffer_put_int(fields, OBJECT_SIZE);
    } else if (type == YZ_MSG_PASSTHROUGH) {
        YzStoreRequestParams params = {read_input_byte() % YZ_OP_READ, "", "handle"};

        params.condition = read_input_byte() % 2 ? "" : nullptr;
        params.length = read_input_byte();
        if (read_input_byte() % 2)
            params.key = keys[read_input_byte() % 4];
        yz_buffer_put_string(&body, keys[read_input_byte() % 4]);
        params.body = body.data;
        params.body_size = (int64_t)body.size;
        yz_message_put_params(fields, &params);
    }
    yz_buffer_free(&body);
}

static int create_upload_file(void)
{
    int file = memfd_create("upload", MFD_ALLOW_SEALING);

    if (file < 0 || ftruncate(file, OBJECT_SIZE) != 0 ||
        fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK) != 0)
        abort();
    return file;
}

static void parse_settings(const YzBuffer *fields)
{
    YzBufferReader reader = yz_buffer_make_reader(fields->data, fields->size);
    YzProxySettings settings;
    YzLocation location;
    YzStoreError error;

    yz_message_get_settings(&reader, &settings);
    (void)yz_location_parse(&settings.store, &location, &error);
    (void)yz_location_parse(&(YzStoreSettings){yz_buffer_get_text(fields), "", "", "", ""},
                            &location, &error);
    (void)yz_location_parse(&(YzStoreSettings){"s3://b", yz_buffer_get_text(fields), "", "", ""},
                            &location, &error);
}

static void send_message(int socket, unsigned int variant)
{
    uint32_t type = read_input_byte() % (YZ_MSG_REPLY + 2);
    int file = variant & 4 ? create_upload_file() : -1;
    YzBuffer fields = {};

    if (variant % 4 == 0)
        append_input(&fields);
    else
        build_fields(&fields, type);
    if (variant % 4 == 1) {
        size_t offset = read_input_byte() % fields.size;

        fields.data[offset] = (char)read_input_byte();
    }
    is_store_modified |= type == YZ_MSG_PASSTHROUGH || type == YZ_MSG_UPLOAD;

    /* No file outside the fixture may be accessed, even if key validation has a bug. */
    if (type == YZ_MSG_SETTINGS)
        parse_settings(&fields);
    else if (fields.size == 0 || !memmem(fields.data, fields.size, "..", 2))
        yz_test_send(socket, type, &fields, file);
    if (file >= 0)
        close(file);
    yz_buffer_free(&fields);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int sockets[CLIENT_COUNT];
    YzBuffer ignored = {};
    YzReply reply;

    input = data;
    remaining_input_size = size;
    yz_test_enter_directory();
    if (is_store_modified) {
        yz_test_reset_store();
        yz_test_create_object("a", OBJECT_SIZE);
        yz_test_create_object("b", OBJECT_SIZE);
        is_store_modified = false;
    }
    for (int i = 0; i < CLIENT_COUNT; i++)
        sockets[i] = yz_test_connect(i / 2, CACHE_SIZE);

    for (int step = 0; step < MAX_STEPS && remaining_input_size > 0; step++) {
        unsigned int client_index = read_input_byte() % CLIENT_COUNT;
        unsigned int action = read_input_byte() % 12;

        if (action < 8) {
            send_message(sockets[client_index], action);
        } else if (action < 11) {
            yz_test_receive(sockets[client_index], &ignored, &reply);
        } else {
            close(sockets[client_index]);
            sockets[client_index] = yz_test_connect(client_index / 2, CACHE_SIZE);
        }
    }
    for (int i = 0; i < CLIENT_COUNT; i++)
        close(sockets[i]);
    yz_test_run_until_idle();
    if (yz_counters[YZ_STAT_BUFFER_BYTES] != 0 || yz_counters[YZ_STAT_CACHE_BYTES] > CACHE_SIZE)
        abort();
    yz_disk_cache_clear();
    yz_buffer_free(&ignored);
    yz_test_leave_directory();
    return 0;
}
