/* Settings, signatures, S3 responses, and the file:// store. No network is used. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>
#include <string.h>
#include <sys/stat.h>

#include "proxy_fixture.h"
#include "store/credentials/services.h"
#include "store/s3/request.h"
#include "store/s3/response.h"
#include "store/s3/sigv4.h"

static const YzCredentials credentials = {"AKIDEXAMPLE",
                                          "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"};

static YzLocation parse_location(const char *url, const char *endpoint, const char *region)
{
    YzLocation location;
    YzStoreError error = {};

    (void)yz_location_parse(&(YzStoreSettings){url, endpoint, region, "", ""}, &location, &error);
    assert_string_equal(error.cause, "");
    return location;
}

static void signs_the_example_that_aws_publishes(void **)
{
    char hash[YZ_SHA256_HEX_SIZE];
    YzSigv4Request request = {"GET", "/test.txt", "", "20130524T000000Z", hash};
    YzBuffer header = {};

    yz_compute_sha256_hex("", 0, hash);
    yz_sigv4_add_header(&request, "host", "examplebucket.s3.amazonaws.com");
    yz_sigv4_add_header(&request, "range", "bytes=0-9");
    yz_sigv4_add_header(&request, "x-amz-content-sha256", hash);
    yz_sigv4_add_header(&request, "x-amz-date", request.timestamp);
    yz_sigv4_append_authorization(&request, &credentials, "us-east-1", &header);
    assert_string_equal(strrchr(header.data, '=') + 1,
                        "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
    yz_buffer_free(&header);
}

static void addresses_buckets_by_host_on_aws_and_by_path_elsewhere(void **)
{
    static const char *const cases[][4] = {
        {"s3://data/a b", "", "eu-west-1", "https://data.s3.eu-west-1.amazonaws.com/a%20b/k"},
        {"s3://my.data", "", "eu-west-1", "https://s3.eu-west-1.amazonaws.com/my.data/k"},
        {"s3://data", "", "cn-north-1", "https://data.s3.cn-north-1.amazonaws.com.cn/k"},
        {"s3://data", "", "CN-North-1", "https://data.s3.cn-north-1.amazonaws.com.cn/k"},
        {" S3://data//a/b/ ", "HTTP://127.0.0.1:9000/ ", "r", "http://127.0.0.1:9000/data/a/b/k"},
        {"s3://data/a+b?c", "https://store/s3/", "r", "https://store/s3/data/a%2Bb%3Fc/k"},
        {"s3://data", "", "eusc-de-east-1", "https://data.s3.eusc-de-east-1.amazonaws.eu/k"},
        {"s3://data", "", "us-iso-east-1", "https://data.s3.us-iso-east-1.c2s.ic.gov/k"},
        {"s3://data", "", "us-isob-east-1", "https://data.s3.us-isob-east-1.sc2s.sgov.gov/k"},
        {"s3://data", "", "us-gov-west-1", "https://data.s3.us-gov-west-1.amazonaws.com/k"},
        {"s3://data", "https://s3-fips.us-east-2.amazonaws.com", "us-east-2",
         "https://data.s3-fips.us-east-2.amazonaws.com/k"},
        {"s3://data", "https://s3.us-east-2.amazonaws.com", "us-east-2",
         "https://s3.us-east-2.amazonaws.com/data/k"},
        {"gs://my.data/a", "", "", "https://storage.googleapis.com/my.data/a/k"},
    };

    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        YzLocation location = parse_location(cases[i][0], cases[i][1], cases[i][2]);
        YzS3Request http_request;

        yz_s3_request_build(&http_request, &(YzStoreRequestParams){YZ_OP_GET, "k"}, &location,
                            &credentials, 0);
        assert_string_equal(http_request.url.data, cases[i][3]);
        yz_s3_request_free(&http_request);
    }
}

static void rejects_malformed_settings_without_quoting_them(void **)
{
    static const YzStoreSettings cases[] = {
        {"", "", "", "", ""},
        {"bucket/prefix", "", "", "", ""},
        {"s3://", "", "", "", ""},
        {"s3://id:hunter2@bucket", "", "", "", ""},
        {"s3://bucket/a/../b", "", "", "", ""},
        {"file://relative", "", "", "", ""},
        {"file:///", "", "", "", ""},
        {"s3://bucket", "store:9000", "", "", ""},
        {"s3://bucket", "https://id:hunter2@store", "", "", ""},
        {"s3://bucket", "", "a/b", "", ""},
        {"s3://bucket", "", "", "", "glacier"},
        {"s3://bucket", "", "", "", "A\r\nB: c"},
        {"gs://"},
        {"s3://my.data", "https://s3-fips.us-east-2.amazonaws.com"},
        {"s3://bucket", .encryption = "rot13"},
        {"s3://bucket", .encryption = "AES256", .kms_key_id = "alias/key"},
        {"s3://bucket", .kms_key_id = "hunter2  key"},
        {"gs://bucket", .encryption = "AES256"},
    };

    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        YzLocation location;
        YzStoreError error;

        assert_false(yz_location_parse(&cases[i], &location, &error));
        assert_non_null(strstr(error.cause, "yezzey."));
        assert_null(strstr(error.cause, "hunter2"));
    }
}

static void recognizes_google_by_scheme_or_host(void **)
{
    assert_true(parse_location("gs://data", "http://127.0.0.1:1", "").is_google);
    assert_true(parse_location("s3://data", "https://storage.googleapis.com:443/", "").is_google);
    assert_false(
        parse_location("s3://data", "https://storage.googleapis.com.invalid", "").is_google);
}

static void rejects_keys_that_escape_the_prefix(void **)
{
    static const char *const invalid[] = {"", "/a", "a/", "a//b", "../a", "a/..", "a/./b", "a\nb"};

    for (size_t i = 0; i < sizeof(invalid) / sizeof(*invalid); i++)
        assert_false(yz_key_is_valid(invalid[i]));
    assert_true(yz_key_is_valid("a/..b/c d"));
}

static void allows_plain_http_only_to_local_agents(void **)
{
    assert_true(yz_credentials_url_is_safe("http://127.0.0.1:8/credentials"));
    assert_true(yz_credentials_url_is_safe("https://agent.invalid/credentials"));
    assert_false(yz_credentials_url_is_safe("http://agent.invalid/credentials"));
    assert_false(yz_credentials_url_is_safe("http://127.0.0.1@agent.invalid/"));
    assert_false(yz_credentials_url_is_safe("http://127.0.0.1.invalid/"));
}

static YzBuffer received;

static void on_receive(YzStoreRequest *request, int64_t offset, const char *data, size_t size)
{
    assert_int_equal(offset, request->params.offset + (int64_t)received.size);
    yz_buffer_append(&received, data, size);
}

/* `text` is header lines, an empty line and the body, which arrives a byte at a time. */
static YzStoreResult parse_response(YzStoreRequestParams params, const char *text)
{
    static YzStore store;
    YzStoreRequest request = {params, .receive = on_receive, .store = &store};
    YzS3Response response = {&request};

    store.location = parse_location("s3://bucket/p", "http://store", "r");
    received.size = 0;
    for (size_t length; (length = strcspn(text, "\n")) > 0; text += length + 1)
        yz_s3_response_add_header(&response, text, length);
    if (*text)
        yz_s3_response_add_header(&response, text, 1);
    while (text[0] && text[1] && yz_s3_response_add_body(&response, text + 1, 1))
        text++;
    yz_s3_response_finish(&response, &credentials);
    yz_buffer_free(&response.body);
    return request.result;
}

