/* A database's data keys, from which each object's own key is derived. See docs/security.md. */
#ifndef YZ_KEYS_DATA_KEY_H
#define YZ_KEYS_DATA_KEY_H

#include "postgres.h"

#include "crypto/object.h"

/* Defines the yezzey.gpg_* settings and requests the shared key cache. Call from _PG_init. */
void yz_data_key_init(void);

/*
 * Returns the id of the key for new objects. If no key matches yezzey.gpg_key_id, creates one in
 * the current (sub)transaction, which may roll back; so call this again for each object.
 */
int64 yz_data_key_get_current_id(void);

/*
 * Stores the data key `id` in `key`, which the caller must zero after use. Runs gpg only if the key
 * is wrapped and not in the shared cache.
 */
void yz_data_key_get(int64 id, YzDataKey *key);

/* Raises an error unless the key for new objects could still be unwrapped after a restart. */
void yz_data_key_check_ready(void);

/*
 * Retires every key of this database and wraps it for the recipients in yezzey.gpg_key_id. Returns
 * the number of keys.
 */
int yz_data_key_rotate_all(void);

#endif
