/*
 * Records about objects, from the store's listing, the databases and the previous collection.
 * Sorting them groups each object's records in bounded memory.
 */
#ifndef YZ_GC_GC_RECORD_H
#define YZ_GC_GC_RECORD_H

#include "postgres.h"

#include "utils/tuplesort.h"

#include "catalog/commit_lsn.h"

/* The values are stored in the candidate file. */
typedef enum YzGcRecordKind : uint32 {
    YZ_GC_STORED,     /* the store lists it; sets `bytes` */
    YZ_GC_REFERENCED, /* a table references it now */
    YZ_GC_VISIBLE,    /* a snapshot or unfinished transaction can see a reference to it */
    YZ_GC_EXPIRED,    /* a row of the expire index; sets `database`, `relid` and `expiry` */
    YZ_GC_CANDIDATE /* an earlier run found it unreferenced; sets all but `database` and `relid` */
} YzGcRecordKind;

/* The fields before `path` are stored as they are in the candidate file. */
typedef struct YzGcRecord {
    YzGcRecordKind kind;
    Oid database;
    Oid relid;
    int32 delete_error_count; /* attempts to delete it that the store rejected */
    int64 bytes;
    YzLsnTimestamp expiry; /* no earlier than the removal of its last reference */
    TimestampTz retry_at;  /* when a background run may next try to delete it */

    /* The strings must come last. nullptr is decoded as "". */
    const char *path;
    const char *upload_id; /* if not empty, the record is about this unfinished upload */
    const char *reason;    /* why it was kept */
} YzGcRecord;

/* Returns the encoding of `record`. Encodings sort by `path`, and then by `upload_id`. */
bytea *yz_gc_record_encode(const YzGcRecord *record);

/*
 * Decodes the `size` bytes of `data`, an encoding without its varlena header, into `record`. The
 * strings point into `data`.
 */
void yz_gc_record_decode(const char *data, size_t size, YzGcRecord *record);

/* Returns an empty, rescannable sort. Use tuplesort_performsort and tuplesort_end on it. */
Tuplesortstate *yz_gc_records_begin(void);

/* Adds a copy of `record` to `records`. */
void yz_gc_records_add(Tuplesortstate *records, const YzGcRecord *record);

/*
 * Reads the next of the sorted `records` into `record`, or returns false at the end. The strings
 * are allocated in the current memory context.
 */
[[nodiscard]] bool yz_gc_records_next(Tuplesortstate *records, YzGcRecord *record);

#endif
