/* Finds, in the store's listing, objects that a copy of this data directory wrote under our id. */
#ifndef YZ_GC_COPY_DETECTION_H
#define YZ_GC_COPY_DETECTION_H

#include "postgres.h"

#include "nodes/pg_list.h"

#include "ownership/object_name.h"

typedef struct YzCopyDetector {
    uint64 server_id;           /* this server's id when the detector was made */
    List *earlier_starts;       /* of YzEarlierStart */
    XLogRecPtr *last_copy_lsns; /* for each of those, the LSN of a copy's last object, or invalid */
} YzCopyDetector;

/* Returns a detector for this server's earlier starts. In recovery it detects nothing. */
YzCopyDetector yz_copy_detector_make(bool in_recovery);

/* Records in `detector` whether a copy wrote the listed object `name`. */
void yz_copy_detector_check_object(YzCopyDetector *detector, const YzObjectName *name);

/* Writes a pin for each copy that `detector` has found. Call before the pins are first read. */
void yz_copy_detector_pin_copies(const YzCopyDetector *detector);

#endif
