/*
 * The life cycle of an S3 request:
 *
 * 1. It waits in `unsent_requests` until credentials are available.
 * 2. It is signed and sent, and response.c interprets the response.
 * 3. It returns to step 1 at most once after an upload is rejected without a checksum. After access
 *    is denied, it returns to step 1 if resolving the credentials again yields new ones.
 * 4. Its `finish` callback is called. All other retries are left to the caller.
 */
#include "store/s3/s3.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "store/credentials/cache.h"
#include "store/http.h"
#include "store/s3/request.h"
#include "store/s3/response.h"

constexpr long TRANSFER_BUFFER_BYTES = 256L * 1024;

typedef struct RequestState {
    YzHttpTransfer transfer; /* without a handle while the request awaits credentials */
    YzS3Request http_request;
    YzS3Response response;
    YzCredentials credentials;
    int64_t generation;     /* of `credentials` */
    bool was_denied;        /* if so, it is sent again only with newer credentials */
    bool is_checksum_probe; /* sent again with a checksum, after a rejection without one */
    char curl_error[CURL_ERROR_SIZE];
} RequestState;

static TAILQ_HEAD(, YzStoreRequest) unsent_requests = TAILQ_HEAD_INITIALIZER(unsent_requests);

static size_t on_header(char *line, size_t, size_t size, void *context)
{
    RequestState *state = context;

    state->response.request->activity_count += (int64_t)size;
    yz_s3_response_add_header(&state->response, line, size);
    return size;
}

static size_t on_body(char *data, size_t, size_t size, void *context)
{
    RequestState *state = context;

    state->response.request->activity_count += (int64_t)size;
    return yz_s3_response_add_body(&state->response, data, size) ? size : 0;
}

static size_t supply_body(char *target, size_t, size_t capacity, void *context)
{
    RequestState *state = context;
    YzStoreRequest *request = state->response.request;
    int64_t body_size = state->http_request.body_size;

    assert(request->sent_bytes <= MIN(body_size, request->send_limit));

    size_t size =
        MIN((size_t)(MIN(body_size, request->send_limit) - request->sent_bytes), capacity);

    if (size == 0 && request->sent_bytes < body_size)
        return CURL_READFUNC_PAUSE;
    memcpy(target, state->http_request.body + request->sent_bytes, size);
    request->sent_bytes += (int64_t)size;
    request->activity_count += (int64_t)size;
    return size;
}

/* libcurl resends the request if it finds that a pooled connection was closed. */
static int rewind_body(void *context, curl_off_t offset, int)
{
    ((RequestState *)context)->response.request->sent_bytes = offset;
    return CURL_SEEKFUNC_OK;
}

static void stop_transfer(RequestState *state)
{
    yz_http_stop_transfer(&state->transfer);
    yz_s3_request_free(&state->http_request);
    yz_buffer_free(&state->response.body);
}

static void finish_request(YzStoreRequest *request)
{
    free(request->driver_state);
    request->driver_state = nullptr;
    request->finish(request);
}

static void report_network_failure(RequestState *state, CURLcode code)
{
    YzStoreRequest *request = state->response.request;
    YzStoreStatus status = YZ_STORE_UNAVAILABLE;

    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        status = YZ_STORE_UNTRUSTED;
    else if (code == CURLE_URL_MALFORMAT)
        status = YZ_STORE_BAD_SETTINGS;
    yz_store_set_error(
        &request->result.error, status, "The request to %s failed: %s.%s",
        request->store->location.host,
        state->curl_error[0] ? state->curl_error : curl_easy_strerror(code),
        code == CURLE_SSL_CONNECT_ERROR ? " A store without TLS needs an http:// endpoint." : "");
}

/*
 * A bucket with Object Lock rejects an upload without a checksum, and stores differ in the error
 * code. So any upload that gets a 400 is sent once more with a checksum.
 */
static bool should_add_checksum(const RequestState *state)
{
    const YzStoreRequest *request = state->response.request;

    return (request->params.operation == YZ_OP_PUT ||
            request->params.operation == YZ_OP_PUT_PART) &&
           !request->params.should_send_checksum && state->response.status == 400 &&
           request->result.error.status == YZ_STORE_REJECTED;
}

