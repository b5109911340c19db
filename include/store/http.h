/* One libcurl multi handle, with its connection pool, behind one epoll descriptor. */
#ifndef YZ_STORE_HTTP_H
#define YZ_STORE_HTTP_H

#include <curl/curl.h>

typedef struct YzHttpTransfer YzHttpTransfer;

struct YzHttpTransfer {
    CURL *curl;
    void (*on_done)(YzHttpTransfer *transfer, CURLcode code); /* must call yz_http_stop_transfer */
};

/*
 * Returns a handle for `url` with the options that every request uses. `ca_file` is "" for the
 * system's certificates. `should_bypass_proxy` ignores any HTTP proxy in the environment.
 * Thread-safe.
 */
CURL *yz_http_create_handle(const char *url, const char *ca_file, bool should_bypass_proxy);

/*
 * Appends the header `name` to `*headers`. An empty `value` suppresses a header that libcurl would
 * add.
 */
void yz_http_append_header(struct curl_slist **headers, const char *name, const char *value);

/* Starts `transfer`, which must stay valid until it is stopped. */
void yz_http_start_transfer(YzHttpTransfer *transfer);

/* Cancels `transfer` if it is running, and frees its handle. */
void yz_http_stop_transfer(YzHttpTransfer *transfer);

/* Returns a descriptor that is readable when yz_http_poll has work to do. */
int yz_http_get_descriptor(void);

/* Returns how soon yz_http_poll must be called even without I/O, or -1 for no limit. */
int yz_http_get_timeout_ms(void);

/* Advances all transfers without blocking, and calls `on_done` for those that have ended. */
void yz_http_poll(void);

/* Limits the connection pool to `max_count` connections. */
void yz_http_limit_connections(int max_count);

#endif
