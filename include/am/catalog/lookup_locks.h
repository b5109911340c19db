/* Locks on the catalogs that a row lookup reads. */
#ifndef YZ_AM_CATALOG_LOOKUP_LOCKS_H
#define YZ_AM_CATALOG_LOOKUP_LOCKS_H

/*
 * Locks the delta, stripe and row_mark catalogs for reading until the transaction ends. Call before
 * inserting into an index or cleaning one: the index looks rows up while it holds a buffer lock,
 * and waiting for a catalog lock there could cause an undetected deadlock.
 */
void yz_lock_lookup_catalogs(void);

#endif
