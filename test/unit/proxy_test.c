/* YProxy without a server: its queue, its cache, read-ahead, and misbehaving clients. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/cache_file.h"
#include "proxy_fixture.h"
#include "yproxy/disk_cache.h"
#include "yproxy/scheduler/limits.h"
#include "yproxy/scheduler/queue.h"

constexpr int64_t OBJECT_SIZE = 6 * YZ_MIB;
constexpr int SCOPE = 5;

static char pattern[OBJECT_SIZE];

static const char *make_key(int number)
{
    static char key[16];

    (void)snprintf(key, sizeof(key), "o%d", number);
    return key;
}

/* Creates `count` objects as hard links to one file. */
static void create_objects(int count)
{
    char path[32];

    yz_test_reset_store();
    yz_test_create_object("o0", OBJECT_SIZE);
    for (int i = 1; i < count; i++) {
        (void)snprintf(path, sizeof(path), "store/%s", make_key(i));
        assert_int_equal(link("store/o0", path), 0);
    }
}

/*
 * Sends a message of `type` with the same range of `count` objects, starting at number `first`.
 * `argument` is a read's flags or a prefetch's scope.
 */
static void send_ranges(int socket, YzMessageType type, int64_t argument, int first, int count,
                        int64_t offset, int64_t length)
{
    YzBuffer fields = {};

    yz_buffer_put_int(&fields, YZ_CLASS_DEMAND);
    yz_buffer_put_int(&fields, argument);
    for (int i = first; i < first + count; i++)
        yz_message_put_range(&fields, &(YzObjectRange){make_key(i), OBJECT_SIZE, offset, length});
    assert_true(yz_test_send(socket, type, &fields, -1));
    yz_buffer_free(&fields);
}

static void expect_data(int socket, int count, int64_t offset, int64_t length)
{
    YzBuffer data = {};
    YzReply reply;

    assert_true(yz_test_receive(socket, &data, &reply));
    assert_string_equal(reply.error.cause, "");
    assert_int_equal(data.size, count * length);
    for (int i = 0; i < count; i++)
        assert_int_equal(memcmp(data.data + i * length, pattern + offset, (size_t)length), 0);
    yz_buffer_free(&data);
}

static void read_range(int socket, int object, int64_t offset, int64_t length)
{
    send_ranges(socket, YZ_MSG_READ, 0, object, 1, offset, length);
    expect_data(socket, 1, offset, length);
}

static void disconnect_client(int socket)
{
    close(socket);
    yz_test_run_until_idle();
}

static int check_no_leaks(void **)
{
    return yz_counters[YZ_STAT_BUFFER_BYTES] != 0 || yz_counters[YZ_STAT_QUEUED] != 0;
}

static void fill_queue(YzTask *tasks, int count, YzFlow *flow, YzRequestClass class, int64_t size)
{
    for (int i = 0; i < count; i++) {
        tasks[i] = (YzTask){.flow = flow, .class = class, .params.length = size};
        yz_queue_add(&tasks[i]);
    }
}

static void drain_queue(void)
{
    while (yz_queue_pop_next(false)) {
    }
}

static void weights_classes_without_starvation(void **)
{
    static YzTask tasks[YZ_CLASS_COUNT][200];
    YzFlow *flow = yz_flow_create();
    int served_counts[YZ_CLASS_COUNT] = {};

    for (int class = YZ_CLASS_COUNT - 1; class >= 0; class--)
        fill_queue(tasks[class], 200, flow, class, YZ_MIB);
    for (int i = 0; i < 210; i++)
        served_counts[yz_queue_pop_next(false)->class]++;
    assert_in_range(served_counts[YZ_CLASS_DEMAND], 155, 165);
    assert_in_range(served_counts[YZ_CLASS_READ_AHEAD], 36, 44);
    assert_in_range(served_counts[YZ_CLASS_MAINTENANCE], 8, 12);
    assert_int_equal(yz_queue_pop_next(true)->class, YZ_CLASS_DEMAND);
    drain_queue();
    yz_flow_release(flow);
}

static void shares_by_bytes_and_serves_new_flow_first(void **)
{
    static YzTask tasks[3][200];
    YzFlow *flows[] = {yz_flow_create(), yz_flow_create(), yz_flow_create()};
    int large_count = 0;

    fill_queue(tasks[0], 200, flows[0], YZ_CLASS_DEMAND, 16 * YZ_MIB);
    fill_queue(tasks[1], 200, flows[1], YZ_CLASS_DEMAND, 4 * YZ_MIB);
    for (int i = 0; i < 100; i++)
        large_count += yz_queue_pop_next(false)->flow == flows[0];
    assert_in_range(large_count, 19, 22);
    fill_queue(tasks[2], 1, flows[2], YZ_CLASS_DEMAND, YZ_KIB);
    assert_ptr_equal(yz_queue_pop_next(false), &tasks[2][0]);
    drain_queue();
    for (int i = 0; i < 3; i++)
        yz_flow_release(flows[i]);
}

