#include "proxy_fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/cache_file.h"
#include "common/file_io.h"
#include "yproxy/disk_cache.h"

constexpr int MAX_IDLE_ITERATIONS = 3;

static char directory[] = "/tmp/yezzey-proxy-XXXXXX";
static char url[PATH_MAX];
static char previous_directory[PATH_MAX];

static void abort_unless(bool condition)
{
    if (!condition)
        abort();
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

static void remove_tree(const char *path)
{
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void remove_directory(void)
{
    remove_tree(directory);
}

void yz_test_enter_directory(void)
{
    if (!url[0]) {
        abort_unless(mkdtemp(directory) && atexit(remove_directory) == 0);
        (void)snprintf(url, sizeof(url), "file://%s/store", directory);
    }
    abort_unless(getcwd(previous_directory, sizeof(previous_directory)) && chdir(directory) == 0);
    mkdir(YZ_PROXY_DIRECTORY, S_IRWXU);
    mkdir(YZ_CACHE_PARENT, S_IRWXU);
}

void yz_test_leave_directory(void)
{
    abort_unless(chdir(previous_directory) == 0);
}

void yz_test_reset_store(void)
{
    yz_disk_cache_clear();
    remove_tree("store");
    abort_unless(mkdir("store", S_IRWXU) == 0);
}

YzStore *yz_test_open_store(void)
{
    YzLocation location;
    YzStoreError error;

    abort_unless(yz_location_parse(&(YzStoreSettings){url}, &location, &error));
    return yz_store_open(&location);
}

__attribute__((no_sanitize("coverage"))) void yz_test_fill_pattern(char *target, int64_t offset,
                                                                   int64_t length)
{
    for (int64_t i = 0; i < length; i++)
        target[i] = (char)((uint64_t)(offset + i) * UINT64_C(0x9E3779B97F4A7C15) >> 56);
}

void yz_test_create_object(const char *key, int64_t size)
{
    char path[PATH_MAX];
    char *data = yz_check_allocation(malloc((size_t)size));

    (void)snprintf(path, sizeof(path), "store/%s", key);
    yz_test_fill_pattern(data, 0, size);

    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
    abort_unless(file >= 0 && yz_file_write(file, data, (size_t)size, 0));
    close(file);
    free(data);
}

static bool send_bytes(int socket, const char *data, size_t size, int file)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};

    memcpy(CMSG_DATA(&control.header), &file, sizeof(file));
    while (size > 0) {
        struct msghdr message = {.msg_iov = &(struct iovec){(char *)data, size},
                                 .msg_iovlen = 1,
                                 .msg_control = &control,
                                 .msg_controllen = file >= 0 ? sizeof(control) : 0};
        ssize_t sent_size = sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);

        if (sent_size < 0 && errno != EAGAIN)
            return false;
        data += sent_size > 0 ? sent_size : 0;
        size -= sent_size > 0 ? (size_t)sent_size : 0;
        yz_server_run_iteration(false);
    }
    return true;
}

bool yz_test_send(int socket, uint32_t type, const YzBuffer *fields, int file)
{
    YzMessageHeader header = {type, (uint32_t)fields->size};

    return send_bytes(socket, (char *)&header, sizeof(header), file) &&
           send_bytes(socket, fields->data, fields->size, -1);
}

int yz_test_connect(int64_t session, int64_t cache_size)
{
    static int64_t load_count;
    YzBuffer fields = {};
    int sockets[2];

    abort_unless(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    yz_server_add_client(sockets[1]);
    yz_buffer_put_int(&fields, session);
    yz_message_put_settings(&fields, &(YzProxySettings){.loaded_at = ++load_count,
                                                        .store.url = url,
                                                        .part_size = YZ_MIN_PART_BYTES,
                                                        .cache_size = cache_size,
                                                        .max_requests = 8});
    abort_unless(yz_test_send(sockets[0], YZ_MSG_SETTINGS, &fields, -1));
    yz_buffer_free(&fields);
    return sockets[0];
}

static bool has_tasks(void)
{
    return yz_counters[YZ_STAT_RUNNING] + yz_counters[YZ_STAT_QUEUED] > 0;
}

static bool receive_bytes(int socket, YzBuffer *target, size_t size)
{
    static char bytes[256 * 1024];

    for (int idle_count = 0; size > 0;) {
        ssize_t received_size =
            recv(socket, bytes, size < sizeof(bytes) ? size : sizeof(bytes), MSG_DONTWAIT);

        idle_count = received_size > 0 || has_tasks() ? 0 : idle_count + 1;
        if (received_size == 0 || idle_count > MAX_IDLE_ITERATIONS)
            return false;
        if (received_size > 0) {
            yz_buffer_append(target, bytes, (size_t)received_size);
            size -= (size_t)received_size;
        } else {
            yz_server_run_iteration(false);
        }
    }
    return true;
}

bool yz_test_receive(int socket, YzBuffer *data, YzReply *reply)
{
    static YzBuffer message;
    YzMessageHeader header = {YZ_MSG_DATA};

    while (header.type == YZ_MSG_DATA) {
        message.size = 0;
        if (!receive_bytes(socket, &message, sizeof(header)))
            return false;
        memcpy(&header, message.data, sizeof(header));
        message.size = 0;
        abort_unless(
            receive_bytes(socket, header.type == YZ_MSG_DATA ? data : &message, header.size));
    }

    YzBufferReader reader = yz_buffer_make_reader(message.data, message.size);
    yz_message_get_reply(&reader, reply);
    abort_unless(header.type == YZ_MSG_REPLY && !reader.is_malformed);
    return true;
}

void yz_test_run_until_idle(void)
{
    for (int idle_count = 0; idle_count < MAX_IDLE_ITERATIONS;) {
        yz_server_run_iteration(false);
        idle_count = has_tasks() ? 0 : idle_count + 1;
    }
}
