/*
 * Keeps all objects of a database at one location, that is, one endpoint, bucket and prefix. When
 * the settings name another location than the one last written to, the new one must have every
 * object that a table references.
 */
#ifndef YZ_OWNERSHIP_LOCATION_HISTORY_H
#define YZ_OWNERSHIP_LOCATION_HISTORY_H

/*
 * Call before writing each object. If the location has changed, waits for the transactions that
 * write to an earlier one, lists the store, and raises an error if objects are missing.
 */
void yz_location_history_prepare_write(void);

/*
 * Calls yz_location_history_prepare_write if the location has changed since this database last
 * wrote an object. Requires that recovery has ended.
 */
void yz_location_history_check(void);

#endif
