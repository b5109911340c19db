/* Lets a higher layer interrupt the long loops and waits of the lower ones. */
#ifndef YZ_BASE_INTERRUPT_H
#define YZ_BASE_INTERRUPT_H

#include "postgres.h"

/*
 * If not nullptr, is called for each block that a scan reads or a writer encodes, and about every
 * 100 ms during a wait for YProxy. It may raise an error, but must not send a request to YProxy.
 */
extern void (*yz_interrupt_hook)(void);

/* Calls yz_interrupt_hook if it is set. */
static inline void yz_run_interrupt_hook(void)
{
    if (yz_interrupt_hook)
        yz_interrupt_hook();
}

#endif
