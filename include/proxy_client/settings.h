/* The settings of the object store and of YProxy, as loaded by this process. */
#ifndef YZ_PROXY_CLIENT_SETTINGS_H
#define YZ_PROXY_CLIENT_SETTINGS_H

#include "postgres.h"

#include "common/protocol.h"

extern int yz_cache_size_kb;    /* yezzey.cache_size */
extern int yz_retry_timeout_ms; /* yezzey.retry_timeout */

/* Defines the settings. */
void yz_proxy_settings_init(void);

/* Returns whether yezzey.storage_url is set. It may still be invalid. */
bool yz_proxy_is_configured(void);

/* Returns whether yezzey.cache_size is above 0. */
bool yz_proxy_cache_is_enabled(void);

/* Raises an error unless the settings are present and well formed. Makes no request. */
void yz_proxy_require_settings(void);

/*
 * Returns the store's location, which is valid until the next reload of the configuration. If the
 * settings are missing or invalid, returns nullptr and sets `error`.
 */
[[nodiscard]] const YzLocation *yz_proxy_get_location(YzStoreError *error);

/* Returns endpoint, bucket and prefix in canonical form. Raises an error for invalid settings. */
char *yz_proxy_get_location_id(void);

/* Returns `key` with the prefix of yezzey.storage_url; for a file:// store, the absolute path. */
char *yz_proxy_get_full_key(const char *key);

/* Appends a YZ_MSG_SETTINGS message to `buffer`. */
void yz_proxy_append_settings_message(YzBuffer *buffer);

#endif