static void delivers_only_the_requested_range(void **)
{
    static const struct {
        const char *response;
        YzStoreStatus status;
        const char *bytes;
    } cases[] = {
        {"HTTP/1.1 206\nContent-Range: bytes 2-4/10\n\n234", YZ_STORE_OK, "234"},
        {"HTTP/1.1 206\nContent-Range: bytes 0-9/10\n\n0123456789", YZ_STORE_OK, "234"},
        {"HTTP/1.1 200\nETag: e\nContent-Length: 10\n\n0123456789", YZ_STORE_OK, "234"},
        {"HTTP/1.1 206\nContent-Range: bytes 2-3/10\n\n23", YZ_STORE_UNAVAILABLE, "23"},
        {"HTTP/1.1 206\nContent-Range: bytes 3-5/10\n\n345", YZ_STORE_UNAVAILABLE, ""},
        {"HTTP/1.1 206\nContent-Range: bytes 2-4/11\n\n234", YZ_STORE_WRONG_SIZE, ""},
        {"HTTP/1.1 200\n\n<Error><Code>InternalError</Code></Error>", YZ_STORE_UNAVAILABLE, ""},
        {"HTTP/1.1 503\n\n<Error><Code>SlowDown</Code></Error>", YZ_STORE_SLOW_DOWN, ""},
        {"HTTP/1.1 404\n\n<Error><Code>NoSuchKey</Code></Error>", YZ_STORE_MISSING, ""},
        {"HTTP/1.1 404\n\n<html>a web server</html>", YZ_STORE_REJECTED, ""},
        {"HTTP/1.1 301\nx-amz-bucket-region: far\n\n", YZ_STORE_WRONG_REGION, ""},
    };

    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        YzStoreRequestParams params = {YZ_OP_READ, "k", .object_size = 10, .offset = 2,
                                       .length = 3};

        assert_int_equal(parse_response(params, cases[i].response).error.status, cases[i].status);
        assert_string_equal(yz_buffer_get_text(&received), cases[i].bytes);
    }
}

