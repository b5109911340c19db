/* Random identifiers. */
#ifndef YZ_BASE_RANDOM_H
#define YZ_BASE_RANDOM_H

#include "postgres.h"

/* Returns a positive number from the system's strong random source. */
[[nodiscard]] int64 yz_generate_random_id(void);

#endif
