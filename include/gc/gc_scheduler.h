/* Runs garbage collection in the background. */
#ifndef YZ_GC_GC_SCHEDULER_H
#define YZ_GC_GC_SCHEDULER_H

/* Defines yezzey.gc_interval and registers the job kind. Call from _PG_init. */
void yz_gc_scheduler_init(void);

#endif