static void treats_truncated_headers_as_transient(void **)
{
    YzStoreRequestParams params = {YZ_OP_GET, "k"};

    assert_int_equal(parse_response(params, "HTTP/1.1 200\nETag: e\n").error.status,
                     YZ_STORE_UNAVAILABLE);
    assert_int_equal(parse_response(params, "HTTP/1.1 404\n").error.status, YZ_STORE_UNAVAILABLE);
}

static void filters_listing_by_prefix_and_requires_cursor(void **)
{
    YzStoreRequestParams params = {YZ_OP_LIST, ""};
    YzStoreResult result =
        parse_response(params, "HTTP/1.1 200\n\n<ListBucketResult><IsTruncated>true</IsTruncated>"
                               "<Contents><Key>p/a+b%2Bc</Key><Size>7</Size></Contents>"
                               "<Contents><Key>pq/other</Key><Size>1</Size></Contents>"
                               "<NextContinuationToken>x+%2B</NextContinuationToken>"
                               "<EncodingType>url</EncodingType></ListBucketResult>");
    YzBufferReader entries = yz_buffer_make_reader(result.data.data, result.data.size);
    YzStoreEntry entry;

    assert_true(yz_store_entry_get(&entries, &entry));
    assert_string_equal(entry.key, "a b+c");
    assert_int_equal(entry.size, 7);
    assert_false(yz_store_entry_get(&entries, &entry));
    assert_string_equal(result.handle.data, "x+%2B");
    yz_store_result_free(&result);

    result =
        parse_response(params, "HTTP/1.1 200\n\n<ListBucketResult><IsTruncated>true</IsTruncated>"
                               "</ListBucketResult>");
    assert_int_equal(result.error.status, YZ_STORE_UNAVAILABLE);
    yz_store_result_free(&result);
}

static void ignore_finish(YzStoreRequest *)
{
}

static YzStoreResult execute_request(YzStoreRequestParams params)
{
    YzStore *store = yz_test_open_store();
    YzStoreRequest request = {params, .finish = ignore_finish};

    yz_store_start_request(store, &request);
    yz_store_poll();
    yz_store_release(store);
    return request.result;
}

static YzStoreStatus put_object(const char *key, const char *body, const char *condition)
{
    YzStoreResult result = execute_request((YzStoreRequestParams){
        YZ_OP_PUT, key, .condition = condition, .body = body, .body_size = strlen(body)});

    yz_store_result_free(&result);
    return result.error.status;
}

