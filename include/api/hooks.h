/* The server hooks and transaction callbacks that several modules share. */
#ifndef YZ_API_HOOKS_H
#define YZ_API_HOOKS_H

#include "postgres.h"

/* Installs the shared hooks and registers the callbacks. Call from _PG_init. */
void yz_install_dispatch_hooks(void);

#endif
