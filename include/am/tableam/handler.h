/* Entry points of the access methods ao_row and ao_column. */
#ifndef YZ_AM_TABLEAM_HANDLER_H
#define YZ_AM_TABLEAM_HANDLER_H

/* Defines the settings, requests shared memory and installs the hooks. Call from _PG_init. */
void yz_am_init(void);

#endif