static void posix_store_enforces_conditions(void **)
{
    yz_test_reset_store();
    assert_int_equal(put_object("a/k", "one", ""), YZ_STORE_OK);
    assert_int_equal(put_object("a/k", "two", ""), YZ_STORE_CONDITION_FAILED);

    YzStoreResult first = execute_request((YzStoreRequestParams){YZ_OP_GET, "a/k"});
    assert_string_equal(first.data.data, "one");
    assert_int_equal(put_object("a/k", "two", first.etag), YZ_STORE_OK);
    assert_int_equal(put_object("a/k", "three", first.etag), YZ_STORE_CONDITION_FAILED);
    yz_store_result_free(&first);
}

static void posix_store_lists_each_key_once(void **)
{
    static const char *const keys[] = {"a-", "a/b/c", "a/b0", "a/c", "a0", "b/a", "c"};
    YzStoreResult page = {};
    size_t seen_count = 0;

    yz_test_reset_store();
    for (int i = 6; i >= 0; i--)
        assert_int_equal(put_object(keys[i], "x", nullptr), YZ_STORE_OK);
    do {
        YzStoreResult next =
            execute_request((YzStoreRequestParams){YZ_OP_LIST, "", page.handle.data, .length = 2});
        YzBufferReader entries = yz_buffer_make_reader(next.data.data, next.data.size);

        for (YzStoreEntry entry; yz_store_entry_get(&entries, &entry);)
            assert_string_equal(entry.key, keys[seen_count++]);
        yz_store_result_free(&page);
        page = next;
    } while (page.handle.size > 0);
    assert_int_equal(seen_count, 7);
    yz_store_result_free(&page);
}

static void create_numbered_file(int number)
{
    char path[32];

    (void)snprintf(path, sizeof(path), "store/%03d", number);
    assert_int_equal(mknod(path, S_IFREG | S_IRUSR, 0), 0);
}

/* Replaces *page, a page of one key, with the next, and returns that key as a number. */
static long list_next_number(YzStoreResult *page)
{
    YzStoreResult next =
        execute_request((YzStoreRequestParams){YZ_OP_LIST, "", page->handle.data, .length = 1});
    YzBufferReader entries = yz_buffer_make_reader(next.data.data, next.data.size);
    YzStoreEntry entry;

    yz_store_result_free(page);
    *page = next;
    assert_true(yz_store_entry_get(&entries, &entry));
    return strtol(entry.key, nullptr, 10);
}

static void posix_listing_includes_keys_present_at_start(void **)
{
    YzStoreResult abandoned = {};
    YzStoreResult page = {};

    yz_test_reset_store();
    for (int i = 0; i < 600; i += 2)
        create_numbered_file(i);
    assert_int_equal(list_next_number(&abandoned), 0);
    for (int i = 1; i < 600; i += 2)
        create_numbered_file(i);
    for (int i = 0; i < 600; i++)
        assert_int_equal(list_next_number(&page), i);
    assert_int_equal(page.handle.size, 0);
    yz_store_result_free(&page);
    yz_store_result_free(&abandoned);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signs_the_example_that_aws_publishes),
        cmocka_unit_test(addresses_buckets_by_host_on_aws_and_by_path_elsewhere),
        cmocka_unit_test(rejects_malformed_settings_without_quoting_them),
        cmocka_unit_test(recognizes_google_by_scheme_or_host),
        cmocka_unit_test(rejects_keys_that_escape_the_prefix),
        cmocka_unit_test(allows_plain_http_only_to_local_agents),
        cmocka_unit_test(delivers_only_the_requested_range),
        cmocka_unit_test(treats_truncated_headers_as_transient),
        cmocka_unit_test(filters_listing_by_prefix_and_requires_cursor),
        cmocka_unit_test(posix_store_enforces_conditions),
        cmocka_unit_test(posix_store_lists_each_key_once),
        cmocka_unit_test(posix_listing_includes_keys_present_at_start),
    };

    yz_test_enter_directory();
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
