/* Decides when each database gets background maintenance and tiering. */
#ifndef YZ_MAINTENANCE_SCHEDULER_H
#define YZ_MAINTENANCE_SCHEDULER_H

/* Registers the job kinds. Call from _PG_init. */
void yz_maintenance_scheduler_init(void);

#endif