static void slowdown_halves_request_limit_until_restored(void **)
{
    yz_limits_configure(40, 0);
    yz_limits_advance_clock(yz_get_monotonic_us());
    yz_limits_record_slowdown(40);
    yz_limits_record_slowdown(39);
    assert_int_equal(yz_limits_get_max_requests(), 20);
    assert_false(yz_limits_try_acquire_hedge());
    for (int i = 0; i < 200; i++)
        yz_limits_record_success();
    assert_int_equal(yz_limits_get_max_requests(), 40);
}

/* If the header overflows, extents are dropped, but no unwritten byte is ever listed. */
static void cache_file_lists_only_written_bytes(void **)
{
    constexpr int SIZE = 40000;
    static YzCacheFile file;
    static bool is_written[SIZE];
    char buffer[16];
    bool is_present;

    for (int i = 0; i < 5000; i++) {
        int64_t length = 1 + random() % 4;
        int64_t offset = random() % (SIZE - length);

        yz_cache_file_open(&file, "extents", SIZE, true);
        assert_true(yz_cache_file_write(&file, offset, length, pattern + offset));
        memset(is_written + offset, true, (size_t)length);
        assert_int_equal(yz_cache_file_get_run_length(&file, offset, length, &is_present), length);
        assert_true(is_present);
        yz_cache_file_close(&file);
    }
    yz_cache_file_open(&file, "extents", SIZE, false);
    assert_true(file.header.extent_count > YZ_CACHE_MAX_EXTENTS - 10);
    for (int64_t offset = 0, length; offset < SIZE; offset += length) {
        length = yz_cache_file_get_run_length(&file, offset, MIN(SIZE - offset, 16), &is_present);
        if (is_present) {
            assert_null(memchr(is_written + offset, false, (size_t)length));
            assert_true(yz_cache_file_read(&file, offset, length, buffer));
            assert_memory_equal(buffer, pattern + offset, length);
        }
    }
    yz_cache_file_close(&file);
    yz_cache_file_open(&file, "extents", SIZE + 1, false);
    assert_int_equal(file.header.extent_count, 0);
    yz_cache_file_close(&file);
}

static void large_scan_keeps_protected_objects(void **)
{
    YzStore *store = yz_test_open_store();
    const int64_t size = 200 * YZ_KIB;

    yz_disk_cache_set_limit(2 * YZ_MIB);
    for (int i = 0; i < 100; i++) {
        yz_disk_cache_write(store, &(YzObjectRange){make_key(i), size, 0, size}, pattern, i < 4);
        assert_true(yz_counters[YZ_STAT_CACHE_BYTES] <= 2 * YZ_MIB);
    }
    for (int i = 0; i < 100; i++) {
        if (i < 90 || i == 99)
            assert_int_equal(
                yz_disk_cache_read(store, &(YzObjectRange){make_key(i), size, 0, size}, nullptr),
                i < 4 || i == 99);
    }
    yz_disk_cache_set_limit(0);
    assert_int_equal(yz_counters[YZ_STAT_CACHE_BYTES], 0);
    yz_store_release(store);
}

/* Reads like a scan: alternating among columns, in blocks that overlap by a cipher segment. */
static void scan_object(int socket, int object)
{
    const int64_t column_bytes = OBJECT_SIZE / 3;
    const int64_t block_bytes = 256 * YZ_KIB;

    for (int64_t offset = 0; offset < column_bytes; offset += block_bytes) {
        for (int64_t start = 0; start < OBJECT_SIZE; start += column_bytes)
            read_range(socket, object, start + offset,
                       MIN(block_bytes + 8000, column_bytes - offset));
    }
}

static void prefetches_each_byte_once_in_bounded_memory(void **)
{
    int socket = yz_test_connect(1, 0);
    int64_t initial_bytes = yz_counters[YZ_STAT_BYTES_READ];
    int64_t initial_request_count = yz_counters[YZ_STAT_REQUESTS];

    create_objects(30);
    send_ranges(socket, YZ_MSG_PREFETCH, SCOPE, 0, 30, 0, OBJECT_SIZE);
    for (int i = 0; i < 30; i++) {
        scan_object(socket, i);
        assert_true(yz_counters[YZ_STAT_BUFFER_BYTES] <= 110 * YZ_MIB);
    }
    assert_int_equal(yz_counters[YZ_STAT_BYTES_READ] - initial_bytes, 30 * OBJECT_SIZE);
    assert_true(yz_counters[YZ_STAT_REQUESTS] - initial_request_count <= 30 * 6);
    disconnect_client(socket);
}

