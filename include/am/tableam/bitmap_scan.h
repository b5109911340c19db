/* Table access method callbacks for bitmap heap scans. */
#ifndef YZ_AM_TABLEAM_BITMAP_SCAN_H
#define YZ_AM_TABLEAM_BITMAP_SCAN_H

#include "postgres.h"

#include "access/tableam.h"

#include "base/compat.h"

/* Sets the bitmap scan callbacks of `routine`, which differ between server versions. */
void yz_set_bitmap_callbacks(TableAmRoutine *routine);

#endif
