/* The input is a letter for the operation, header lines, an empty line, and a body. */
#include <stdlib.h>
#include <string.h>

#include "store/s3/request.h"
#include "store/s3/response.h"

constexpr int OFFSET = 3;
constexpr int LENGTH = 20;

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int64_t delivered_bytes;

static void on_receive(YzStoreRequest *, int64_t offset, const char *data, size_t size)
{
    char buffer[LENGTH];

    if (offset != OFFSET + delivered_bytes)
        abort();
    memcpy(buffer + delivered_bytes, data, size);
    delivered_bytes += (int64_t)size;
}

static void check_result(const YzStoreRequest *request, const YzCredentials *credentials)
{
    const YzStoreResult *result = &request->result;
    YzS3Request next_request;

    if (strstr(result->error.cause, credentials->secret) || strpbrk(result->etag, "\r\n"))
        abort();
    if (result->error.status != YZ_STORE_OK)
        return;
    if (request->params.operation == YZ_OP_READ && delivered_bytes != LENGTH)
        abort();

    /* The returned handle is used in the next request, and must be escaped in its URL. */
    YzStoreRequestParams params = request->params;
    params.handle = yz_buffer_get_text(&result->handle);
    if (params.operation == YZ_OP_BEGIN_UPLOAD)
        params.operation = YZ_OP_ABORT_UPLOAD;
    yz_s3_request_build(&next_request, &params, &request->store->location, credentials, 0);
    if (strpbrk(next_request.url.data, " \r\n#"))
        abort();
    yz_s3_request_free(&next_request);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static YzStore store = {.location = {.prefix = "p/", .host = "store", .region = "r"}};
    static const YzCredentials credentials = {"KEYID", "hunter2", "TOKEN"};
    const char *next = (const char *)data + 1;
    const char *end = (const char *)data + size;

    if (size == 0)
        return 0;

    YzStoreRequest request = {{(uint8_t)(data[0] - 'a') % (YZ_OP_FINISH_UPLOAD + 1), "k",
                               .object_size = 30, .offset = OFFSET, .length = LENGTH},
                              .receive = on_receive,
                              .store = &store};
    YzS3Response response = {&request};

    delivered_bytes = 0;
    for (const char *newline; (newline = memchr(next, '\n', (size_t)(end - next)));) {
        const char *line = next;

        next = newline + 1;
        yz_s3_response_add_header(&response, line, (size_t)(next - line));
        if (newline == line)
            break;
    }
    for (size_t step = 1; next < end; next += step, step *= 2) {
        step = step < (size_t)(end - next) ? step : (size_t)(end - next);
        if (!yz_s3_response_add_body(&response, next, step))
            break;
    }
    yz_s3_response_finish(&response, &credentials);
    check_result(&request, &credentials);
    yz_store_result_free(&request.result);
    yz_buffer_free(&response.body);
    return 0;
}
