/* Keeps ANALYZE from prefetching logical pages, which the file does not have. See analyze.c. */
#ifndef YZ_AM_BASE_ANALYZE_PREFETCH_H
#define YZ_AM_BASE_ANALYZE_PREFETCH_H

/*
 * Sets maintenance_io_concurrency to 0 until yz_restore_prefetching is called or
 * CurrentMemoryContext is reset.
 */
void yz_suspend_prefetching(void);

/* Undoes yz_suspend_prefetching, if it is in effect. */
void yz_restore_prefetching(void);

#endif
