/* Protects tables from tools that exchange the files of two relations by updating pg_class. */
#ifndef YZ_API_DDL_FILE_SWAPS_H
#define YZ_API_DDL_FILE_SWAPS_H

#include "postgres.h"

#include "access/xact.h"

/* Registers the relcache callback that records changed relations. Call from _PG_init. */
void yz_file_swaps_init(void);

/*
 * Transaction callback: if `event` precedes a commit or prepare, raises an error if a file has
 * moved between an append-optimized table and one with another access method.
 */
void yz_file_swaps_on_xact_event(XactEvent event);

#endif
