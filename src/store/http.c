#include "store/http.h"

#include <assert.h>
#include <sys/epoll.h>

#include "common/buffer.h"
#include "common/clock.h"

constexpr long IDLE_CONNECTION_SECONDS = 15L;
constexpr int EVENTS_PER_POLL = 64;

static CURLM *multi;
static int epoll_descriptor = -1;
static int64_t timer_deadline_us = -1;

static int watch_socket(CURL *, curl_socket_t socket, int poll_action, void *, void *)
{
    struct epoll_event event = {
        .events = (poll_action & CURL_POLL_IN ? EPOLLIN : 0) |
                  (poll_action & CURL_POLL_OUT ? EPOLLOUT : 0),
        .data.fd = socket,
    };

    if (poll_action == CURL_POLL_REMOVE)
        epoll_ctl(epoll_descriptor, EPOLL_CTL_DEL, socket, nullptr);
    else if (epoll_ctl(epoll_descriptor, EPOLL_CTL_MOD, socket, &event) != 0)
        epoll_ctl(epoll_descriptor, EPOLL_CTL_ADD, socket, &event);
    return 0;
}

static int set_timer(CURLM *, long timeout_ms, void *)
{
    timer_deadline_us = timeout_ms < 0 ? -1 : yz_get_monotonic_us() + timeout_ms * 1000;
    return 0;
}

static CURLM *get_multi(void)
{
    if (!multi) {
        curl_global_init(CURL_GLOBAL_DEFAULT);
        multi = yz_check_allocation(curl_multi_init());
        epoll_descriptor = epoll_create1(EPOLL_CLOEXEC);
        curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
        curl_multi_setopt(multi, CURLMOPT_TIMERFUNCTION, set_timer);
        curl_multi_setopt(multi, CURLMOPT_PIPELINING, CURLPIPE_NOTHING);
    }
    return multi;
}

CURL *yz_http_create_handle(const char *url, const char *ca_file, bool should_bypass_proxy)
{
    CURL *curl = yz_check_allocation(curl_easy_init());

    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L); /* canceling must not wait for DNS */
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "yezzey");
    curl_easy_setopt(curl, CURLOPT_MAXAGE_CONN, IDLE_CONNECTION_SECONDS);

    /* Stores limit the bandwidth of each connection, so HTTP/2 multiplexing would be slower. */
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);

    /* If a certificate directory is also set, libcurl parses the bundle for each connection. */
    curl_easy_setopt(curl, CURLOPT_CAPATH, nullptr);
    if (ca_file[0])
        curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file);
    if (should_bypass_proxy)
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    return curl;
}

void yz_http_append_header(struct curl_slist **headers, const char *name, const char *value)
{
    YzBuffer line = {};

    yz_buffer_printf(&line, "%s:%s%s", name, value[0] ? " " : "", value);
    *headers = yz_check_allocation(curl_slist_append(*headers, line.data));
    yz_buffer_free(&line);
}

void yz_http_start_transfer(YzHttpTransfer *transfer)
{
    assert(transfer->curl != nullptr && transfer->on_done != nullptr);

    curl_easy_setopt(transfer->curl, CURLOPT_PRIVATE, transfer);
    curl_multi_add_handle(get_multi(), transfer->curl);
}

void yz_http_stop_transfer(YzHttpTransfer *transfer)
{
    assert(transfer->curl != nullptr);

    curl_multi_remove_handle(multi, transfer->curl);
    curl_easy_cleanup(transfer->curl);
    transfer->curl = nullptr;
}

int yz_http_get_descriptor(void)
{
    get_multi();
    return epoll_descriptor;
}

int yz_http_get_timeout_ms(void)
{
    if (timer_deadline_us < 0)
        return -1;

    int64_t remaining_us = timer_deadline_us - yz_get_monotonic_us();
    return remaining_us > 0 ? (int)((remaining_us + 999) / 1000) : 0;
}

void yz_http_poll(void)
{
    struct epoll_event events[EVENTS_PER_POLL];
    int event_count = epoll_wait(yz_http_get_descriptor(), events, EVENTS_PER_POLL, 0);
    int ignored_count;

    for (int i = 0; i < event_count; i++) {
        int ready_mask = (events[i].events & (EPOLLIN | EPOLLHUP) ? CURL_CSELECT_IN : 0) |
                         (events[i].events & (EPOLLOUT | EPOLLERR) ? CURL_CSELECT_OUT : 0);

        curl_multi_socket_action(multi, events[i].data.fd, ready_mask, &ignored_count);
    }
    if (yz_http_get_timeout_ms() == 0) {
        timer_deadline_us = -1;
        curl_multi_socket_action(multi, CURL_SOCKET_TIMEOUT, 0, &ignored_count);
    }

    for (CURLMsg *message; (message = curl_multi_info_read(multi, &ignored_count));) {
        char *owner;

        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
        YzHttpTransfer *transfer = (YzHttpTransfer *)owner;
        transfer->on_done(transfer, message->data.result);
    }
}

void yz_http_limit_connections(int max_count)
{
    curl_multi_setopt(get_multi(), CURLMOPT_MAXCONNECTS, (long)max_count);
    curl_multi_setopt(get_multi(), CURLMOPT_MAX_TOTAL_CONNECTIONS, (long)max_count);
}