static void moves_window_when_reader_skips(void **)
{
    int socket = yz_test_connect(1, 0);

    create_objects(40);
    send_ranges(socket, YZ_MSG_PREFETCH, SCOPE, 0, 40, 0, OBJECT_SIZE);
    yz_test_run_until_idle();
    read_range(socket, 30, 0, 100);
    yz_test_run_until_idle();

    int64_t initial_request_count = yz_counters[YZ_STAT_REQUESTS];
    read_range(socket, 32, 0, 100);
    assert_int_equal(yz_counters[YZ_STAT_REQUESTS], initial_request_count);

    YzBuffer fields = {};
    yz_buffer_put_int(&fields, SCOPE);
    assert_true(yz_test_send(socket, YZ_MSG_CANCEL_PREFETCH, &fields, -1));
    assert_int_equal(yz_counters[YZ_STAT_BUFFER_BYTES], 0);
    yz_buffer_free(&fields);
    disconnect_client(socket);
}

static void blocked_clients_do_not_delay_others(void **)
{
    constexpr int BLOCKED_COUNT = 20;
    int blocked_sockets[BLOCKED_COUNT];

    create_objects(BLOCKED_COUNT * 8);
    for (int i = 0; i < BLOCKED_COUNT; i++) {
        blocked_sockets[i] = yz_test_connect(10 + i, 0);
        send_ranges(blocked_sockets[i], YZ_MSG_READ, 0, i * 8, 8, 0, OBJECT_SIZE);
        assert_true(yz_counters[YZ_STAT_BUFFER_BYTES] <= (260 + BLOCKED_COUNT) * YZ_MIB);
    }

    int socket = yz_test_connect(1, 0);
    read_range(socket, 3, 0, OBJECT_SIZE);
    for (int i = 0; i < 500 && yz_counters[YZ_STAT_BUFFER_BYTES] > 3 * BLOCKED_COUNT * YZ_MIB;
         i++) {
        usleep(10000);
        yz_server_run_iteration(false);
    }
    assert_true(yz_counters[YZ_STAT_BUFFER_BYTES] <= 3 * BLOCKED_COUNT * YZ_MIB);
    expect_data(blocked_sockets[0], 8, 0, OBJECT_SIZE);
    for (int i = 0; i < BLOCKED_COUNT; i++)
        close(blocked_sockets[i]);
    disconnect_client(socket);
}

static void returns_expected_bytes_for_random_requests(void **)
{
    int sockets[4];

    create_objects(3);
    for (int i = 0; i < 4; i++)
        sockets[i] = yz_test_connect(i / 2, 8 * YZ_MIB);
    for (int step = 0; step < 600; step++) {
        int client_index = (int)(random() % 4);
        int count = 1 + (int)(random() % 3);
        int64_t length = 1 + random() % (random() % 8 ? 50000 : 2 * YZ_MIB);
        int64_t offset = random() % (OBJECT_SIZE - length);
        long choice = random() % 20;

        if (choice == 0) {
            close(sockets[client_index]);
            sockets[client_index] = yz_test_connect(client_index / 2, 8 * YZ_MIB);
        } else if (choice < 8) {
            send_ranges(sockets[client_index], YZ_MSG_PREFETCH, SCOPE, 0, count, offset, length);
        } else {
            send_ranges(sockets[client_index], YZ_MSG_READ, choice < 11 ? choice - 8 : 0, 0, count,
                        offset, length);
            expect_data(sockets[client_index], count, offset, length);
        }
    }
    for (int i = 0; i < 4; i++)
        disconnect_client(sockets[i]);
}

static void invalid_range_closes_only_its_connection(void **)
{
    int bad = yz_test_connect(1, 0);
    int good = yz_test_connect(2, 0);
    YzReply reply;

    create_objects(1);
    send_ranges(bad, YZ_MSG_READ, 0, 0, 1, 1, OBJECT_SIZE);
    assert_false(yz_test_receive(bad, nullptr, &reply));
    send_ranges(good, YZ_MSG_READ, 0, 1, 1, 0, 10);
    assert_true(yz_test_receive(good, nullptr, &reply));
    assert_int_equal(reply.error.status, YZ_STORE_MISSING);
    read_range(good, 0, 5, 10);
    disconnect_client(bad);
    disconnect_client(good);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_teardown(name, check_no_leaks)
    const struct CMUnitTest tests[] = {
        TEST(weights_classes_without_starvation),
        TEST(shares_by_bytes_and_serves_new_flow_first),
        TEST(slowdown_halves_request_limit_until_restored),
        TEST(cache_file_lists_only_written_bytes),
        TEST(large_scan_keeps_protected_objects),
        TEST(prefetches_each_byte_once_in_bounded_memory),
        TEST(moves_window_when_reader_skips),
        TEST(blocked_clients_do_not_delay_others),
        TEST(returns_expected_bytes_for_random_requests),
        TEST(invalid_range_closes_only_its_connection),
    };

    srandom(1);
    yz_test_enter_directory();
    yz_test_fill_pattern(pattern, 0, OBJECT_SIZE);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
