/* Runs a function that starts programs, so that none of them outlives the call as an orphan. */
#ifndef YZ_CRYPTO_SUBPROCESS_H
#define YZ_CRYPTO_SUBPROCESS_H

#include <stddef.h>

typedef enum YzSubprocessStatus {
    YZ_SUBPROCESS_DONE,
    YZ_SUBPROCESS_NOT_STARTED, /* errno has the cause */
    YZ_SUBPROCESS_INTERRUPTED,
    YZ_SUBPROCESS_CRASHED
} YzSubprocessStatus;

/*
 * Calls `work` in a forked process on a copy of the `size` bytes at `state`, and copies them back
 * if it returns. No other change reaches the caller. `is_interrupted`, unless it is nullptr, is
 * polled; if it returns true, the process and the programs that it started are killed.
 */
[[nodiscard]] YzSubprocessStatus yz_run_in_subprocess(void (*work)(void *state), void *state,
                                                      size_t size, bool (*is_interrupted)(void));

#endif
