/* Function attributes. */
#ifndef YZ_BASE_ATTRIBUTES_H
#define YZ_BASE_ATTRIBUTES_H

#include "postgres.h"

/*
 * Marks the hooks that also run for statements on heap tables. The linker groups them, so that they
 * occupy few cache lines and pages.
 */
#define YZ_HOT_PATH pg_attribute_hot

#endif
