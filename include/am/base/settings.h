/* Settings of the access methods. */
#ifndef YZ_AM_BASE_SETTINGS_H
#define YZ_AM_BASE_SETTINGS_H

extern int yz_delta_threshold;     /* yezzey.delta_threshold, in rows */
extern int yz_delta_flush_seconds; /* yezzey.delta_flush_delay */
extern int yz_write_buffer_kb;     /* yezzey.write_buffer_size */
extern int yz_block_cache_kb;      /* yezzey.block_cache_size */
extern int yz_lookup_cache_kb;     /* yezzey.lookup_cache_size */

/* Registers the settings. Call once, from _PG_init. */
void yz_am_define_settings(void);

#endif
