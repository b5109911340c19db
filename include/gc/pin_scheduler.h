/* Sends this server's heartbeats, which write, move or remove its record in the store. */
#ifndef YZ_GC_PIN_SCHEDULER_H
#define YZ_GC_PIN_SCHEDULER_H

/* Registers the job kind. Call from _PG_init. */
void yz_pin_scheduler_init(void);

#endif