static void on_done(YzHttpTransfer *transfer, CURLcode code)
{
    RequestState *state = YZ_CONTAINER_OF(RequestState, transfer, transfer);
    YzS3Response *response = &state->response;
    YzStoreRequest *request = response->request;

    /* A store may reject an upload and close the connection before it has read the whole body. */
    if (code == CURLE_OK || response->is_complete ||
        (code == CURLE_SEND_ERROR && response->status >= 400))
        yz_s3_response_finish(response, &state->credentials);
    else
        report_network_failure(state, code);
    memcpy(request->result.checksum, state->http_request.sha256, sizeof(request->result.checksum));
    stop_transfer(state);

    if (state->is_checksum_probe && request->result.error.status == YZ_STORE_OK)
        request->store->requires_checksums = true;
    if (should_add_checksum(state)) {
        state->is_checksum_probe = true;
        state->was_denied = false;
        TAILQ_INSERT_TAIL(&unsent_requests, request, link);
        return;
    }
    if (response->retry_action == YZ_S3_ADJUST_CLOCK && response->date > 0)
        request->store->clock_offset_seconds = response->date - time(nullptr);
    if (response->retry_action == YZ_S3_REFRESH_CREDENTIALS &&
        state->generation == yz_credentials_get_generation())
        yz_credentials_invalidate();
    if (request->result.error.status == YZ_STORE_DENIED && !state->was_denied) {
        state->was_denied = true;
        TAILQ_INSERT_TAIL(&unsent_requests, request, link);
        return;
    }
    finish_request(request);
}

static void send_request(YzStoreRequest *request, const YzCredentials *credentials)
{
    assert(request->driver_state != nullptr);

    RequestState *state = request->driver_state;
    YzS3Request *http_request = &state->http_request;
    const YzLocation *location = &request->store->location;

    yz_store_result_free(&request->result);
    request->result = (YzStoreResult){};
    request->sent_bytes = 0;
    state->response = (YzS3Response){.request = request};
    state->credentials = *credentials;
    state->generation = yz_credentials_get_generation();

    /* A retry may follow a rejection whose response was lost with the connection. */
    request->params.should_send_checksum = request->store->requires_checksums ||
                                           state->is_checksum_probe ||
                                           request->needs_fresh_connection;
    yz_s3_request_build(http_request, &request->params, location, credentials,
                        time(nullptr) + request->store->clock_offset_seconds);

    CURL *curl = yz_http_create_handle(http_request->url.data, location->ca_file,
                                       yz_host_is_loopback(location->host));
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, http_request->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, http_request->headers);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, state->curl_error);
    curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, (long)request->needs_fresh_connection);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, state);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, state);
    if (http_request->body) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)http_request->body_size);
        curl_easy_setopt(curl, CURLOPT_READFUNCTION, supply_body);
        curl_easy_setopt(curl, CURLOPT_READDATA, state);
        curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, rewind_body);
        curl_easy_setopt(curl, CURLOPT_SEEKDATA, state);
        curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, TRANSFER_BUFFER_BYTES);
    } else {
        curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, TRANSFER_BUFFER_BYTES);
    }
    state->transfer = (YzHttpTransfer){curl, on_done};
    yz_http_start_transfer(&state->transfer);
}

bool yz_s3_is_waiting_for_credentials(void)
{
    return !TAILQ_EMPTY(&unsent_requests);
}

void yz_s3_poll(void)
{
    for (YzStoreRequest *request; (request = TAILQ_FIRST(&unsent_requests));) {
        const RequestState *state = request->driver_state;
        const YzCredentials *credentials = nullptr;
        YzCredentialState credential_state =
            yz_credentials_get(&request->store->location, &credentials, &request->result.error);

        if (credential_state == YZ_CREDENTIALS_PENDING)
            return;
        TAILQ_REMOVE(&unsent_requests, request, link);
        if (credential_state == YZ_CREDENTIALS_FAILED ||
            (state->was_denied && state->generation == yz_credentials_get_generation()))
            finish_request(request);
        else
            send_request(request, credentials);
    }
}

static void start_request(YzStoreRequest *request)
{
    const YzCredentials *credentials = nullptr;
    YzStoreError reported_later;

    request->driver_state = yz_check_allocation(calloc(1, sizeof(RequestState)));
    if (yz_credentials_get(&request->store->location, &credentials, &reported_later) ==
        YZ_CREDENTIALS_READY)
        send_request(request, credentials);
    else
        TAILQ_INSERT_TAIL(&unsent_requests, request, link);
}

static void cancel_request(YzStoreRequest *request)
{
    RequestState *state = request->driver_state;

    if (state->transfer.curl)
        stop_transfer(state);
    else
        TAILQ_REMOVE(&unsent_requests, request, link);
    free(state);
    request->driver_state = nullptr;
}

static void resume_request(YzStoreRequest *request)
{
    const RequestState *state = request->driver_state;

    if (state->transfer.curl)
        curl_easy_pause(state->transfer.curl, CURLPAUSE_CONT);
}

const YzStoreDriver yz_s3_driver = {.is_networked = true,
                                    .start = start_request,
                                    .cancel = cancel_request,
                                    .resume = resume_request};
